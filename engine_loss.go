package interlock

import (
	"fmt"
	"time"
)

var (
	errExpired   = fmt.Errorf("%w: the store did not confirm a renewal in time", ErrLost)
	errRemoved   = fmt.Errorf("%w: the store no longer has it", ErrLost)
	errAbandoned = fmt.Errorf("%w: %w while the work was still running", ErrLost, ErrClosed)
)

// watch makes sure that the watchdog wakes by deadline. One timer serves every
// claim, and it depends on no I/O.
func (e *engine) watch(deadline, now time.Time) {
	if !e.wakeAt.IsZero() && !deadline.Before(e.wakeAt) {
		return
	}
	if e.wakeAt = deadline; e.watchdog == nil {
		e.watchdog = time.AfterFunc(deadline.Sub(now), e.expire)
	} else {
		e.watchdog.Reset(deadline.Sub(now))
	}
}

// expire loses the claims that are due. Taking those that are nearly due as well
// bounds the number of passes in an outage.
func (e *engine) expire() {
	e.mu.Lock()
	defer e.unlock()
	e.wakeAt = time.Time{}
	now := time.Now()
	soon := now.Add(e.ttl() / 200)
	for _, ln := range e.lines {
		for c := range ln.held.All() {
			if passed(c.deadline, soon) {
				e.loseAndAdvance(c, errExpired)
			} else {
				e.watch(c.deadline, now)
			}
		}
	}
}

// lose ends the leases of a holding claim. It is released once they are out of grace.
func (e *engine) lose(c *claim, cause error) {
	c.stopHolding(lost)
	for l := range c.leases.All() {
		l.lose(cause)
	}
}

func (e *engine) loseAndAdvance(c *claim, cause error) {
	e.lose(c, cause)
	e.endTurn(c)
}

func (c *claim) stopHolding(next claimState) {
	if c.state == holding {
		if c.relabel != nil {
			c.relabel.Stop()
		}
		c.line.held.Remove(&c.node)
	}
	c.state = next
}
