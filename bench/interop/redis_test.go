package interop

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-redsync/redsync/v4"
	redsyncredis "github.com/go-redsync/redsync/v4/redis"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
	rt "github.com/interlock-go/interlock/internal/redisnode/redistest"
	"github.com/interlock-go/interlock/internal/testserver"
	_ "github.com/interlock-go/interlock/redis"
	_ "github.com/interlock-go/interlock/redlock"
)

// A redisPeer tries once to lock a Redis key. It returns nil if that fails.
type redisPeer func(name string) (unlock func() error)

func TestRedis(t *testing.T) {
	t.Parallel()
	group := rt.Keep(testserver.StartRedlock(3))(t)
	single := rt.Start(t)
	for name, c := range map[string]struct {
		url, prefix string
		peer        redisPeer
	}{
		"SET NX PX":            {single.URL() + "&namespace=locks", "locks:", setNX(t, single)},
		"redsync":              {single.URL() + "&namespace=", "", redsyncOver(t, single)},
		"redsync on a Redlock": {group.URL() + "&namespace=locks", "locks:", redsyncOver(t, group.RedisGroup...)},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := rt.Open(t, c.url), rt.Open(t, c.url)
			try := func() func() error { return c.peer(c.prefix + "orders") }
			takeTurnsOnRedis(t, a, b, try)
			contendOnRedis(t, a, b, try)
		})
	}
}

func setNX(t *testing.T, server *testserver.Redis) redisPeer {
	const release = `return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1])`
	client := rt.Keep(redis.NewClient(&redis.Options{Addr: server.Addr}), nil)(t)
	return func(name string) func() error {
		id := driver.NewID()
		if client.Do(t.Context(), "SET", name, id, "NX", "PX", 60_000).Err() != nil {
			return nil
		}
		return func() error { return client.Eval(t.Context(), release, []string{name}, id).Err() }
	}
}

func redsyncOver(t *testing.T, servers ...*testserver.Redis) redisPeer {
	var pools []redsyncredis.Pool
	for _, server := range servers {
		pools = append(pools, goredis.NewPool(rt.Keep(redis.NewClient(&redis.Options{Addr: server.Addr}), nil)(t)))
	}
	locks := redsync.New(pools...)
	return func(name string) func() error {
		mutex := locks.NewMutex(name, redsync.WithExpiry(time.Minute))
		if mutex.TryLock() != nil {
			return nil
		}
		return func() error {
			if unlocked, err := mutex.Unlock(); !unlocked {
				return errors.Join(errors.New("redsync no longer held its lock"), err)
			}
			return nil
		}
	}
}

func takeTurnsOnRedis(t *testing.T, a, b interlock.Extended, try func() (unlock func() error)) {
	keptOut := func(by string) {
		t.Helper()
		if try() != nil {
			t.Fatalf("the peer got past %s", by)
		}
	}
	unlock := try()
	if unlock == nil {
		t.Fatal("the peer could not take a free lock")
	}
	_, err := a.TryLock(t.Context(), "orders", interlock.Shared())
	rt.WantError(t, err, interlock.ErrBusy, "")
	granted := rt.Queue(t, a, "orders")
	testserver.Must(t, unlock())
	writer := granted()
	keptOut("a writer")

	granted = rt.Queue(t, b, "orders", interlock.Shared())
	keptOut("a writer with a queue")
	rt.Unlock(t, writer)
	first, second := granted(), rt.Lock(t, a, "orders", interlock.Shared())
	keptOut("two readers")
	rt.Unlock(t, first)
	keptOut("the last reader")
	rt.Unlock(t, second)

	rt.Eventually(t, "the peer gets the lock", func() bool { unlock = try(); return unlock != nil })
	testserver.Must(t, unlock())
}

func contendOnRedis(t *testing.T, a, b interlock.Locker, try func() (unlock func() error)) {
	const turns = 30
	var inside atomic.Int32
	work := func() {
		if inside.Add(1) > 1 {
			t.Error("two holders")
		}
		time.Sleep(time.Millisecond)
		inside.Add(-1)
	}
	ctx := rt.Patient(t)
	var workers sync.WaitGroup
	for _, l := range []interlock.Locker{a, b} {
		workers.Go(func() {
			for range turns {
				if err := interlock.Do(ctx, l, "orders", func(context.Context, interlock.Lease) error { work(); return nil }); err != nil {
					t.Error(err)
				}
				time.Sleep(5 * time.Millisecond) // a gap for the peer, which cannot queue
			}
		})
	}
	for taken := 0; taken < turns && ctx.Err() == nil; time.Sleep(time.Millisecond) {
		if unlock := try(); unlock != nil {
			work()
			if taken++; unlock() != nil {
				t.Error("the peer's lock was taken from it")
			}
		}
	}
	workers.Wait()
	testserver.Must(t, ctx.Err())
}
