package conformance

import (
	"context"
	"slices"

	"github.com/interlock-go/interlock"
)

// A history is what a case has been granted on one key.
type history struct {
	live           []grant
	highest        int64 // token of any lease
	highestWriters int64 // token of an exclusive lease
}

type grant struct {
	interlock.Lease
	shared bool
}

// audit checks a new lease for exclusion and token order against all that the
// case has had on key, and has it unlocked when the case ends.
func (c *check) audit(key string, lease interlock.Lease, opts ...interlock.LockOption) {
	if lease == nil {
		c.failf("a call returned neither a lease nor an error")
	}
	c.cleanup(func() { _ = lease.Unlock(context.Background()) })
	cfg, token := interlock.NewLockConfig(opts...), lease.Token()
	if cfg.Reentrant {
		return
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	h := c.histories[key]
	if h == nil {
		h = &history{}
		c.histories[key] = h
	}
	// Err latches. So if the new lease is still live after the old ones were seen
	// live, they overlapped; and if it is not, its place in the order is unknown.
	h.live = slices.DeleteFunc(h.live, func(g grant) bool { return g.Err() != nil })
	if lease.Err() != nil {
		return
	}
	for _, g := range h.live {
		if !g.shared || !cfg.Shared {
			c.failf("two holders: the leases with tokens %d and %d conflict, and both have Err() == nil", g.Token(), token)
		}
	}
	earlier := h.highest
	if cfg.Shared {
		earlier = h.highestWriters
	} else {
		h.highestWriters = token
	}
	if earlier > 0 && token <= earlier {
		c.failf("token %d is not above %d, that of an earlier lease that conflicts with it", token, earlier)
	}
	h.highest = max(h.highest, token)
	h.live = append(h.live, grant{lease, cfg.Shared})
}

// excuse lets the present holders of key overlap the next, as they may when the
// lock is broken from outside. Tokens must still rise.
func (c *check) excuse(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if h := c.histories[key]; h != nil {
		h.live = nil
	}
}
