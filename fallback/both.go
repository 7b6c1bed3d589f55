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

func (*both) addTasks()                  {}
func (*both) review(time.Time)           {}
func (*both) serves(*store, *claim) bool { return true }

// visit carries over the tokens of processes that still use the old store alone.
func (b *both) visit(ctx context.Context, s *store) error {
	if s == b.old && b.next.up() {
		_ = b.bounded(ctx, b.copyFloor) // each store's own probe reports an outage
	}
	return nil
}

// copyFloor is called without the mutex.
func (b *both) copyFloor(ctx context.Context) error {
	floor, err := b.old.raise(ctx, driver.Floor, 0)
	if err == nil {
		_, err = b.next.raise(ctx, driver.Floor, floor)
	}
	return err
}

func (b *both) uphold(c *claim, _ time.Time) time.Time {
	return earlier(c.heldUntil(b.old.index), c.heldUntil(b.next.index))
}

func (b *both) Ping(ctx context.Context) (err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.survey(ctx, func() bool { return b.old.up() && b.next.up() }); err != nil {
		return err
	}
	if !b.distinct {
		if err := b.checkDistinct(ctx); err != nil {
			return err
		}
		b.distinct = true
	}
	b.unlocked(func() { err = b.copyFloor(ctx) })
	return err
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

	var halfway []*claim
	var items []int
	for i, r := range results {
		if c := claims[i]; r.Status == driver.Granted {
			c.MinToken = max(c.MinToken, r.Token)
			halfway, items = append(halfway, c), append(items, i)
		} else {
			b.discard(c, b.next) // to keep it while waiting for the old could deadlock
		}
	}
	var top int64
	var denied []*claim
	for k, r := range b.ask(ctx, b.next, halfway) {
		switch c := halfway[k]; {
		case r.Status == driver.Granted && r.Token >= c.MinToken:
			top = max(top, lastToken(r))
		case r.Status == driver.Granted: // under an earlier grant of the old store
			r, denied = refusal(b.next.blame(errLowToken)), append(denied, c)
		case r.Status != driver.Queued:
			denied = append(denied, c)
		}
		results[items[k]] = r
	}

	var err error
	if top > 0 {
		b.unlocked(func() { _, err = b.old.raise(ctx, driver.Floor, top) })
	}
	for i, c := range claims {
		if err != nil && results[i].Status == driver.Granted {
			results[i], denied = driver.Result{Err: err}, append(denied, c)
		}
	}
	b.withdraw(ctx, denied)
	return b.answer(claims, b.next, results), nil // which checks both entries again
}

// withdraw releases claims that got only halfway, so that they hold nobody up.
func (b *both) withdraw(ctx context.Context, claims []*claim) {
	var refs []driver.Ref
	for _, c := range claims {
		if b.claims[c.ID] == c && c.promised.IsZero() {
			refs = append(refs, c.Ref)
		}
	}
	if len(refs) > 0 && ctx.Err() == nil {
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
	entries := slices.Concat(lists[1], slices.DeleteFunc(lists[0], func(e driver.Entry) bool { return inNew[e.Ref] }))
	rank := map[bool]int{true: 0, false: 1}
	slices.SortStableFunc(entries, func(a, b driver.Entry) int {
		return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(rank[a.Held], rank[b.Held]))
	})
	return entries, nil
}

func lastToken(grant driver.Result) int64 { return grant.Token + int64(max(grant.Tokens, 1)) - 1 }
