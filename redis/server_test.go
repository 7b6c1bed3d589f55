package redis_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/faultproxy"
	rt "github.com/interlock-go/interlock/internal/redisnode/redistest"
	"github.com/interlock-go/interlock/internal/testserver"
	"github.com/interlock-go/interlock/redis"
)

func proxyTo(t *testing.T, server *testserver.Redis) *faultproxy.Proxy {
	t.Helper()
	proxy, err := faultproxy.New(server.Addr)
	testserver.Must(t, err)
	t.Cleanup(proxy.Close)
	return proxy
}

func TestRestartedServerWaitsOutWhatItForgot(t *testing.T) {
	t.Parallel()
	server := rt.Start(t)
	url := "redis://" + server.Addr + "?ttl=2s&restart_wait=2s"
	a, b := rt.Open(t, url), rt.Open(t, url)
	rt.Unlock(t, rt.Lock(t, b, "k"))
	rt.Do(t, server, "SAVE") // the server comes back with data, but not with the lock
	forgotten := rt.Lock(t, a, "k")

	server.Kill()
	killed := time.Now()
	testserver.Must(t, server.Start())
	if _, err := b.TryLock(t.Context(), "k"); time.Since(killed) < ttl {
		rt.WantError(t, err, interlock.ErrUnavailable, "restart_wait")
	}
	next := rt.Lock(t, b, "k")
	if waited := time.Since(killed); waited < ttl || forgotten.Err() == nil || next.Token() <= forgotten.Token() {
		t.Errorf("granted %v after the restart, with token %d; the old lease has token %d and error %v",
			waited, next.Token(), forgotten.Token(), forgotten.Err())
	}

	rt.Unlock(t, next)
	rt.Do(t, server, "SAVE") // a recent save is no restart
	if _, err := b.TryLock(t.Context(), "k"); err != nil {
		t.Errorf("TryLock after a save: %v", err)
	}
}

func TestRestartedServerHandsNothingOver(t *testing.T) {
	t.Parallel()
	server := rt.Start(t)
	before := rt.Driver(t, server.URL())
	holder, waiter := driver.Ref{Key: "k", ID: "holder"}, driver.Ref{Key: "k", ID: "waiter"}
	for _, ref := range []driver.Ref{holder, waiter} {
		_, err := before.Acquire(t.Context(), []driver.Request{{Ref: ref, Queue: true, Tokens: 1}})
		testserver.Must(t, err)
	}
	after := rt.Driver(t, "redis://"+server.Addr+"?restart_wait=1h")
	_, err := after.Release(t.Context(), []driver.Ref{holder})
	testserver.Must(t, err)
	if results, err := after.Renew(t.Context(), []driver.Ref{waiter}); err != nil || results[0].Status != driver.Queued {
		t.Errorf("Renew = %+v, %v; want the waiter still in line", results, err)
	}
}

func TestFlushTellsTheHolderAndTokensStillRise(t *testing.T) {
	t.Parallel()
	server := rt.Start(t)
	l := rt.Open(t, server.URL()+"&ttl=2s")
	flushed := rt.Lock(t, l, "k")
	rt.Do(t, server, "FLUSHALL")
	rt.Do(t, server, "SCRIPT", "FLUSH")
	rt.Told(t, flushed)
	if next := rt.Lock(t, l, "k"); next.Token() <= flushed.Token() {
		t.Errorf("token %d follows %d", next.Token(), flushed.Token())
	}
}

func TestDownServerIsARefusal(t *testing.T) {
	t.Parallel()
	down, err := testserver.FreeAddr()
	testserver.Must(t, err)
	results, err := rt.Driver(t, "redis://"+down).Acquire(t.Context(), []driver.Request{{Ref: driver.Ref{Key: "k", ID: "a"}, Tokens: 1}})
	if err != nil || results[0].Status != driver.Refused {
		t.Errorf("Acquire = %+v, %v; nothing was sent, so there is nothing to clean up", results, err)
	}
}

func TestGrantArrivesInTheMessage(t *testing.T) {
	t.Parallel()
	server := rt.Start(t)
	proxy := proxyTo(t, server)
	held := rt.Lock(t, rt.Open(t, server.URL()), "k")
	granted := rt.Queue(t, rt.Open(t, "redis://"+proxy.Addr()+"?restart_wait=0s&ttl=1h"), "k")
	rt.Eventually(t, "the waiter subscribes", func() bool { return rt.Do(t, server, "PUBSUB", "CHANNELS") != "" })
	// Between two of its polls, make it impossible for the waiter to ask again.
	for requests := -1; requests != proxy.Stats().Requests; time.Sleep(200 * time.Millisecond) {
		requests = proxy.Stats().Requests
	}
	proxy.Stall(faultproxy.Requests)
	defer proxy.Heal()
	rt.Unlock(t, held)
	if next := granted(); next.Token() <= held.Token() {
		t.Errorf("token %d follows %d", next.Token(), held.Token())
	}
}

func TestOtherClientsKeysAreLocks(t *testing.T) {
	t.Parallel()
	server := rt.Start(t)
	rt.Do(t, server, "SET", "interlock:string", "a secret", "PX", "60000")
	rt.Do(t, server, "HSET", "interlock:hash", "holder", "1")
	l := rt.Open(t, server.URL())
	for _, key := range []string{"string", "hash"} {
		_, err := l.TryLock(t.Context(), key)
		rt.WantError(t, err, interlock.ErrBusy, "")
	}
	if entries, err := rt.Open(t, server.URL()+"&namespace=").List(t.Context(), ""); err != nil || len(entries) > 0 {
		t.Errorf("with no namespace, List = %v, %v; the database's keys are not all locks", entries, err)
	}
	entries, err := l.List(t.Context(), "")
	if err != nil || len(entries) != 2 || !entries[1].Held || strings.Contains(entries[1].ID, "secret") {
		t.Fatalf("List = %v, %v; want two holders, without their values", entries, err)
	}
	granted := rt.Queue(t, l, "string")
	if evicted, err := l.Evict(t.Context(), entries[1].Ref); !evicted || err != nil {
		t.Fatalf("Evict = %v, %v", evicted, err)
	}
	rt.Unlock(t, granted())
}

// scriptCounter counts the scripts that pass through a client's hooks.
type scriptCounter struct{ atomic.Int64 }

func (*scriptCounter) DialHook(next goredis.DialHook) goredis.DialHook { return next }
func (*scriptCounter) ProcessPipelineHook(next goredis.ProcessPipelineHook) goredis.ProcessPipelineHook {
	return next
}

func (c *scriptCounter) ProcessHook(next goredis.ProcessHook) goredis.ProcessHook {
	return func(ctx context.Context, cmd goredis.Cmder) error {
		if cmd.Name() == "evalsha" {
			c.Add(1)
		}
		return next(ctx, cmd)
	}
}

func TestBorrowedClientIsLeftAsItWas(t *testing.T) {
	t.Parallel()
	server := rt.Start(t)
	proxy := proxyTo(t, server)
	client := rt.Keep(goredis.NewClient(&goredis.Options{Addr: proxy.Addr(), ReadTimeout: time.Hour}), nil)(t)
	var hooked scriptCounter
	client.AddHook(&hooked)
	l := rt.Keep(redis.New(t.Context(), client, interlock.WithTTL(ttl), redis.WithRestartWait(0), redis.WithReplicas(0)))(t)
	rt.Unlock(t, rt.Lock(t, l, "k"))

	rt.Do(t, server, "CONFIG", "RESETSTAT")
	hooked.Store(0)
	proxy.DropReply(faultproxy.Match{Contains: "interlock:k"})
	rt.Lock(t, l, "k")
	if ran, sent := rt.Calls(t, server)["evalsha"], int(hooked.Load()); ran < 2 || ran > sent {
		t.Errorf("the server ran %d scripts, and the hooks saw %d; the client must not repeat one unseen", ran, sent)
	}

	testserver.Must(t, l.Close())
	opt := client.Options()
	if err := client.Ping(t.Context()).Err(); err != nil || opt.ContextTimeoutEnabled || opt.MaxRetries != 3 || opt.ReadTimeout != time.Hour {
		t.Errorf("the client has error %v and options %+v", err, opt)
	}
}

func TestCancellationInterruptsASlowCall(t *testing.T) {
	t.Parallel()
	server := rt.Start(t)
	l := rt.Open(t, server.URL()+"&ttl=1h")
	testserver.Must(t, server.Pause())
	ctx, cancel := context.WithCancel(t.Context())
	defer time.AfterFunc(50*time.Millisecond, cancel).Stop()
	if _, err := l.List(ctx, "k"); !errors.Is(err, context.Canceled) {
		t.Errorf("List: %v", err)
	}
}

func TestOpenGivesUpOnASilentServer(t *testing.T) {
	t.Parallel()
	server := rt.Start(t)
	testserver.Must(t, server.Pause())
	// With this TTL, waiting for any timeout of the client's would outlast the test.
	const params = "?ttl=24h&restart_wait=0s"
	for _, url := range []string{"redis://" + server.Addr, "redis+cluster://" + server.Addr, "redis+sentinel://" + server.Addr + "/name"} {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(50*time.Millisecond, cancel)
		_, err := interlock.Open(ctx, url+params)
		rt.WantError(t, err, context.Canceled, "")
	}
}
