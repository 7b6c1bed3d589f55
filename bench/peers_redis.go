package main

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"time"

	"github.com/bsm/redislock"
	"github.com/go-redsync/redsync/v4"
	syncredis "github.com/go-redsync/redsync/v4/redis"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/interlock-go/interlock/internal/workload"
	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidislock"
)

const (
	peerTTL  = 10 * time.Second
	peerPoll = 5 * time.Millisecond
	peerPool = 64 // a connection for each of spread's goroutines
)

// A peer adapts another library's lock to workload.Client.
type peer struct {
	lock  func(ctx context.Context, key string) (unlockFunc, error)
	close func() error
}

type unlockFunc func(context.Context) error

func (f unlockFunc) Unlock(ctx context.Context) error { return f(ctx) }

func (p peer) Lock(ctx context.Context, key string, _ bool) (workload.Held, error) {
	return p.lock(ctx, key)
}

func (p peer) Close() error { return p.close() }

func newRedisClient(addr string) *redis.Client {
	return redis.NewClient(&redis.Options{Addr: addr, PoolSize: peerPool})
}

// openRedsync retries after about delay, or with 0 after its default 50 to 250 ms.
// Which is faster depends on the workload, so both run.
func openRedsync(delay time.Duration) opener {
	return func(_ context.Context, addrs []string) (workload.Client, error) {
		var clients []*redis.Client
		var pools []syncredis.Pool
		for _, addr := range addrs {
			client := newRedisClient(addr)
			clients, pools = append(clients, client), append(pools, goredis.NewPool(client))
		}
		opts := []redsync.Option{redsync.WithExpiry(peerTTL), redsync.WithTries(math.MaxInt)}
		if delay > 0 {
			opts = append(opts, redsync.WithRetryDelayFunc(func(int) time.Duration { return delay/2 + rand.N(delay) }))
		}
		locks := redsync.New(pools...)
		return peer{
			lock: func(ctx context.Context, key string) (unlockFunc, error) {
				m := locks.NewMutex(key, opts...)
				return func(ctx context.Context) error {
					if released, err := m.UnlockContext(ctx); !released {
						return err
					}
					return nil
				}, m.LockContext(ctx)
			},
			close: func() (err error) {
				for _, client := range clients {
					err = errors.Join(err, client.Close())
				}
				return err
			},
		}, nil
	}
}

func openRedislock(_ context.Context, addrs []string) (workload.Client, error) {
	client := newRedisClient(addrs[0])
	locks, opts := redislock.New(client), &redislock.Options{RetryStrategy: redislock.LinearBackoff(peerPoll)}
	return peer{
		lock: func(ctx context.Context, key string) (unlockFunc, error) {
			lock, err := locks.Obtain(ctx, key, peerTTL, opts)
			return lock.Release, err
		},
		close: client.Close,
	}, nil
}

func openRueidislock(_ context.Context, addrs []string) (workload.Client, error) {
	locks, err := rueidislock.NewLocker(rueidislock.LockerOption{
		ClientOption: rueidis.ClientOption{InitAddress: addrs, ForceSingleClient: true},
		KeyValidity:  peerTTL, KeyMajority: 1, NoLoopTracking: true,
		TryNextAfter: time.Second, // with one key there is no next one to try
	})
	if err != nil {
		return nil, err
	}
	return peer{
		lock: func(ctx context.Context, key string) (unlockFunc, error) {
			_, release, err := locks.WithContext(ctx, key)
			return func(context.Context) error { release(); return nil }, err
		},
		close: func() error { locks.Close(); return nil },
	}, nil
}
