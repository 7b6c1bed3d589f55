package conformance

import (
	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/internal/faultproxy"
)

var renewalCases = []testCase{
	{name: "Renewal/HolderAndWaiterOutlastTTL", run: outlastTTL, slow: true},
	{name: "Renewal/SharedLeases", run: sharedOutlastTTL, slow: true},
	{name: "Renewal/AfterLoss", run: renewsAfterLoss, needs: needsLoss, slow: true},
	{name: "Renewal/AfterReset", run: renewsAfterReset, needs: needsProxy, slow: true},
	{name: "Renewal/DeadHolder", run: deadHolder, needs: needsProxy, slow: true},
	{name: "Renewal/DeadReader", run: deadReader, needs: needsProxy, slow: true},
	{name: "Renewal/DeadWaitersExpireTogether", run: deadWaiters, needs: needsProxy, slow: true},
}

// outlastTTL also wants the lease that ends a long wait to be a whole one.
func outlastTTL(c *check) {
	key := c.key()
	lease := c.lock(c.a, key)
	waiter := c.queue(c.b, key)
	c.keep(lease, 3*c.ttl)
	c.waiting(waiter)
	c.unlock(lease)
	lease = c.granted(c.promptly(), waiter)
	c.keep(lease, c.ttl/2)
	c.unlock(lease)
}

// sharedOutlastTTL has one reader leave early, which must not end the renewals
// of another in the same Locker.
func sharedOutlastTTL(c *check) {
	key := c.key()
	first, second := c.lock(c.a, key, interlock.Shared()), c.lock(c.a, key, interlock.Shared())
	c.unlock(first)
	c.keep(second, c.ttl*3/2)
	c.unlock(second)
}

func renewsAfterLoss(c *check) {
	key := c.key()
	lease := c.lock(c.a, key)
	c.lose(key)
	c.ends(c.ttl, lease, interlock.ErrLost)
	c.keep(c.granted(c.expiry(), c.ask(c.a, key)), c.ttl*5/4)
}

func renewsAfterReset(c *check) {
	l, net := c.openProxied()
	key := c.key()
	lease := c.lock(l, key)
	trap := net.DropReply(faultproxy.Match{})
	c.sleep(c.ttl/2, trap.Sprung())
	trap.Release()
	net.Reset()
	// To a client that is slow to reconnect, a reset is a long outage.
	if c.reach(l) >= c.ttl/8 && c.sleep(c.ttl*3/4, lease.Context().Done()) {
		lease = c.granted(c.expiry(), c.ask(l, key))
	}
	c.keep(lease, c.ttl*5/4)
}

// deadHolder leaves the server's sockets open, as a host that loses power does.
func deadHolder(c *check) {
	l, net := c.openProxied()
	key := c.key()
	c.lock(l, key)
	net.Stall(faultproxy.Both)
	c.granted(c.expiry(), c.ask(c.b, key))
}

// deadReader wants a live reader's renewals not to keep a dead one's entry.
func deadReader(c *check) {
	l, net := c.openProxied()
	key := c.key()
	c.lock(l, key, interlock.Shared())
	live := c.lock(c.a, key, interlock.Shared())
	net.Stall(faultproxy.Both)
	writer := c.ask(c.b, key)
	c.pause(c.expiry())
	c.held(live)
	c.unlock(live)
	c.granted(c.promptly(), writer)
}

func deadWaiters(c *check) {
	net, key := c.newNetwork(), c.key()
	lease := c.lock(c.a, key)
	for range 3 {
		c.queue(c.openOn(net), key)
	}
	waiter := c.queue(c.b, key)
	net.Stall(faultproxy.Both)
	c.unlock(lease)
	c.granted(c.expiry(), waiter)
}
