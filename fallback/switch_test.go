package fallback_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/internal/testserver"
)

// A drill is the death of the first store under a fleet in which every Locker
// holds a key.
type drill struct {
	first, last time.Duration // until one Locker, and until all, had been granted a new key
	lost        int           // leases that did not ride through
}

func runDrill(tb testing.TB, size int, die func(), servers ...server) (d drill) {
	url := join("fallback://?namespace="+rand.Text(), direct, servers...)
	ctx := tb.Context()
	fleet, leases := make([]interlock.Locker, size), make([]interlock.Lease, size)
	var closes sync.WaitGroup
	defer closes.Wait()
	for i := range fleet {
		locker, err := interlock.Open(ctx, url)
		must(tb, err)
		defer closes.Go(func() { locker.Close() })
		fleet[i] = locker
		leases[i], err = locker.Lock(ctx, fmt.Sprint("held", i), interlock.Wait(3*ttl))
		must(tb, err)
	}
	time.Sleep(ttl / 4) // a store is trusted to judge another only once it has been steady

	die()
	died := time.Now()
	var first sync.Once
	var asks sync.WaitGroup
	for i, locker := range fleet {
		asks.Go(func() {
			lease, err := locker.Lock(ctx, fmt.Sprint("new", i), interlock.Wait(6*ttl))
			if err != nil || lease.Token() <= leases[size-1].Token() {
				tb.Errorf("Lock failed or its token went back: %v", err)
			}
			first.Do(func() { d.first = time.Since(died) })
		})
	}
	asks.Wait()
	d.last = time.Since(died)
	time.Sleep(time.Until(died.Add(ttl))) // a lease that the switch did not save has ended by now
	for _, lease := range leases {
		if lease.Unlock(ctx) != nil {
			d.lost++
		}
	}
	return d
}

func TestSwitchFromRedisToEtcd(t *testing.T) {
	t.Parallel()
	redis, first := startRedis(t)
	if d := runDrill(t, 3, redis.Kill, first, startEtcd(t)); d.lost > 0 {
		t.Errorf("%d leases were lost", d.lost)
	}
}

// BenchmarkSwitch runs at the default TTL. Use -benchtime 1x.
func BenchmarkSwitch(b *testing.B) {
	for _, spare := range []string{"etcd", "redis"} {
		for _, death := range []string{"killed", "frozen"} {
			for _, size := range []int{1, 50, 100, 200, 400} {
				b.Run(fmt.Sprintf("to=%s/%s/lockers=%d", spare, death, size), func(b *testing.B) {
					var worst drill
					for b.Loop() {
						d := benchmarkDrill(b, spare, death, size)
						worst = drill{max(worst.first, d.first), max(worst.last, d.last), max(worst.lost, d.lost)}
					}
					b.ReportMetric(0, "ns/op")
					b.ReportMetric(worst.first.Seconds(), "s-first-grant")
					b.ReportMetric(worst.last.Seconds(), "s-last-grant")
					b.ReportMetric(float64(worst.lost), "leases-lost")
				})
			}
		}
	}
}

func benchmarkDrill(b *testing.B, spare, death string, size int) drill {
	redis, first := startRedis(b)
	var second server
	if spare == "etcd" {
		second = startEtcd(b)
	} else {
		_, second = startRedis(b)
	}
	return runDrill(b, size, func() { stop(b, redis, death) }, first, second)
}

func stop(b *testing.B, r *testserver.Redis, death string) {
	if death == "killed" {
		r.Kill()
	} else {
		must(b, r.Pause())
	}
}

// BenchmarkHealthy has 64 goroutines lock and unlock keys of their own.
func BenchmarkHealthy(b *testing.B) {
	_, first := startRedis(b)
	_, second := startRedis(b)
	for _, tt := range []struct{ name, url string }{
		{"alone", join("", direct, first)},
		{"fallback", join("fallback://", direct, first, second)},
		{"both", join("both://", direct, first, second)},
	} {
		b.Run(tt.name, func(b *testing.B) {
			ctx := context.Background()
			locker, err := interlock.Open(ctx, tt.url)
			must(b, err)
			defer locker.Close()
			var done atomic.Int64
			var workers sync.WaitGroup
			b.ReportAllocs()
			b.ResetTimer()
			for i := range 64 {
				workers.Go(func() {
					for key := fmt.Sprint("key", i); done.Add(1) <= int64(b.N); {
						if err := interlock.Do(ctx, locker, key, func(context.Context, interlock.Lease) error { return nil }); err != nil {
							b.Error(err)
						}
					}
				})
			}
			workers.Wait()
		})
	}
}
