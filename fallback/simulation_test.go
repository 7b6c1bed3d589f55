package fallback_test

import (
	"context"
	"flag"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/bubble"
)

var seeds = flag.Int("seeds", 200, "how many seeds TestSimulation runs")

// An audit checks every lease against all earlier ones on its key.
type audit struct {
	t *testing.T

	mu        sync.Mutex
	holds     map[*hold]bool
	highest   map[string]int64 // by key, of all leases
	exclusive map[string]int64 // by key, of the exclusive ones
}

type hold struct {
	interlock.Lease
	process *process
	shared  bool
	lost    time.Time
}

func newAudit(t *testing.T) *audit {
	return &audit{t: t, holds: map[*hold]bool{}, highest: map[string]int64{}, exclusive: map[string]int64{}}
}

// enter records a lease, which counts as in use until leave is called.
func (a *audit) enter(p *process, lease interlock.Lease, shared bool) (leave func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	h, key, token := &hold{Lease: lease, process: p, shared: shared}, lease.Key(), lease.Token()
	for other := range a.holds {
		switch {
		case other.Key() != key || shared && other.shared:
		case other.Err() == nil:
			a.t.Errorf("overlap: two holders of %s", key)
		case other.lost.IsZero() || time.Since(other.lost) < ttl/5:
			a.t.Errorf("margin: %s was granted less than TTL/5 after its holder was told", key)
		}
	}
	if token <= a.exclusive[key] || !shared && token <= a.highest[key] {
		a.t.Errorf("token: %s got %d after %d", key, token, a.highest[key])
	}
	if a.highest[key] = max(a.highest[key], token); !shared {
		a.exclusive[key] = token
	}
	a.holds[h] = true
	stop := context.AfterFunc(lease.Context(), func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		h.lost = time.Now()
	})
	return func() {
		stop()
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.holds, h)
	}
}

// A tally shows that the seeds reach what they are meant to test.
type tally struct{ grants, losses, switches, rides atomic.Int64 }

type simulation struct {
	*world
	*audit
	tally   *tally
	workers sync.WaitGroup

	fleet []*process // guarded by the world's mutex; nil where one is starting
}

// TestSimulation runs small fleets through random faults. A seed fixes the kind
// of world and the stream of choices; the scheduler still varies between runs.
func TestSimulation(t *testing.T) {
	var sum tally
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) { simulate(t, seed, &sum) })
		})
	}
	t.Logf("%d grants, %d losses, %d switches, %d leases held through one",
		sum.grants.Load(), sum.losses.Load(), sum.switches.Load(), sum.rides.Load())
	if sum.grants.Load() > 1000 && min(sum.losses.Load(), sum.switches.Load(), sum.rides.Load()) < sum.grants.Load()/500 {
		t.Error("the faults are too mild or too harsh to test much")
	}
}

func simulate(t *testing.T, seed uint64, sum *tally) {
	w := newWorld(t, 2+int(seed%2), seed)
	w.latency = []time.Duration{time.Millisecond, 20 * time.Millisecond, ttl / 50}[w.intN(3)]
	w.ahead[w.intN(len(w.stores))] = time.Hour
	s := &simulation{world: w, audit: newAudit(t), tally: sum, fleet: make([]*process, 2+w.intN(2))}

	ctx, stop := context.WithCancel(context.Background())
	for slot := range s.fleet {
		s.workers.Go(func() { s.run(ctx, slot) })
	}
	var faults sync.WaitGroup
	for end := time.Now().Add(3 * ttl); time.Now().Before(end); {
		time.Sleep(w.upTo(ttl * 3 / 4))
		s.disturb(ctx, &faults)
	}
	faults.Wait()
	stop()
	s.workers.Wait()
	s.checkRecovery()
}

// run starts a process in a slot of the fleet.
func (s *simulation) run(ctx context.Context, slot int) {
	p, err := s.tryOpen(s.url(), interlock.WithLazyConnect())
	if err != nil {
		s.world.t.Error(err)
		return
	}
	s.change(func() { s.fleet[slot] = p })
	for range 2 {
		s.workers.Go(func() { s.work(ctx, p) })
	}
}

func (s *simulation) work(ctx context.Context, p *process) {
	for crashed := false; ctx.Err() == nil && !crashed; s.change(func() { crashed = p.crashed }) {
		time.Sleep(s.upTo(ttl / 10))
		shared := s.intN(4) == 0
		opts := []interlock.LockOption{interlock.Wait(time.Duration(s.intN(4)) * ttl / 2)}
		if shared {
			opts = append(opts, interlock.Shared())
		}
		lease, err := p.Lock(ctx, fmt.Sprint("key", s.intN(2)), opts...)
		if err != nil {
			continue
		}
		s.tally.grants.Add(1)
		leave, store := s.enter(p, lease, shared), p.status().Active
		select {
		case <-time.After(s.upTo([]time.Duration{ttl / 20, ttl / 2, 2 * ttl}[s.intN(3)])):
			if p.status().Active != store {
				s.tally.rides.Add(1)
			}
		case <-lease.Context().Done():
			s.tally.losses.Add(1)
			time.Sleep(s.upTo(ttl / 2)) // it takes a while to stop
		case <-ctx.Done():
		}
		leave()
		_ = lease.Unlock(ctx)
	}
}

// disturb starts one fault, which ends by itself.
func (s *simulation) disturb(ctx context.Context, faults *sync.WaitGroup) {
	slot, store, kind := s.intN(len(s.fleet)), s.intN(len(s.stores)), 1+fault(s.intN(int(faultKinds-1)))
	if s.intN(2) == 0 {
		store = 0
	}
	var p *process
	if s.change(func() { p = s.fleet[slot] }); p == nil {
		return
	}
	length := s.upTo(2 * ttl)
	flap := func(set func(int, fault), times int) {
		faults.Go(func() {
			for range times {
				set(store, kind)
				time.Sleep(length / time.Duration(times))
				set(store, healthy)
				time.Sleep(s.upTo(ttl / 10))
			}
		})
	}
	switch s.intN(8) {
	case 0, 1:
		flap(s.set, 1)
	case 2, 3, 4:
		flap(p.set, 1)
	case 5:
		flap(p.set, 4)
	case 6:
		s.change(func() { p.wakes = time.Now().Add(length) })
		faults.Go(func() { time.Sleep(length) })
	case 7:
		s.change(func() { s.fleet[slot] = nil })
		p.crash()
		s.workers.Go(func() { s.run(ctx, slot) })
	}
}

// checkRecovery makes sure that no run of faults leaves the fleet stuck.
func (s *simulation) checkRecovery() {
	ctx, cancel := context.WithTimeout(context.Background(), 3*ttl)
	defer cancel()
	for _, p := range s.fleet {
		for _, key := range []string{"key0", "key1"} {
			lease, err := p.Lock(ctx, key)
			if err != nil {
				s.world.t.Errorf("stuck: %v", err)
				continue
			}
			s.enter(p, lease, false)()
			_ = lease.Unlock(ctx)
		}
		s.tally.switches.Add(int64(len(p.details(driver.EventSwitched))))
	}
	for _, p := range s.fleet {
		p.Close()
	}
}
