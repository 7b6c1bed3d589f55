package fallback

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
)

// Status is a Locker's present view of its stores.
type Status struct {
	Active int // the index in Stores of the one that grants, or last did; 0 for both://
	Stores []StoreStatus
}

// StoreStatus is the state of one store, as this process sees it.
type StoreStatus struct {
	Backend string
	Breaker BreakerState
	Err     error // why its latest probe failed, or nil
}

// StatusOf reports on a fallback:// or both:// Locker, without I/O. For any
// other Locker, ok is false.
func StatusOf(l interlock.Locker) (_ Status, ok bool) {
	engine, ok := l.(interface{ Driver() driver.Driver })
	if !ok {
		return Status{}, false
	}
	wrapper, ok := engine.Driver().(interface{ status() Status })
	if !ok {
		return Status{}, false
	}
	return wrapper.status(), true
}

func (l *ledger) status() Status {
	l.mu.Lock()
	defer l.mu.Unlock()
	status := Status{Active: l.active}
	for _, s := range l.stores {
		status.Stores = append(status.Stores, StoreStatus{Backend: s.backend, Breaker: s.breaker.state(), Err: s.err})
	}
	return status
}

// List shows the store that grants.
func (l *ledger) List(ctx context.Context, key string) ([]driver.Entry, error) {
	return l.stores[l.status().Active].list(ctx, key)
}

// A quorum says whether the stores that answered are enough.
type quorum func(answered func(store int) bool) bool

// poll asks the stores that are up, or all if those are not enough, and returns
// the highest answer.
func (l *ledger) poll(ctx context.Context, enough quorum, ask func(context.Context, *store) (int64, error)) (int64, error) {
	asked := l.stores
	if enough(func(i int) bool { return l.stores[i].up() }) {
		asked = slices.DeleteFunc(slices.Clone(asked), func(s *store) bool { return !s.up() })
	}
	var answers [maxStores]int64
	var answered [maxStores]bool
	err := l.bounded(ctx, func(ctx context.Context) error {
		return errors.Join(inParallel(asked, func(s *store) error {
			n, err := ask(ctx, s)
			if err == nil {
				answers[s.index] = n
				answered[s.index] = true
			}
			return err
		})...)
	})
	if !enough(func(i int) bool { return answered[i] }) {
		return 0, err
	}
	return slices.Max(answers[:]), nil
}

// raise keeps a register in every store that it can reach, so that it outlasts
// any one. Concurrent calls are put in order by the active store.
func (l *ledger) raise(ctx context.Context, enough quorum, name string, n int64) (int64, error) {
	spread := func(n int64) (int64, error) {
		for {
			began := time.Now()
			old, err := l.poll(ctx, enough, func(ctx context.Context, s *store) (int64, error) { return s.raise(ctx, name, n) })
			if err == nil || ctx.Err() != nil || time.Since(began) < l.timing().patience() { // the caller may have longer than a poll
				return old, err
			}
		}
	}
	arbiter := l.stores[l.active]
	known, err := spread(0)
	if err != nil {
		return 0, err
	}
	var old int64
	l.unlocked(func() { old, err = arbiter.raise(ctx, name, max(n, known)) })
	if old = max(old, known); err == nil && max(n, old) > 0 {
		_, err = spread(max(n, old))
	}
	return old, err
}

// Review gathers the findings of every store, each under that store's name.
func (l *ledger) Review(ctx context.Context) ([]driver.Finding, error) {
	var found [maxStores][]driver.Finding
	errs := inParallel(l.stores, func(s *store) (err error) {
		if reviewer, ok := s.Driver.(driver.Reviewer); ok {
			found[s.index], err = reviewer.Review(ctx)
		}
		for i, finding := range found[s.index] {
			found[s.index][i].Setting = s.String() + ": " + finding.Setting
		}
		return s.blame(err)
	})
	if l.mode == modeOverlap {
		found[0] = slices.Insert(found[0], 0, driver.Finding{
			Setting: "overlap", Value: "allow", Verdict: driver.Risky,
			Advice: "two processes can hold one key while a store fails; remove it unless running twice is harmless",
		})
	}
	return slices.Concat(found[:]...), errors.Join(errs...)
}

// Purge empties the namespace, and the fleet's control namespace, in every store.
func (l *ledger) Purge(ctx context.Context) error {
	if slices.ContainsFunc(l.stores, func(s *store) bool { return s.namespace == "" }) {
		return driver.ErrPurgeAll
	}
	l.retire(ctx) // or the probes would write again
	return errors.Join(inParallel(l.stores, func(s *store) (err error) {
		for _, d := range s.drivers() {
			purger, ok := d.(driver.Purger)
			if !ok {
				return s.blame(driver.ErrUnsupported)
			}
			if err = d.Ping(ctx); err == nil {
				err = purger.Purge(ctx)
			}
			if err != nil {
				break
			}
		}
		return s.blame(err)
	})...)
}
