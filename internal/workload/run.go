package workload

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
)

// A Client is one independent client of a lock library.
type Client interface {
	Lock(ctx context.Context, key string, shared bool) (Held, error)
	Close() error
}

// Held is a lock that a Client has taken.
type Held interface {
	Unlock(context.Context) error
}

// Interlock makes a Client of a Locker.
type Interlock struct{ interlock.Locker }

// Lock implements Client.
func (l Interlock) Lock(ctx context.Context, key string, shared bool) (Held, error) {
	if shared {
		return l.Locker.Lock(ctx, key, interlock.Shared())
	}
	return l.Locker.Lock(ctx, key)
}

// A Result is what one run measured. The times are waits for the lock.
type Result struct {
	Ops      int64         `json:"operations"`
	Total    int64         `json:"-"` // with those of the warm-up and the wind-down
	Rate     float64       `json:"per_second"`
	P50      time.Duration `json:"p50_ns"`
	P99      time.Duration `json:"p99_ns"`
	Max      time.Duration `json:"max_ns"`
	Fairness float64       `json:"fairness"` // Jain's index over goroutines: 1 is even
	Allocs   float64       `json:"allocs_per_operation"`
	Failures int64         `json:"failures"`
	Overlaps int64         `json:"overlaps"` // times that two goroutines held one key
	Problem  string        `json:"problem,omitempty"`
}

// stragglerLimit is how long after a run's end its last calls may still wait.
const stragglerLimit = 30 * time.Second

// hold is the work done under a lock. Tests put it on their own clock.
var hold = pauseExactly

// A run is the state that a workload's goroutines share.
type run struct {
	Shape
	measuring, stopping atomic.Bool
	stop                func()

	ops, uncounted, failures, overlaps atomic.Int64
	problem                            atomic.Pointer[string]
	inside                             []atomic.Int32
	waits                              histogram
}

// Run drives clients, one for each of the shape's, for d after a warm-up of d/5,
// on keys that nothing else uses.
func Run(ctx context.Context, clients []Client, shape Shape, d time.Duration) Result {
	// Callers nearly always pass a context that can end, so that is what is measured.
	calls, cancel := context.WithCancel(ctx)
	defer cancel()
	if shape.Background {
		calls = context.Background()
	}
	window, stop := context.WithCancel(ctx)
	defer stop()
	r := &run{Shape: shape, stop: stop, inside: make([]atomic.Int32, shape.Keys)}

	prefix := "bench-" + driver.NewID()[12:] + "-"
	served := make([]int64, len(clients)*shape.Goroutines)
	var goroutines sync.WaitGroup
	for i := range served {
		goroutines.Go(func() { served[i] = r.loop(calls, clients[i%len(clients)], shape.picker(prefix, i)) })
	}
	if shape.Limit == 0 {
		pause(window, d/5)
	}
	allocs, began := mallocs(), time.Now()
	r.measuring.Store(true)
	pause(window, d)
	r.stopping.Store(true)
	took, ops := time.Since(began), r.ops.Load()
	allocs = mallocs() - allocs
	defer time.AfterFunc(stragglerLimit, cancel).Stop()
	goroutines.Wait()

	result := Result{
		Ops: ops, Total: r.ops.Load() + r.uncounted.Load(), Rate: float64(ops) / took.Seconds(), Allocs: float64(allocs) / float64(max(ops, 1)),
		P50: r.waits.quantile(0.5), P99: r.waits.quantile(0.99), Max: r.waits.quantile(1),
		Fairness: jain(served), Failures: r.failures.Load(), Overlaps: r.overlaps.Load(),
	}
	if problem := r.problem.Load(); problem != nil {
		result.Problem = *problem
	}
	return result
}

// loop returns how many operations one goroutine finished while they counted.
func (r *run) loop(ctx context.Context, client Client, pick keyPicker) (served int64) {
	for !r.stopping.Load() && ctx.Err() == nil {
		if err := r.operate(ctx, client, pick); err != nil {
			r.failures.Add(1)
			r.problem.CompareAndSwap(nil, new(err.Error()))
			pause(ctx, 10*time.Millisecond) // do not hammer a store that is failing
		} else if r.measuring.Load() && !r.stopping.Load() {
			served++
			if r.ops.Add(1) == int64(r.Limit) {
				r.stop()
			}
		} else {
			r.uncounted.Add(1)
		}
	}
	return served
}

func (r *run) operate(ctx context.Context, client Client, pick keyPicker) error {
	key, contended := pick()
	began := time.Now()
	held, err := client.Lock(ctx, key, r.Shared)
	if err != nil {
		return err
	}
	// Waits that end after the run count too, or a starved goroutine would not show.
	if r.measuring.Load() {
		r.waits.add(time.Since(began))
	}
	guarded := contended >= 0 && !r.Shared
	if guarded && r.inside[contended].Add(1) > 1 {
		r.overlaps.Add(1)
	}
	if r.Hold > 0 {
		err = hold(r.Hold)
	}
	if guarded {
		r.inside[contended].Add(-1)
	}
	return errors.Join(err, held.Unlock(ctx))
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

func mallocs() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.Mallocs
}

func jain(served []int64) float64 {
	var sum, squares float64
	for _, n := range served {
		sum += float64(n)
		squares += float64(n) * float64(n)
	}
	if sum == 0 {
		return 0
	}
	return sum * sum / (float64(len(served)) * squares)
}

// Open makes n clients. If one fails, it closes the others.
func Open(n int, open func() (Client, error)) ([]Client, error) {
	clients := make([]Client, 0, n)
	for range n {
		client, err := open()
		if err != nil {
			Close(clients)
			return nil, err
		}
		clients = append(clients, client)
	}
	return clients, nil
}

// Close closes clients. What a failure leaves in the store expires.
func Close(clients []Client) {
	var closing sync.WaitGroup
	for _, client := range clients {
		closing.Go(func() { _ = client.Close() })
	}
	closing.Wait()
}
