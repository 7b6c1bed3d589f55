package interlock_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/internal/bubble"
)

var simSeeds = flag.Int("sim.seeds", 1000, "how many seeds TestSimulation runs")

// TestSimulation runs contending Lockers, in simulated time, over a network that
// delays, drops and repeats. A seed fixes every choice but the order in which
// the runtime runs goroutines that are ready at the same instant.
func TestSimulation(t *testing.T) {
	var total tally
	for seed := range uint64(*simSeeds) {
		bubble.Test(t, func(t *testing.T) { simulate(t, seed, &total) })
		if t.Failed() {
			t.Fatalf("seed %d failed", seed)
		}
	}
	t.Logf("%d grants, %d losses, %d failed calls", total.grants, total.losses, total.failures)
	if total.grants == 0 || total.losses == 0 || total.failures == 0 {
		t.Error("the simulation is too calm to show anything")
	}
}

type tally struct{ grants, losses, failures int }

func simulate(t *testing.T, seed uint64, total *tally) {
	w := newWorld(t)
	ref := &referee{t: t, tally: total, keys: map[string]*keyRecord{"a": {}, "b": {}}}
	var workers sync.WaitGroup
	for client := range uint64(3) {
		var opts []interlock.Option
		if seed%4 == 0 {
			opts = append(opts, interlock.WithStrictOrder())
		}
		l, link := w.locker(opts...)
		link.set(stormy(rand.New(rand.NewPCG(seed, client))))
		for worker := range uint64(3) {
			rng := rand.New(rand.NewPCG(seed, 10*(client+1)+worker))
			workers.Go(func() {
				for range 4 {
					ref.play(l, rng)
				}
			})
		}
	}
	workers.Wait()

	for _, link := range w.links {
		link.set(nil)
	}
	for _, link := range w.links {
		link.drain()
	}
	time.Sleep(ttl / 2)
	w.expectEmptyStore()
	for _, l := range w.lockers {
		if idle := interlock.IdleState(l); idle != "" {
			t.Errorf("an idle Locker keeps %s", idle)
		}
		if err := l.Close(); err != nil {
			t.Errorf("Close: %v", err)
		}
	}
}

// A referee checks the promises at every grant.
type referee struct {
	t *testing.T

	mu    sync.Mutex
	tally *tally
	keys  map[string]*keyRecord
}

type keyRecord struct {
	top, topExclusive int64
	holds             []*holdRecord
}

type holdRecord struct {
	lease    interlock.Lease
	shared   bool
	told     time.Time
	unlocked bool
}

// play makes one random call, and holds what it gets for a random time.
func (r *referee) play(l interlock.Locker, rng *rand.Rand) {
	upTo := func(d time.Duration) time.Duration { return 1 + time.Duration(rng.Int64N(int64(d))) }
	oneIn := func(n int) bool { return rng.IntN(n) == 0 }
	key, shared, try := []string{"a", "a", "b"}[rng.IntN(3)], oneIn(3), oneIn(5)
	opts := []interlock.LockOption{func(c *interlock.LockConfig) { c.Shared, c.Try = shared, try }}
	if oneIn(8) {
		opts = append(opts, interlock.MaxHold(upTo(ttl)))
	}
	patience, holdFor := upTo(4*ttl), upTo(10*time.Millisecond)
	if oneIn(4) {
		holdFor = upTo(2 * ttl)
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if try {
		patience = min(patience, ttl/2)
		if oneIn(2) {
			ctx, patience = context.Background(), ttl/2
		}
	}

	began := time.Now()
	lease, err := l.Lock(ctx, key, opts...)
	if took := time.Since(began); took > patience {
		r.t.Errorf("Lock took %v of its %v", took, patience)
	}
	if err != nil {
		r.failed(err, try)
		return
	}
	hold := r.granted(lease, shared)
	context.AfterFunc(lease.Context(), func() { r.update(func() { hold.told = time.Now() }) })
	time.Sleep(holdFor)

	wasLost := lease.Err() != nil
	r.update(func() {
		if hold.unlocked = true; wasLost {
			r.tally.losses++
		}
	})
	began = time.Now()
	if err := lease.Unlock(ctx); wasLost != errors.Is(err, interlock.ErrLost) || time.Since(began) > ttl/2 {
		r.t.Errorf("Unlock of a lease with lost=%v returned %v after %v", wasLost, err, time.Since(began))
	}
}

func (r *referee) update(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

func (r *referee) failed(err error, try bool) {
	r.update(func() { r.tally.failures++ })
	if errors.Is(err, interlock.ErrBusy) == errors.Is(err, interlock.ErrUnavailable) || !try && !errors.Is(err, context.DeadlineExceeded) {
		r.t.Errorf("an error that cannot be told apart: %v", err)
	}
}

func (r *referee) granted(lease interlock.Lease, shared bool) *holdRecord {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tally.grants++
	k := r.keys[lease.Key()]
	if problem := k.objection(lease, shared); problem != "" {
		r.t.Errorf("%q, token %d: %s", lease.Key(), lease.Token(), problem)
	}
	k.top = max(k.top, lease.Token())
	if !shared {
		k.topExclusive = lease.Token()
	}
	hold := &holdRecord{lease: lease, shared: shared}
	k.holds = append(k.holds, hold)
	return hold
}

func (k *keyRecord) objection(lease interlock.Lease, shared bool) string {
	if lease.Token() <= k.topExclusive || !shared && lease.Token() <= k.top {
		return fmt.Sprintf("it went back from %d", k.top)
	}
	for _, other := range k.holds {
		switch {
		case shared && other.shared, other.unlocked:
		case other.lease.Err() == nil:
			return fmt.Sprintf("it overlaps %d", other.lease.Token())
		case other.told.IsZero() || time.Since(other.told) < ttl/5:
			return fmt.Sprintf("%d had not been told TTL/5 before", other.lease.Token())
		}
	}
	return ""
}
