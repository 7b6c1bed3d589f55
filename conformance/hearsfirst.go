package conformance

import (
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/internal/faultproxy"
)

var hearsFirstCases = []testCase{
	{name: "HolderHearsFirst/OnUnlock", run: hearsOnUnlock},
	{name: "HolderHearsFirst/OnMaxHold", run: hearsOnMaxHold},
	{name: "HolderHearsFirst/BrokenFromOutside", run: brokenFromOutside, needs: needsLoss},
	{name: "HolderHearsFirst/Partition", run: hearsInPartition(faultproxy.Both), needs: needsProxy, slow: true},
	{name: "HolderHearsFirst/RequestsLost", run: hearsInPartition(faultproxy.Requests), needs: needsProxy, slow: true},
	{name: "HolderHearsFirst/RepliesLost", run: hearsInPartition(faultproxy.Replies), needs: needsProxy, slow: true},
	{name: "HolderHearsFirst/ConnectionsRefused", run: hearsWhenRefused, needs: needsProxy, slow: true},
	{name: "HolderHearsFirst/CleanUpWaits", run: cleanUpWaits, needs: needsOutage, slow: true},
	{name: "HolderHearsFirst/ShortOutage", run: shortOutage, needs: needsOutage, slow: true},
}

// A warning is the end of a lease's context. Read its times once done is closed.
type warning struct {
	lease    interlock.Lease
	done     <-chan struct{}
	lastLive time.Time     // never later than the end, however late the listener runs
	late     time.Duration // by how much starvation may have delayed the Locker's timer
}

// listen notes when lease's context ends. It leaves the lease itself alone, since
// asking that might be the only thing that ends the context.
func (c *check) listen(lease interlock.Lease) *warning {
	w, ctx := &warning{lease: lease}, lease.Context()
	w.done = c.spawn(func() {
		recent, current := c.stopwatch(), c.stopwatch()
		for now := time.Now(); ctx.Err() == nil; now = time.Now() {
			w.lastLive = now
			if current.elapsed() > c.ttl/4 {
				recent, current = current, c.stopwatch()
			}
			c.sleep(c.ttl/100, ctx.Done())
		}
		w.late = recent.lag()
	})
	return w
}

// heardFirst fails the case unless w came TTL/5 before next was granted.
func (c *check) heardFirst(w *warning, next *attempt) {
	c.within(0, "the last holder's context to end", w.done)
	c.ends(0, w.lease, interlock.ErrLost)
	if lead := next.ended.Sub(w.lastLive); lead < c.ttl/5-w.late {
		c.failf("the holder heard %v before the next was granted the key; it needs TTL/5, %v", round(lead), c.ttl/5)
	}
}

func hearsOnUnlock(c *check) {
	for _, rival := range []interlock.Locker{c.a, c.b} {
		key := c.key()
		lease := c.lock(c.a, key)
		waiter := c.queue(rival, key)
		unlocked := c.spawn(func() { c.unlock(lease) })
		c.granted(c.promptly(), waiter)
		if lease.Context().Err() == nil {
			c.failf("the key was granted again before the last holder's context had ended")
		}
		<-unlocked
	}
}

func hearsOnMaxHold(c *check) {
	key := c.key()
	warning := c.listen(c.lock(c.a, key, interlock.MaxHold(c.ttl/4)))
	waiter := c.ask(c.b, key)
	c.granted(c.ttl/4+c.expiry(), waiter)
	c.heardFirst(warning, waiter)
}

// brokenFromOutside is the one loss that cannot be foreseen.
func brokenFromOutside(c *check) {
	key := c.key()
	lease := c.lock(c.a, key)
	c.lose(key)
	c.ends(c.ttl/3, lease, interlock.ErrLost)
}

func hearsInPartition(d faultproxy.Direction) func(*check) {
	return func(c *check) {
		hearsWhenCutOff(c, func(n *network) { n.Stall(d) })
	}
}

func hearsWhenRefused(c *check) { hearsWhenCutOff(c, (*network).Refuse) }

func hearsWhenCutOff(c *check, cut func(*network)) {
	l, net := c.openProxied()
	key := c.key()
	lease := c.lock(l, key)
	warning, waiter := c.listen(lease), c.queue(c.b, key)
	cut(net)
	c.within(c.ttl, "the context of a cut-off holder to end", warning.done)
	// Requests that still get through may keep a session alive for ever.
	c.sleep(c.ttl, waiter.done)
	net.Heal()
	c.granted(c.expiry(), waiter)
	c.heardFirst(warning, waiter)
}

// cleanUpWaits heals the outage the moment the holder hears, so that its Locker
// could release the lost lease too soon.
func cleanUpWaits(c *check) {
	l, cut := c.openFragile()
	key := c.key()
	warning, waiter := c.listen(c.lock(l, key)), c.queue(c.b, key)
	heal := cut()
	c.within(c.ttl, "the context of a cut-off holder to end", warning.done)
	heal()
	c.granted(c.expiry(), waiter)
	c.heardFirst(warning, waiter)
	c.reach(l)
	c.is("Err of a lost lease, once the store is back", warning.lease.Err(), interlock.ErrLost)
}

func shortOutage(c *check) {
	l, cut := c.openFragile()
	lease := c.lock(l, c.key())
	for range 2 { // at different points between heartbeats
		c.pause(c.ttl / 8)
		watch := c.stopwatch()
		heal := cut()
		c.pause(c.ttl / 5)
		heal()
		outage := watch.elapsed()
		// To the store, a client that is starved around an outage is away for longer.
		if c.sleep(c.ttl*3/4, lease.Context().Done()) && outage+watch.lag() >= c.ttl/4 {
			return
		}
		c.held(lease)
	}
	c.busy(c.b, lease.Key())
}
