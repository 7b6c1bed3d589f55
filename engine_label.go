package interlock

import (
	"context"
	"slices"
	"time"

	"github.com/interlock-go/interlock/driver"
)

// labelDelay is how long the store may show an earlier lease of the same claim.
// By then the turn is over, and nearly every claim has been released.
const labelDelay = 2 * turnLength

// relabelSoon makes the store show whichever lease ends up keeping c.
func (e *engine) relabelSoon(c *claim) {
	if c.relabel == nil && e.labels.send != nil {
		c.relabel = time.AfterFunc(labelDelay, func() { e.relabel(c) })
	}
}

func (e *engine) relabel(c *claim) {
	e.mu.Lock()
	defer e.unlock()
	if c.state != holding {
		return
	}
	l := c.leases.Front()
	e.workers.Go(func() {
		r := e.labels.do(driver.Label{Ref: c.ref, Token: l.token, Note: l.note})
		e.mu.Lock()
		defer e.unlock()
		if r.Err != nil && c.state == holding {
			c.relabel.Reset(slowPoll(e.ttl()))
		}
	})
}

func labelCall(labeler driver.Labeler) storeCall[driver.Label] {
	return func(ctx context.Context, labels []driver.Label) ([]driver.Result, error) {
		return slices.Repeat([]driver.Result{{Status: driver.Granted}}, len(labels)), labeler.Label(ctx, labels)
	}
}
