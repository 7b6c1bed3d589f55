package fallback

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/interlock-go/interlock/driver"
)

// firstContactLimit is the least time allowed for a probe that has to connect
// and prepare the store.
const firstContactLimit = 2 * time.Second

// survey waits for a fresh probe of every store, and reports an error unless
// enough of them answered. A probe has less time than the caller, so one that
// timed out is not the last word.
func (l *ledger) survey(ctx context.Context, enough func() bool) error {
	for hurry := true; ; hurry = false {
		if err := l.probeAll(ctx, hurry); err != nil {
			return cmp.Or(l.outages(), err)
		}
		// Wrong credentials or settings are better found now than when the store is needed.
		for _, s := range l.stores {
			if driver.IsPermanent(s.err) {
				return s.blame(s.err)
			}
		}
		if enough() {
			return nil
		}
		if err := cmp.Or(l.outages(), errUnreached); !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
	}
}

// probeAll waits for the next round of probes. The first call starts the background tasks.
func (l *ledger) probeAll(ctx context.Context, hurry bool) error {
	var begun [maxStores]int
	for i, s := range l.stores {
		if begun[i] = s.probesBegun; l.started && hurry {
			s.probeNow.ring()
		}
	}
	if !l.started {
		l.start()
	}
	for i, s := range l.stores {
		if !l.await(ctx, func() bool { return s.probesEnded > begun[i] }) {
			return s.blame(ctx.Err())
		}
	}
	return nil
}

func (l *ledger) start() {
	l.started = true
	l.every(l.emitNow, l.announce)
	for _, s := range l.stores {
		l.every(s.probeNow, func(ctx context.Context) { l.probe(ctx, s) })
		l.every(nil, func(ctx context.Context) { l.renew(ctx, s) })
		l.every(s.sweepNow, func(ctx context.Context) {
			l.relabel(ctx, s)
			l.sweep(ctx, s)
		})
	}
	l.policy.addTasks()
}

// outages joins the errors of the stores that are down.
func (l *ledger) outages() (err error) {
	for _, s := range l.stores {
		switch {
		case s.err == nil:
		case err == nil:
			err = s.blame(s.err)
		default:
			err = fmt.Errorf("%w; %w", err, s.blame(s.err))
		}
	}
	return err
}

func (l *ledger) probe(ctx context.Context, s *store) {
	s.probesBegun++
	err := l.probeStep(ctx, s, func(ctx context.Context) error {
		done := s.breaker.count()
		err := s.Ping(ctx)
		done(err)
		return err
	})
	if err == nil {
		s.reached.Store(true)
		l.describe()
		err = l.policy.visit(ctx, s)
	}
	if l.running.Err() != nil {
		return
	}
	isNews := err != nil && s.err == nil
	s.record(err, time.Now())
	s.probesEnded++
	l.update()
	if isNews {
		l.unlocked(func() {
			l.cfg.Emit(ctx, driver.Event{Kind: driver.EventStoreErr, Backend: s.backend, Detail: "probe", Err: s.blame(err)})
		})
	}
}

// probeStep is bounded for one of a probe's round trips. Each has its own limit,
// so that a slow store is not taken for a dead one.
func (l *ledger) probeStep(ctx context.Context, s *store, io func(context.Context) error) error {
	if s.answered.IsZero() {
		return l.within(ctx, max(l.timing().patience(), firstContactLimit), io)
	}
	return l.bounded(ctx, io)
}

// renew extends the entries in s. With none it still calls the store, whose
// session may depend on that.
func (l *ledger) renew(ctx context.Context, s *store) {
	now := time.Now()
	var due []*claim
	for _, c := range l.claims {
		switch e := c.entries[s.index]; {
		case e == nil:
		case !e.expires.After(now):
			l.lose(c, s)
		case e.status != driver.Failed && e.status != driver.Gone && !c.released:
			due = append(due, c)
		}
	}
	for more := true; more; more = len(due) > 0 {
		batch := due[:min(len(due), s.batchSize())]
		due = due[len(batch):]
		if l.renewBatch(ctx, s, batch) != nil {
			return
		}
	}
}

func (l *ledger) renewBatch(ctx context.Context, s *store, claims []*claim) error {
	claims = slices.DeleteFunc(claims, func(c *claim) bool { return c.entries[s.index] == nil || c.entries[s.index].status == driver.Failed })
	entries, refs := make([]*entry, len(claims)), make([]driver.Ref, len(claims))
	for i, c := range claims {
		entries[i], refs[i] = c.entries[s.index], c.entries[s.index].Ref
	}
	var results []driver.Result
	err := l.bounded(ctx, func(ctx context.Context) (err error) {
		results, err = send(ctx, s, s.Renew, refs)
		return err
	})
	for i, c := range claims {
		switch e, r := entries[i], results[i]; {
		case c.entries[s.index] != e || c.released || failed(r):
		case r.Status == driver.Gone && e.status == driver.Granted && !c.promised.IsZero():
			e.status = driver.Gone // rule 8: the flags that it rests on stay until it would have expired
		case r.Status == driver.Gone:
			l.lose(c, s)
		default:
			e.expires = later(e.expires, r.Expires)
		}
	}
	return err
}

// lose gives up an entry that has expired or been removed. A waiter must start
// again; what it means for a holder is up to the policy.
func (l *ledger) lose(c *claim, s *store) {
	l.discard(c, s)
	l.abandon(c)
}

// relabel makes List show each holder's token, for one batch of entries that do not.
func (l *ledger) relabel(ctx context.Context, s *store) {
	labeler, ok := s.Driver.(driver.Labeler)
	if !ok {
		return
	}
	var entries []*entry
	var labels []driver.Label
	size := s.batchSize()
	for _, c := range l.claims {
		if e := c.entries[s.index]; !c.promised.IsZero() && !c.heldUntil(s.index).IsZero() && e.token != c.token && len(labels) < size {
			e.token = c.token
			entries, labels = append(entries, e), append(labels, driver.Label{Ref: e.Ref, Token: c.token, Note: c.Note})
		}
	}
	if len(labels) > 0 && l.bounded(ctx, func(ctx context.Context) error { return labeler.Label(ctx, labels) }) != nil {
		for _, e := range entries {
			e.token = 0
		}
	}
}

// inParallel calls f for each store, and returns the errors by store. It is
// called without the mutex.
func inParallel(stores []*store, f func(*store) error) []error {
	errs := make([]error, maxStores)
	var calls sync.WaitGroup
	for _, s := range stores {
		calls.Go(func() { errs[s.index] = f(s) })
	}
	calls.Wait()
	return errs
}

// retire ends the background work, and takes this process's leavings out of the
// stores that are up. It is called without the mutex.
func (l *ledger) retire(ctx context.Context) {
	if l.running.Err() != nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stop()
	up := slices.DeleteFunc(slices.Clone(l.stores), func(s *store) bool { return !s.up() })
	l.unlocked(func() {
		inParallel(l.stores, func(s *store) error {
			if s.control != nil {
				s.control.leave(ctx, slices.Contains(up, s)) // which also frees the tasks that wait on it
			}
			return nil
		})
		l.tasks.Wait()
	})
	for _, s := range up {
		l.sweep(ctx, s)
	}
	l.announce(ctx)
}

// Close does not count it a failure that a store is down: the engine has already
// reported any key that it could not release.
func (l *ledger) Close(ctx context.Context) error {
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		l.retire(ctx)
		inParallel(l.stores, func(s *store) error {
			ctx, cancel := context.WithTimeout(ctx, l.timing().tick())
			defer cancel()
			return s.close(ctx)
		})
	}()
	select {
	case <-closed:
		return nil
	case <-ctx.Done(): // a call in flight ends at its own deadline, and the rest follows
		return errors.New("a store has not answered")
	}
}
