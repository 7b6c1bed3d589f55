package fallback

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sony/gobreaker/v2"

	"github.com/interlock-go/interlock/driver"
)

// solo is the classic breaker: the process uses the first store that is well,
// whatever others do, and a lease stays in the store that granted it.
type solo struct {
	*ledger
	behind map[string][]*claim // by key, those held in a store that is no longer active
}

func (*solo) addTasks() {}

// visit has no use for the store, but is a good time to tidy up.
func (d *solo) visit(context.Context, *store) error {
	maps.DeleteFunc(d.behind, func(key string, _ []*claim) bool {
		return !d.heldBehind(driver.Request{Ref: driver.Ref{Key: key}})
	})
	return nil
}

func (d *solo) review(now time.Time) {
	i := slices.IndexFunc(d.stores, func(s *store) bool {
		return s.breaker.state() == Closed && !s.silent(d.timing(), now)
	})
	if i >= 0 && i != d.active {
		d.activate(d.stores[i])
		d.abandonWaits()
		d.behind = map[string][]*claim{}
		for _, c := range d.claims {
			if c.heldUntil(i).IsZero() {
				d.behind[c.Key] = append(d.behind[c.Key], c)
			}
		}
	}
}

// heldBehind keeps the goroutines of one process from overlapping, at least.
func (d *solo) heldBehind(req driver.Request) bool {
	return slices.ContainsFunc(d.behind[req.Key], func(c *claim) bool { return !c.released && (!c.Shared || !req.Shared) })
}

func (d *solo) uphold(c *claim, _ time.Time) (until time.Time) {
	for i := range d.stores {
		until = later(until, c.heldUntil(i))
	}
	return until
}

func (d *solo) serves(s *store, c *claim) bool { return c != nil || s.index == d.active }

func (d *solo) Ping(ctx context.Context) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if s := d.stores[0]; d.mode == modeBreaker && s.breaker.state() == Open {
		return d.tripped(s, gobreaker.ErrOpenState)
	}
	return d.survey(ctx, func() bool { return slices.ContainsFunc(d.stores, (*store).up) })
}

func (d *solo) Acquire(ctx context.Context, reqs []driver.Request) ([]driver.Result, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.review(time.Now()) // the call before may have opened a breaker
	results := make([]driver.Result, len(reqs))
	free := make([]driver.Request, 0, len(reqs))
	for i, req := range reqs {
		switch {
		case !d.heldBehind(req):
			free = append(free, req)
		case req.Queue:
			results[i] = driver.Result{Status: driver.Queued, Expires: time.Now().Add(d.timing().ttl / 2), Retry: behindPoll}
		default:
			results[i].Status = driver.Busy
		}
	}
	s, claims := d.stores[d.active], d.open(free)
	answers := d.answer(claims, s, d.ask(ctx, s, claims))
	for i := range results {
		if results[i].Status == driver.Failed {
			results[i], answers = answers[0], answers[1:]
		}
	}
	return results, nil
}

// behindPoll is how often a waiter looks whether a key is still held behind.
const behindPoll = 10 * time.Millisecond

// Wait has no store to hear from while the key is held behind.
func (d *solo) Wait(ctx context.Context, ref driver.Ref) driver.Result {
	d.mu.Lock()
	polled := d.claims[ref.ID] == nil && len(d.behind[ref.Key]) > 0
	d.mu.Unlock()
	if polled {
		return driver.Polled{}.Wait(ctx, ref)
	}
	return d.ledger.Wait(ctx, ref)
}

func (d *solo) Raise(ctx context.Context, name string, n int64) (old int64, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	s := d.stores[d.active]
	if d.mode == modeBreaker {
		d.unlocked(func() { old, err = s.raise(ctx, name, n) })
		return old, err
	}
	return d.raise(ctx, func(answered func(int) bool) bool { return answered(s.index) }, name, n)
}
