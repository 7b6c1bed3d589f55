package fallback

import (
	"context"
	"slices"
	"time"

	"github.com/sony/gobreaker/v2"

	"github.com/interlock-go/interlock/driver"
)

// solo is the classic breaker: the process uses the first store that is well,
// whatever others do, and a lease stays in the store that granted it.
type solo struct{ *ledger }

func (solo) start()                              {}
func (solo) visit(context.Context, *store) error { return nil }

func (d solo) review(now time.Time) {
	i := slices.IndexFunc(d.stores, func(s *store) bool {
		return s.breaker.state() == Closed && !s.silent(d.timing(), now)
	})
	if i >= 0 && i != d.active {
		d.activate(d.stores[i])
		d.abandonWaits()
	}
}

func (d solo) uphold(c *claim, _ time.Time) (until time.Time) {
	for i := range d.stores {
		until = later(until, c.heldUntil(i))
	}
	return until
}

func (d solo) serves(s *store, c *claim) bool { return c != nil || s.index == d.active }

func (d solo) Ping(ctx context.Context) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if s := d.stores[0]; d.mode == modeBreaker && s.breaker.state() == Open {
		return d.tripped(s, gobreaker.ErrOpenState)
	}
	if err := d.survey(ctx); err != nil || slices.ContainsFunc(d.stores, (*store).up) {
		return err
	}
	return d.outages()
}

func (d solo) Acquire(ctx context.Context, reqs []driver.Request) ([]driver.Result, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.review(time.Now()) // the call before may have opened a breaker
	s, claims := d.stores[d.active], d.open(reqs)
	results := d.ask(ctx, s, claims)
	now := time.Now()
	for i, c := range claims {
		results[i] = d.answer(c, s, results[i], now)
	}
	return results, nil
}

func (d solo) Raise(ctx context.Context, name string, n int64) (old int64, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	s := d.stores[d.active]
	if d.mode == modeBreaker {
		d.unlocked(func() { old, err = s.raise(ctx, name, n) })
		return old, err
	}
	return d.raise(ctx, func(answered func(int) bool) bool { return answered(s.index) }, name, n)
}
