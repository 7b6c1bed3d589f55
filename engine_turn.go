package interlock

import (
	"time"

	"github.com/interlock-go/interlock/driver"
)

// A turn lets an exclusive claim pass, with no round trip, among the waiters
// that were in line when it was granted. It is bounded in count and time so
// that other Lockers get theirs.
type turn struct {
	claim      *claim
	lastTicket uint64
	nextToken  int64
	tokensLeft int
	ends       time.Time
	timer      *time.Timer // set only if someone is waiting for the end
}

// takesTurns is false on a store that could not be told who ends up holding.
func (e *engine) takesTurns() bool { return !e.cfg.Strict && e.labels.send != nil }

// tokensWanted counts the waiters that c could serve, with room for a few that
// arrive before the grant. Asking for many more would run tokens ahead of the clock.
func (e *engine) tokensWanted(c *claim) int {
	if c.shared || !e.takesTurns() {
		return 1
	}
	n := 0
	for w := c.waiter; w != nil && !w.Shared && n < driver.MaxTurn; w = w.node.Next() {
		n++
	}
	return min(n+(n+2)/4, driver.MaxTurn)
}

// grant turns a contending claim into leases.
func (e *engine) grant(c *claim, r driver.Result, now time.Time) {
	ln, w := c.line, c.waiter
	if head := ln.waiters.Front(); head != w && (!head.Shared || !w.Shared) {
		e.requeue(head.claim) // the store lost their entries, and has them back out of order
		return
	}
	for ln.conflicts(c.shared) {
		e.lose(ln.held.Front(), errRemoved) // or the store would not have granted this
	}
	c.endPursuit()
	c.state, c.guarantees = holding, r.Guarantees
	c.waiter, w.claim = nil, nil
	e.watch(c.deadline, now)
	ln.held.Push(&c.node, c)
	if w.Note != c.note {
		e.relabelSoon(c)
	}

	e.answer(w, e.newLease(c, w, r.Token, now), nil)
	if c.shared && !e.cfg.Strict {
		// A reader that came while c waited may be later than another Locker's writer.
		waited := c.pursuit != nil
		for w = ln.waiters.Front(); w != nil && w.Shared && (!waited || w.ticket <= c.covering); w = ln.waiters.Front() {
			e.answer(w, e.newLease(c, w, r.Token, now), nil)
		}
	}
	e.dismissTries(ln, ErrBusy, func(w *waiter) bool { return ln.conflicts(w.Shared) })
	ln.contended = !ln.waiters.Empty()
	if !c.shared && !e.cfg.Strict {
		ln.turn = &turn{claim: c, lastTicket: ln.tickets, nextToken: r.Token + 1, ends: now.Add(turnLength)}
		if e.takesTurns() {
			ln.turn.tokensLeft = r.Tokens - 1
		}
	}
}

// passOn gives c, which has no lease now, to the next waiter of its turn.
func (e *engine) passOn(c *claim, now time.Time) bool {
	t, w := c.line.turn, c.line.waiters.Front()
	if t == nil || t.claim != c || t.tokensLeft <= 0 || !now.Before(t.ends) || passed(c.deadline, now) ||
		w == nil || w.Shared || w.ticket > t.lastTicket {
		return false
	}
	e.answer(w, e.newLease(c, w, t.nextToken, now), nil)
	t.nextToken++
	t.tokensLeft--
	e.relabelSoon(c)
	return true
}

// turnRunning reports whether waiters should still hold back their next claim.
// If so, it sees to it that they make one when the turn's time is up, so that a
// long hold does not cost them their place among other Lockers.
func (e *engine) turnRunning(ln *line) bool {
	t := ln.turn
	if t == nil || t.timer != nil {
		return t != nil
	}
	left := time.Until(t.ends)
	if left <= 0 {
		ln.turn = nil
		return false
	}
	t.timer = time.AfterFunc(left, func() {
		e.mu.Lock()
		defer e.unlock()
		e.endTurn(t.claim)
	})
	return true
}

// endTurn ends c's turn, if it still has one, and lets the line move on.
func (e *engine) endTurn(c *claim) {
	if t := c.line.turn; t != nil && t.claim == c {
		c.line.turn = nil
		if t.timer != nil {
			t.timer.Stop()
		}
	}
	e.advance(c.line)
}
