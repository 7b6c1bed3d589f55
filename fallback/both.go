package fallback

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/interlock-go/interlock/driver"
)

// both holds each key in the old store and in the new, so it excludes processes
// that use either alone. It always takes the old first, which rules out deadlock.
type both struct {
	*ledger
	old, next *store
	distinct  bool // the two are known not to be one store
}

func (*both) start()                     {}
func (*both) review(time.Time)           {}
func (*both) serves(*store, *claim) bool { return true }

// visit carries over the tokens of processes that still use the old store alone.
func (b *both) visit(ctx context.Context, s *store) error {
	if s == b.old && b.next.up() {
		_ = b.copyFloor(ctx) // each store's own probe reports an outage
	}
	return nil
}

func (b *both) copyFloor(ctx context.Context) (err error) {
	b.unlocked(func() {
		var floor int64
		if floor, err = b.old.raise(ctx, driver.Floor, 0); err == nil {
			_, err = b.next.raise(ctx, driver.Floor, floor)
		}
	})
	return err
}

func (b *both) uphold(c *claim, _ time.Time) time.Time {
	return earlier(c.heldUntil(b.old.index), c.heldUntil(b.next.index))
}

func (b *both) Ping(ctx context.Context) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	err := b.survey(ctx)
	if err = cmp.Or(err, b.outages()); err != nil {
		return err
	}
	if !b.distinct {
		if err := b.checkDistinct(ctx); err != nil {
			return err
		}
		b.distinct = true
	}
	return b.copyFloor(ctx)
}

// checkDistinct refuses one store under two names, on which every lock would
// wait for itself. It asks each for the same unused key.
func (b *both) checkDistinct(ctx context.Context) error {
	key := "interlock-both-" + driver.NewID()
	var claims []*claim
	defer func() { b.withdraw(ctx, claims) }()
	for _, s := range b.stores {
		c := &claim{Request: driver.Request{Ref: driver.Ref{Key: key, ID: driver.NewID()}, Tokens: 1, Owner: b.cfg.Owner}}
		claims = append(claims, c)
		// A store that cannot grant yet, as after a restart, is no reason not to open.
		if b.ask(ctx, s, []*claim{c})[0].Status == driver.Busy {
			return errListedTwice(b.old, b.next)
		}
	}
	return nil
}

// Acquire hands out the new store's token, having asked for one no lower than the
// old store's, and then lifts the old store's floor to it.
func (b *both) Acquire(ctx context.Context, reqs []driver.Request) ([]driver.Result, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	claims := b.open(reqs)
	results := b.ask(ctx, b.old, claims)

	var halfway, denied []*claim
	var items []int
	for i, r := range results {
		if c := claims[i]; r.Status == driver.Granted && c.entries[b.old.index] != nil {
			c.MinToken = max(c.MinToken, r.Token)
			halfway, items = append(halfway, c), append(items, i)
		}
	}
	var top int64
	for k, r := range b.ask(ctx, b.next, halfway) {
		switch results[items[k]] = r; r.Status {
		case driver.Granted:
			top = max(top, lastToken(r))
		case driver.Busy, driver.Refused:
			denied = append(denied, halfway[k])
		}
	}
	b.withdraw(ctx, denied)

	var err error
	if top > 0 {
		b.unlocked(func() { _, err = b.old.raise(ctx, driver.Floor, top) })
	}
	now := time.Now()
	for i, c := range claims {
		if err != nil && results[i].Status == driver.Granted {
			results[i] = driver.Result{Err: err}
		}
		results[i] = b.answer(c, b.next, results[i], now) // which checks both entries again
	}
	return results, nil
}

// withdraw releases claims that the engine will not, before it answers.
func (b *both) withdraw(ctx context.Context, claims []*claim) {
	var refs []driver.Ref
	for _, c := range claims {
		if b.claims[c.ID] == c && c.promised.IsZero() {
			refs = append(refs, c.Ref)
		}
	}
	if len(refs) > 0 {
		b.release(ctx, refs)
	}
	for _, c := range claims {
		b.abandon(c)
	}
}

func (b *both) Raise(ctx context.Context, name string, n int64) (int64, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.raise(ctx, func(answered func(int) bool) bool { return answered(0) && answered(1) }, name, n)
}

// List shows a claim that is in both stores once, as the new store has it.
func (b *both) List(ctx context.Context, key string) ([]driver.Entry, error) {
	var lists [2][]driver.Entry
	if err := errors.Join(inParallel(b.stores, func(s *store) (err error) {
		lists[s.index], err = s.list(ctx, key)
		return err
	})...); err != nil {
		return nil, err
	}
	inNew := map[driver.Ref]bool{}
	for _, e := range lists[1] {
		inNew[e.Ref] = true
	}
	entries := append(lists[1], slices.DeleteFunc(lists[0], func(e driver.Entry) bool { return inNew[e.Ref] })...)
	rank := map[bool]int{true: 0, false: 1}
	slices.SortStableFunc(entries, func(a, b driver.Entry) int {
		return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(rank[a.Held], rank[b.Held]))
	})
	return entries, nil
}

func lastToken(grant driver.Result) int64 { return grant.Token + int64(max(grant.Tokens, 1)) - 1 }
