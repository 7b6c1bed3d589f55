package fallback

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/interlock-go/interlock/driver"
)

// copyKeys is rule 6. It only tries for each key: nobody else may be waiting there.
func (f *fleet) copyKeys(ctx context.Context, s *store) {
	if s.index != f.target {
		return
	}
	began, term := time.Now(), f.term
	pending := slices.DeleteFunc(slices.Collect(maps.Values(f.claims)), func(c *claim) bool { return !f.lacksCopy(c, began) })
	if len(pending) == 0 {
		f.copyFailing = time.Time{}
		return
	}
	complete := true
	for len(pending) > 0 && term == f.term {
		var batch []*claim
		batch, pending = f.nextCopies(pending, s.batchSize())
		ctx, cancel := context.WithTimeout(ctx, f.timing().patience())
		results := f.ask(ctx, s, batch)
		cancel()
		complete = complete && !slices.ContainsFunc(results, func(r driver.Result) bool { return r.Status != driver.Granted })
		if len(results) > 0 && failed(results[0]) && failed(results[len(results)-1]) {
			break // the store, and not one key
		}
	}
	if complete || term != f.term {
		f.copyFailing = time.Time{}
	} else if f.copyFailing.IsZero() {
		f.copyFailing = began
	}
	s.sweepNow.ring() // to label the copies
	f.update()
}

func (f *fleet) lacksCopy(c *claim, now time.Time) bool {
	t := f.timing()
	return c.owedUntil(f.target).IsZero() && t.live(c.promised, now) && f.backed(c, t, now).After(now)
}

// nextCopies takes a batch of distinct keys from the front of pending.
func (f *fleet) nextCopies(pending []*claim, size int) (batch, rest []*claim) {
	keys, now := map[string]bool{}, time.Now()
	for ; len(pending) > 0 && len(batch) < size && !keys[pending[0].Key]; pending = pending[1:] {
		if c := pending[0]; f.lacksCopy(c, now) {
			c.Queue, c.Tokens, keys[c.Key] = false, 1, true
			batch = append(batch, c)
		}
	}
	return batch, pending
}
