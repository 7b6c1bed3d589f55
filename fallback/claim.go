package fallback

import (
	"context"
	"fmt"
	"time"

	"github.com/interlock-go/interlock/driver"
)

var (
	errSwitching = fmt.Errorf("%w: a change of store is under way", driver.ErrUnavailable)
	errOverdue   = fmt.Errorf("%w: renewals have not been confirmed", driver.ErrUnavailable)
)

// A claim is one of the engine's attempts on a key.
type claim struct {
	driver.Request
	entries [maxStores]*entry
	// entryID is the id for its next entry. The engine's will not do: a claim can
	// leave a store and come back, and an id that was released is spent.
	entryID  string
	promised time.Time // the Expires that its holder was last given; zero if it has none
	token    int64     // its holder's
	released bool
}

// An entry is what a claim has, or may have, in one store.
type entry struct {
	driver.Ref
	status    driver.Status // Failed until the store has answered Queued or Granted
	expires   time.Time
	token     int64 // of its grant, and then as List shows it
	tokens    int
	asking    bool // an Acquire is in flight
	doubtful  bool // an unanswered one may still arrive
	interrupt context.CancelFunc
}

func (c *claim) heldUntil(store int) time.Time {
	if e := c.entries[store]; e != nil && e.status == driver.Granted {
		return e.expires
	}
	return time.Time{}
}

// owedUntil is heldUntil as the holder was promised, even if the store has dropped the entry.
func (c *claim) owedUntil(store int) time.Time {
	if c.dropped(store) {
		return c.entries[store].expires
	}
	return c.heldUntil(store)
}

func (c *claim) dropped(store int) bool {
	return c.entries[store] != nil && c.entries[store].status == driver.Gone
}

// detach takes c's entry in s off the books.
func (c *claim) detach(s *store) {
	if e := c.entries[s.index]; e.interrupt != nil {
		e.interrupt()
	}
	c.entries[s.index], c.entryID = nil, ""
}

// discard has c's entry in s, if any, released in the background.
func (l *ledger) discard(c *claim, s *store) {
	if e := c.entries[s.index]; e != nil {
		c.detach(s)
		if !e.asking { // or ask does it, so that the release comes second
			l.drop(s, e)
		}
	}
}

// abandon discards all of a claim that has no holder. Asked again, it starts afresh.
func (l *ledger) abandon(c *claim) {
	if c.promised.IsZero() {
		for _, s := range l.stores {
			l.discard(c, s)
		}
		l.tidy(c)
	}
}

func (l *ledger) abandonWaits() {
	for _, c := range l.claims {
		l.abandon(c)
	}
}

// tidy forgets a claim that has nothing left. One with a holder stays until it is released.
func (l *ledger) tidy(c *claim) {
	if c.entries == [maxStores]*entry{} && c.promised.IsZero() && l.claims[c.ID] == c {
		delete(l.claims, c.ID)
	}
}

// open returns the claim for each request.
func (l *ledger) open(reqs []driver.Request) []*claim {
	claims := make([]*claim, len(reqs))
	for i, req := range reqs {
		if claims[i] = l.claims[req.ID]; claims[i] == nil {
			claims[i] = &claim{}
		}
		if claims[i].Request = req; l.unlabelled {
			claims[i].Tokens = 1 // so that the engine passes no grant on, unseen by break
		}
	}
	return claims
}

// ask tries for each claim's key in s, in one round trip at most.
func (l *ledger) ask(ctx context.Context, s *store, claims []*claim) []driver.Result {
	now, t := time.Now(), l.timing()
	results := make([]driver.Result, len(claims))
	asked := make([]*entry, len(claims))
	reqs := make([]driver.Request, 0, len(claims))
	for i, c := range claims {
		e := c.entries[s.index]
		if e != nil && e.status == driver.Granted && e.expires.Sub(now) > t.ttl*3/4 {
			results[i] = driver.Result{Status: driver.Granted, Token: e.token, Tokens: e.tokens}
			continue
		}
		asked[i] = l.place(c, s, now)
		asked[i].asking = true
		reqs = append(reqs, c.Request)
		reqs[len(reqs)-1].Ref = asked[i].Ref
	}
	if len(reqs) == 0 {
		return results
	}
	var answers []driver.Result
	l.unlocked(func() { answers = l.acquireIn(ctx, s, reqs) })
	for i, e := range asked {
		if e != nil {
			results[i], answers = l.record(claims[i], s, e, answers[0]), answers[1:]
		}
	}
	return results
}

// place returns c's entry in s, making one if it has none that is sure to be alive.
func (l *ledger) place(c *claim, s *store, now time.Time) *entry {
	if e := c.entries[s.index]; e != nil && l.timing().live(e.expires, now) {
		return e
	}
	l.discard(c, s)
	if c.entryID == "" {
		c.entryID = driver.NewID()
	}
	e := &entry{Ref: driver.Ref{Key: c.Key, ID: c.entryID}, expires: now.Add(l.timing().ttl)}
	c.entries[s.index], l.claims[c.ID] = e, c
	return e
}

// acquireIn is called without the mutex. An open breaker stops the call only
// where a process chooses its store alone; elsewhere there is no other to try.
func (l *ledger) acquireIn(ctx context.Context, s *store, reqs []driver.Request) []driver.Result {
	done, err := s.breaker.Allow()
	if err != nil && (l.mode == modeBreaker || l.mode == modeOverlap) {
		return refuse(len(reqs), l.tripped(s, err))
	}
	results, err := send(ctx, s, s.Acquire, reqs)
	if done != nil {
		done(err)
	}
	return results
}

// tripped words a breaker's refusal. With a single store, even Lock fails at once.
func (l *ledger) tripped(s *store, err error) error {
	err = fmt.Errorf("%w: %w", driver.ErrUnavailable, s.blame(err))
	if l.mode == modeBreaker && s.breaker.state() == Open {
		return driver.Permanent(err)
	}
	return err
}

// record notes the store's answer about e.
func (l *ledger) record(c *claim, s *store, e *entry, r driver.Result) driver.Result {
	e.asking, e.doubtful = false, e.doubtful || r.Status == driver.Failed
	switch {
	case c.entries[s.index] != e:
		l.drop(s, e)
		return refusal(errSwitching)
	case r.Status == driver.Granted || r.Status == driver.Queued:
		if e.status == driver.Failed || r.Expires.After(e.expires) {
			e.expires = r.Expires
		}
		e.status, e.token, e.tokens = r.Status, r.Token, r.Tokens
	case e.status == driver.Failed && !e.doubtful: // nothing was ever stored
		c.detach(s)
		l.tidy(c)
	case r.Status == driver.Busy:
		l.discard(c, s)
		l.tidy(c)
	}
	return r
}

// answer turns the results from s into the engine's, and makes the promise that
// a grant is.
//
// The engine never shortens a deadline, so a waiter is told of half a TTL only,
// and a grant that cannot promise as much has to wait.
func (l *ledger) answer(claims []*claim, s *store, results []driver.Result) []driver.Result {
	now := time.Now()
	least := now.Add(l.timing().ttl / 2)
	for i, c := range claims {
		r := &results[i]
		if r.Status != driver.Granted {
			r.Expires = least
		} else if until := l.policy.uphold(c, now); until.Before(least) {
			*r = driver.Result{Err: errOverdue}
		} else {
			c.promised, c.token = later(c.promised, until), r.Token
			r.Expires, r.Guarantees = c.promised, s.guarantees
		}
	}
	return results
}

// Wait keeps a pushed grant for the next Acquire, which then has no need to ask.
func (l *ledger) Wait(ctx context.Context, ref driver.Ref) driver.Result {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.claims[ref.ID]
	for _, s := range l.stores {
		if c == nil || c.entries[s.index] == nil || c.entries[s.index].status != driver.Queued {
			continue
		}
		e := c.entries[s.index]
		ctx, cancel := context.WithCancel(ctx)
		e.interrupt = cancel
		var r driver.Result
		l.unlocked(func() { r = s.Wait(ctx, e.Ref) })
		cancel()
		if r.Status == driver.Granted {
			e.status, e.token, e.tokens, e.expires = r.Status, r.Token, r.Tokens, later(e.expires, r.Expires)
		}
		break
	}
	return driver.Result{}
}

// Renew passes on what the background renewals have secured.
func (l *ledger) Renew(_ context.Context, refs []driver.Ref) ([]driver.Result, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.update()
	now := time.Now()
	results := make([]driver.Result, len(refs))
	for i, ref := range refs {
		results[i] = l.extend(l.claims[ref.ID], now)
	}
	return results, nil
}

func (l *ledger) extend(c *claim, now time.Time) driver.Result {
	t := l.timing()
	switch {
	case c == nil || c.released:
		return driver.Result{Status: driver.Gone}
	case c.promised.IsZero():
		return driver.Result{Status: driver.Queued, Expires: now.Add(t.ttl / 2)}
	case !t.live(c.promised, now): // rule 3: a lease that has run out stays so
		return driver.Result{Err: errOverdue}
	}
	switch until := l.policy.uphold(c, now); {
	case !until.After(now):
		return driver.Result{Status: driver.Gone}
	case until.After(c.promised):
		c.promised = until
	case c.promised.Sub(now) < t.ttl/2:
		return driver.Result{Err: errOverdue}
	}
	return driver.Result{Status: driver.Granted, Expires: c.promised}
}

// Label leaves the stores to be told in the background, so as not to hold up Renew.
func (l *ledger) Label(_ context.Context, labels []driver.Label) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, label := range labels {
		if c := l.claims[label.ID]; c != nil {
			c.token, c.Note = label.Token, label.Note
			for i, e := range c.entries {
				if e != nil {
					e.token = 0
					l.stores[i].sweepNow.ring()
				}
			}
		}
	}
	return nil
}
