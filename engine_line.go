package interlock

import (
	"context"
	"time"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/list"
)

// A waiter is one call to Lock or TryLock.
type waiter struct {
	LockConfig
	values  context.Context
	arrived time.Time // set only where it is needed

	node   list.Node[waiter] // linked until the waiter is answered
	line   *line
	ticket uint64 // its arrival number in the line
	claim  *claim // the one that stands for it in the store

	done  chan struct{} // made only if the caller has to block
	lease *lease
	err   error
}

// A line is what one Locker has going on one key. It exists only while in use.
//
// By default only the first waiter has a claim. With strict order each gets one,
// as soon as the one before has its place in the store.
type line struct {
	key       string
	waiters   list.List[waiter]
	tickets   uint64
	tries     int              // waiters that must not wait for a holder
	unclaimed *waiter          // with strict order, the first without a claim
	held      list.List[claim] // one exclusive claim, or any number of shared ones
	turn      *turn            // while it lasts, no new claim is made

	// Why the waiters are still waiting.
	contended bool
	outage    error
	failures  int
}

// conflicts reports whether this Locker holds the key against a new lease.
func (ln *line) conflicts(shared bool) bool {
	holder := ln.held.Front()
	return holder != nil && (!shared || !holder.shared)
}

// taken reports whether a TryLock is sure to be busy. The line may be nil.
func (ln *line) taken(shared bool) bool {
	if ln == nil {
		return false
	}
	head := ln.waiters.Front()
	return ln.conflicts(shared) || head != nil && head.claim != nil && head.claim.placed && ln.outage == nil
}

// obstacle says why w has not been granted the key.
func (ln *line) obstacle(w *waiter) error {
	switch {
	case ln.outage != nil:
		return ln.outage
	case ln.contended && !w.Try:
		return ErrBusy
	default:
		return errNoAnswer
	}
}

func (e *engine) enqueue(key string, w *waiter) *line {
	ln := e.lines[key]
	if ln == nil {
		ln = &line{key: key}
		e.lines[key] = ln
	}
	ln.tickets++
	w.line, w.ticket = ln, ln.tickets
	ln.waiters.Push(&w.node, w)
	ln.contended = ln.contended || ln.conflicts(w.Shared)
	if w.Try {
		ln.tries++
	}
	if e.cfg.Strict && ln.unclaimed == nil {
		ln.unclaimed = w
	}
	e.waiters++
	return ln
}

// answer takes w out of line and wakes its caller.
func (e *engine) answer(w *waiter, l *lease, err error) {
	ln := w.line
	if ln.unclaimed == w {
		ln.unclaimed = w.node.Next()
	}
	ln.waiters.Remove(&w.node)
	if ln.waiters.Empty() {
		ln.contended, ln.outage, ln.failures = false, nil, 0
	}
	if w.Try {
		ln.tries--
	}
	e.waiters--
	w.lease, w.err = l, err
	if w.done != nil {
		close(w.done)
	}
}

// dismiss fails w. Its place in the store goes to the next waiter if that can use it.
func (e *engine) dismiss(w *waiter, err error) {
	if c := w.claim; c != nil {
		if next := w.node.Next(); !e.cfg.Strict && next != nil && next.Shared == c.shared {
			w.claim, next.claim, c.waiter = nil, c, next
		} else {
			c.withdraw()
		}
	}
	e.answer(w, nil, err)
}

// dismissTries fails the TryLock calls that an answer from the store applies to.
func (e *engine) dismissTries(ln *line, err error, applies func(*waiter) bool) {
	// They never stay long, so they are near the back.
	for w, left := ln.waiters.Back(), ln.tries; left > 0; {
		earlier := w.node.Prev()
		if w.Try {
			left--
			if applies(w) {
				e.dismiss(w, err)
			}
		}
		w = earlier
	}
}

func anyWaiter(*waiter) bool { return true }

func (e *engine) dismissAll(ln *line, err error) {
	for w := range ln.waiters.All() {
		e.dismiss(w, err)
	}
}

// advance follows any change to a line: it starts the claim that is due, or
// forgets a line that is idle.
func (e *engine) advance(ln *line) {
	e.launch(e.nextClaim(ln))
	if ln.waiters.Empty() && ln.held.Empty() && ln.turn == nil && e.lines[ln.key] == ln {
		delete(e.lines, ln.key)
	}
}

// nextClaim makes a claim for the waiter that is due one, if any.
func (e *engine) nextClaim(ln *line) *claim {
	w := ln.waiters.Front()
	if e.cfg.Strict {
		w = ln.unclaimed
	}
	if w == nil || w.claim != nil || e.turnRunning(ln) {
		return nil
	}
	if e.cfg.Strict {
		if before := w.node.Prev(); before != nil && !before.claim.placed {
			return nil
		}
		ln.unclaimed = w.node.Next()
	}
	e.unsettled++
	w.claim = &claim{
		ref:      driver.Ref{Key: ln.key, ID: driver.NewID()},
		shared:   w.Shared,
		queue:    !w.Try,
		note:     w.Note,
		line:     ln,
		waiter:   w,
		covering: ln.tickets,
	}
	return w.claim
}

// requeue replaces a claim whose entry may be gone. Claims behind it are
// replaced too, or the store would serve them first.
func (e *engine) requeue(c *claim) {
	if e.cfg.Strict {
		c.line.unclaimed = c.waiter
	}
	for w := c.waiter; w != nil && w.claim != nil; w = w.node.Next() {
		w.claim.withdraw()
	}
	e.advance(c.line)
}
