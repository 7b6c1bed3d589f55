package conformance

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/faultproxy"
)

// An openFunc is Harness.Open or one of its kin.
type openFunc func(context.Context) (interlock.Locker, error)

// tryOpen returns a client that is closed when the case ends.
func (c *check) tryOpen(open openFunc) (interlock.Locker, error) {
	var l interlock.Locker
	err := c.returns(c.patience(), "Open", func() (err error) {
		if l, err = open(c.ctx); err == nil {
			c.cleanup(func() { _ = l.Close() })
		}
		return err
	})
	return l, err
}

// open returns a client of the case's own, ready to grant.
func (c *check) open(open openFunc) interlock.Locker {
	l, err := c.tryOpen(open)
	c.ok("Open", err)
	c.reach(l)
	return l
}

// reach waits until l grants and releases a fresh key, and returns how long that
// took. Bounds that run from the store's recovery start here, since a client may
// be slow to reconnect.
func (c *check) reach(l interlock.Locker) time.Duration {
	for start := time.Now(); ; c.pause(c.moment()) {
		at := c.ask(l, c.key())
		c.ok("Lock of a fresh key", c.outcome(c.patience(), "Lock of a fresh key", at))
		err := c.release(at.lease)
		if !errors.Is(err, interlock.ErrUnavailable) && !errors.Is(err, interlock.ErrLost) || time.Since(start) > c.patience() {
			c.ok("Unlock of a fresh key", err)
			return time.Since(start)
		}
	}
}

// A network is the proxies between some clients and the store.
type network struct {
	*faultproxy.Set
	mu      sync.Mutex
	servers map[string]bool
}

func (c *check) newNetwork() *network {
	n := &network{Set: faultproxy.NewSet(), servers: map[string]bool{}}
	c.cleanup(n.Close)
	context.AfterFunc(c.ctx, n.Heal) // so that cleaning up is quick
	return n
}

func (n *network) route(addr string) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	proxied := n.Route(addr)
	n.servers[proxied] = true
	return proxied
}

// roundTrips returns the count so far for each server.
func (n *network) roundTrips() map[string]int {
	n.mu.Lock()
	defer n.mu.Unlock()
	trips := map[string]int{}
	for addr := range n.servers {
		if p, err := n.Proxy(addr); err == nil {
			trips[addr] = p.Stats().RoundTrips
		}
	}
	return trips
}

// openOn returns a client that reaches the store through n.
func (c *check) openOn(n *network) interlock.Locker {
	l := c.open(func(ctx context.Context) (interlock.Locker, error) { return c.OpenVia(ctx, n.route) })
	if n.Stats().Accepted == 0 {
		c.failf("the Locker from Harness.OpenVia made no connection to an address that route returned")
	}
	return l
}

// openProxied returns a client on a network of its own.
func (c *check) openProxied() (interlock.Locker, *network) {
	n := c.newNetwork()
	return c.openOn(n), n
}

// openFragile returns a client, and a way to cut it off from the store until
// heal is called. Other clients may be cut off with it.
func (c *check) openFragile() (l interlock.Locker, cut func() (heal func())) {
	if c.OpenVia == nil {
		return c.open(c.Open), func() func() {
			heal := sync.OnceFunc(c.Outage())
			c.cleanup(heal)
			return heal
		}
	}
	l, n := c.openProxied()
	return l, func() func() {
		n.Stall(faultproxy.Both)
		return n.Heal
	}
}

// extended is l in a case that needs interlock.Extended.
func (c *check) extended(l interlock.Locker) interlock.Extended {
	x, ok := l.(interlock.Extended)
	if !ok {
		c.failf("only some of the Lockers from Open are interlock.Extended")
	}
	return x
}

func (c *check) list(key string) []driver.Entry {
	entries, err := c.extended(c.third).List(c.ctx, key)
	c.ok("List", err)
	return entries
}

// evict removes the holders of key, or its waiters, from outside.
func (c *check) evict(key string, held bool) {
	for _, e := range c.list(key) {
		if e.Held == held {
			_, err := c.extended(c.third).Evict(c.ctx, e.Ref)
			c.ok("Evict", err)
		}
	}
}

// lose makes the store forget the holder of key, which has no waiters.
func (c *check) lose(key string) {
	c.excuse(key)
	if c.Lose == nil {
		c.evict(key, true)
		return
	}
	c.ok("Harness.Lose", c.Lose(c.ctx, key))
}
