package interlock

import (
	"cmp"
	"context"
	"time"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/sleep"
)

// A renewal is a claim as it stood when the heartbeat picked it up.
type renewal struct {
	claim   *claim
	holding bool
}

// heartbeat renews every claim, holding or waiting, for as long as the Locker lives.
func (e *engine) heartbeat() {
	select {
	case <-e.firstContact:
	case <-e.alive.Done():
	}
	for began := time.Now(); sleep.For(e.alive, e.beatInterval()-time.Since(began)); {
		began = time.Now()
		due := e.renew(e.placedClaims())
		for failures := 1; len(due) > 0; failures++ {
			ttl := e.ttl()
			if !sleep.For(e.alive, min(backoff(ttl, failures), ttl/40)) {
				return
			}
			// A retry that could hang past the next beat becomes that beat, so that
			// one silent shard does not delay the check of keys on the others.
			if time.Since(began)+roundTripLimit(ttl) > e.beatInterval() {
				began, due = time.Now(), e.placedClaims()
			}
			due = e.renew(due)
		}
	}
}

func (e *engine) beatInterval() time.Duration {
	info := e.store.Info()
	return cmp.Or(info.Heartbeat, info.TTL/4)
}

func (e *engine) placedClaims() []renewal {
	now := time.Now()
	e.mu.Lock()
	defer e.unlock()
	due := make([]renewal, 0, len(e.lines))
	for _, ln := range e.lines {
		if t := ln.turn; t != nil && t.timer == nil && !ln.held.Empty() && now.After(t.ends) {
			ln.turn = nil // nobody was waiting for its end
		}
		for c := range ln.held.All() {
			due = append(due, renewal{c, true})
		}
		for w := ln.waiters.Front(); w != nil && w.claim != nil && w.claim.placed; w = w.node.Next() {
			due = append(due, renewal{w.claim, false})
		}
	}
	return due
}

// renew returns the renewals that need another try.
func (e *engine) renew(due []renewal) (failed []renewal) {
	refs := make([]driver.Ref, len(due))
	for i, r := range due {
		refs[i] = r.claim.ref
	}
	began := time.Now()
	inBatches(e, "renew", e.store.Renew, refs, func(first int, results []driver.Result) {
		now, ttl := time.Now(), e.ttl()
		e.mu.Lock()
		defer e.unlock()
		for i, result := range results {
			if r := due[first+i]; !e.applyRenewal(r, result, ttl, now) {
				failed = append(failed, r)
			}
		}
	})
	if len(failed) < len(due) {
		e.emit(context.Background(), driver.Event{Kind: driver.EventRenewed, Duration: time.Since(began)})
	}
	return failed
}

// applyRenewal reports whether the claim needs nothing more in this heartbeat.
func (e *engine) applyRenewal(r renewal, result driver.Result, ttl time.Duration, now time.Time) bool {
	c := r.claim
	var cause error
	switch {
	case c.state != holding && c.state != contending:
		return true
	case result.Status == driver.Failed || result.Status == driver.Refused:
		if !passed(c.deadline, now) {
			return false
		}
		cause = errExpired
	case result.Status != driver.Granted && (result.Status != driver.Queued || r.holding):
		cause = errRemoved
	case !c.extend(result.Expires, ttl, now):
		cause = errExpired
	default:
		return true
	}
	if c.state == holding {
		e.loseAndAdvance(c, cause)
	} else {
		e.requeue(c)
	}
	return true
}
