package main

import (
	"context"
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/testserver"
)

// A recipe prepares one operation of a given size, on a fresh key.
type recipe struct {
	name    string
	prepare func(b *testing.B, l interlock.Locker, key string, size int) func() error
}

var recipes = []recipe{
	{"LockAll", lockAllKeys},
	{"Semaphore/idle", takeAPermit(func(int) int { return 0 })},
	{"Semaphore/last-permit", takeAPermit(func(limit int) int { return limit - 1 })},
	{"Semaphore/crowd", crowdASemaphore},
	{"Once", raceToRunOnce},
	{"Lead", leadInTurn},
	{"Barrier", passABarrier},
	{"Shards", lockAShard},
	{"Status", listReaders},
}

// BenchmarkRecipes times each recipe, small and large. ns/part is the time for
// each key, permit or party. Select a store by name:
//
//	go test -run '^$' -bench Recipes/redis
func BenchmarkRecipes(b *testing.B) {
	b.Run("memory", func(b *testing.B) { benchmarkRecipes(b, "memory://recipes") })
	b.Run("file", func(b *testing.B) { benchmarkRecipes(b, "file://"+b.TempDir()) })
	for _, s := range stores {
		b.Run(s.name, func(b *testing.B) {
			addrs, servers, err := s.start()
			testserver.Must(b, err)
			defer servers.Close()
			benchmarkRecipes(b, s.url(addrs))
		})
	}
}

func benchmarkRecipes(b *testing.B, url string) {
	l, err := interlock.Open(b.Context(), url)
	mustSucceed(b, err)
	defer l.Close()
	mustSucceed(b, interlock.Do(b.Context(), l, "warm-up", noWork)) // outwaits a Redis that has just started
	for _, r := range recipes {
		for _, size := range []int{2, 100} {
			b.Run(fmt.Sprint(r.name, "/", size), func(b *testing.B) {
				operation := r.prepare(b, l, driver.NewID(), size)
				for b.Loop() {
					mustSucceed(b, operation())
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*size), "ns/part")
			})
		}
	}
}

func mustSucceed(b *testing.B, err error) {
	if err != nil {
		b.Fatal(err)
	}
}

func noWork(context.Context, interlock.Lease) error { return nil }

func atOnce(n int, f func() error) error {
	var group errgroup.Group
	for range n {
		group.Go(f)
	}
	return group.Wait()
}

func shardsOf(b *testing.B, key string, count int) *interlock.Shards {
	shards, err := interlock.NewShards(key, count)
	mustSucceed(b, err)
	return shards
}

func lockAllKeys(b *testing.B, l interlock.Locker, key string, size int) func() error {
	keys := shardsOf(b, key, size).Keys()
	return func() error {
		return interlock.DoAll(b.Context(), l, keys, func(context.Context, *interlock.Leases) error { return nil })
	}
}

func takeAPermit(heldOf func(limit int) int) func(*testing.B, interlock.Locker, string, int) func() error {
	return func(b *testing.B, l interlock.Locker, key string, limit int) func() error {
		sem, err := interlock.NewSemaphore(l, key, limit)
		mustSucceed(b, err)
		for range heldOf(limit) {
			permit, err := sem.Acquire(b.Context())
			mustSucceed(b, err)
			b.Cleanup(func() { mustSucceed(b, permit.Unlock(b.Context())) })
		}
		return func() error { return sem.Do(b.Context(), noWork) }
	}
}

// crowdASemaphore has twice as many callers as permits, each holding one for 1 ms.
func crowdASemaphore(b *testing.B, l interlock.Locker, key string, limit int) func() error {
	sem, err := interlock.NewSemaphore(l, key, limit)
	mustSucceed(b, err)
	hold := func(ctx context.Context, _ interlock.Lease) error {
		time.Sleep(time.Millisecond)
		return ctx.Err()
	}
	return func() error { return atOnce(2*limit, func() error { return sem.Do(b.Context(), hold) }) }
}

func raceToRunOnce(b *testing.B, l interlock.Locker, key string, racers int) func() error {
	return func() error {
		due := time.Now()
		return atOnce(racers, func() error {
			_, err := interlock.OnceAt(b.Context(), l, key, due, noWork)
			return err
		})
	}
}

func leadInTurn(b *testing.B, l interlock.Locker, key string, candidates int) func() error {
	return func() error {
		return atOnce(candidates, func() error { return interlock.Lead(b.Context(), l, key, noWork) })
	}
}

func passABarrier(b *testing.B, l interlock.Locker, key string, parties int) func() error {
	barrier, err := interlock.NewBarrier(l, key, parties)
	mustSucceed(b, err)
	return func() error { return atOnce(parties, func() error { return barrier.Wait(b.Context()) }) }
}

func lockAShard(b *testing.B, l interlock.Locker, key string, count int) func() error {
	shards := shardsOf(b, key, count)
	return func() error { return interlock.Do(b.Context(), l, shards.Key(driver.NewID()), noWork) }
}

func listReaders(b *testing.B, l interlock.Locker, key string, readers int) func() error {
	for range readers {
		lease, err := l.Lock(b.Context(), key, interlock.Shared())
		mustSucceed(b, err)
		b.Cleanup(func() { mustSucceed(b, lease.Unlock(b.Context())) })
	}
	return func() error {
		_, err := interlock.Status(b.Context(), l, key)
		return err
	}
}
