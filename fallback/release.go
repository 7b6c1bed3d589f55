package fallback

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/interlock-go/interlock/driver"
)

// A removal is one store's share of a Release.
type removal struct {
	refs    []driver.Ref
	items   []int // which of the caller's refs each one stands for
	results []driver.Result
}

// Release waits only for the stores in which others could be waiting.
func (l *ledger) Release(ctx context.Context, refs []driver.Ref) ([]driver.Result, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.release(ctx, refs), nil
}

func (l *ledger) release(ctx context.Context, refs []driver.Ref) []driver.Result {
	claims := make([]*claim, len(refs))
	results := make([]driver.Result, len(refs))
	removals, now := make([]removal, len(l.stores)), time.Now()
	for i, ref := range refs {
		claims[i], results[i].Status = l.claims[ref.ID], driver.Released
		if c := claims[i]; c != nil {
			if !c.promised.IsZero() && !l.policy.uphold(c, now).After(now) {
				results[i].Status = driver.Gone // the background renewal found out first
			}
			c.released, c.promised = true, time.Time{}
		} else {
			results[i].Status = driver.Gone // unless a store knows the id
		}
		for _, s := range l.stores {
			if ref, due := l.dueIn(s, claims[i], ref); due {
				removals[s.index].add(ref, i, len(refs))
			}
		}
	}
	l.unlocked(func() { l.remove(ctx, removals) })

	for _, s := range l.stores {
		for k, i := range removals[s.index].items {
			c, r := claims[i], removals[s.index].results[k]
			if !failed(results[i]) && (failed(r) || decides(s, c, r)) {
				results[i] = r
			}
			if c == nil || c.entries[s.index] == nil || failed(r) {
				continue
			}
			if c.entries[s.index].doubtful {
				l.discard(c, s)
			} else {
				c.detach(s)
			}
		}
	}
	for _, c := range claims {
		if c != nil {
			l.tidy(c)
		}
	}
	return results
}

// decides reports whether s's answer stands for the whole release. Each entry that
// a claim was granted must have been there; of another client's, any one will do.
func decides(s *store, c *claim, r driver.Result) bool {
	if c == nil {
		return r.Status != driver.Gone
	}
	return r.Status == driver.Gone && !c.owedUntil(s.index).IsZero()
}

// dueIn returns what a Release must remove from s now, and discards what can wait.
func (l *ledger) dueIn(s *store, c *claim, ref driver.Ref) (_ driver.Ref, due bool) {
	if c == nil {
		return ref, l.policy.serves(s, nil)
	}
	if e := c.entries[s.index]; e != nil && !e.asking && l.policy.serves(s, c) {
		return e.Ref, true
	}
	l.discard(c, s)
	return ref, false
}

func (r *removal) add(ref driver.Ref, item, most int) {
	if r.refs == nil {
		r.refs, r.items = make([]driver.Ref, 0, most), make([]int, 0, most)
	}
	r.refs, r.items = append(r.refs, ref), append(r.items, item)
}

// remove is called without the mutex. With one store to call, it starts no goroutine.
func (l *ledger) remove(ctx context.Context, removals []removal) {
	var others sync.WaitGroup
	defer others.Wait()
	for i, s := range l.stores {
		r := &removals[i]
		if len(r.refs) == 0 {
			continue
		}
		call := func() { r.results, _ = send(ctx, s, s.Release, r.refs) }
		if slices.ContainsFunc(removals[i+1:], func(r removal) bool { return len(r.refs) > 0 }) {
			others.Go(call)
		} else {
			call()
		}
	}
}

// litter is an entry that no claim wants. It is released for as long as that
// takes: on a store with sessions nothing else would remove it.
type litter struct {
	driver.Ref
	repeatUntil time.Time // while an unanswered Acquire could still bring it back
}

func (l *ledger) drop(s *store, e *entry) {
	item := litter{Ref: e.Ref}
	if e.doubtful {
		item.repeatUntil = time.Now().Add(2 * s.Info().TTL)
	}
	s.litter = append(s.litter, item)
	if s.up() && !e.doubtful { // the rest can wait for the tick, and go together
		s.sweepNow.ring()
	}
}

func (l *ledger) sweep(ctx context.Context, s *store) {
	pending := s.litter
	s.litter = nil
	var err error
	for batch := range slices.Chunk(pending, s.batchSize()) {
		if err != nil {
			s.litter = append(s.litter, batch...)
			continue
		}
		refs := make([]driver.Ref, len(batch))
		for i, item := range batch {
			refs[i] = item.Ref
		}
		var results []driver.Result
		sent := time.Now()
		err = l.bounded(ctx, func(ctx context.Context) (err error) {
			results, err = send(ctx, s, s.Release, refs)
			return err
		})
		for i, item := range batch {
			if failed(results[i]) || sent.Before(item.repeatUntil) {
				s.litter = append(s.litter, item)
			}
		}
	}
}
