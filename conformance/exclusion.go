package conformance

import (
	"errors"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/internal/faultproxy"
)

// The audit of every lease is what finds an overlap. These cases invite one.
var exclusionCases = []testCase{
	{name: "Exclusion/BetweenLockers", run: func(c *check) { excludes(c, c.a, c.b) }},
	{name: "Exclusion/BetweenGoroutines", run: func(c *check) { excludes(c, c.a, c.a) }},
	{name: "Exclusion/ContendedLocker", run: func(c *check) { contend(c, 32, 0, c.a) }},
	{name: "Exclusion/ContendedFleet", run: func(c *check) { contend(c, 9, 0, c.a, c.b, c.third) }},
	{name: "Exclusion/ReadersAndWriters", run: func(c *check) { contend(c, 4, 5, c.a, c.b, c.third) }},
	{name: "Exclusion/RaceForFreshKey", run: raceForFreshKey},
	{name: "Exclusion/WaiterEvicted", run: waiterEvicted, needs: needsExtended},
	{name: "Exclusion/WaiterExpired", run: waiterExpired, needs: needsProxy, slow: true},
	{name: "Exclusion/GrantArrivesExpired", run: grantArrivesExpired, needs: needsProxy, slow: true},
	{name: "Exclusion/ContendedThroughResets", run: contendThroughResets, needs: needsProxy, slow: true},
	{name: "Exclusion/StoreRestart", run: storeRestart, needs: needsRestart},
}

func excludes(c *check, holder, rival interlock.Locker) {
	key := c.key()
	lease := c.lock(holder, key)
	c.held(lease)
	c.busy(rival, key)
	waiter := c.queue(rival, key)
	c.unlock(lease)
	c.held(c.granted(c.promptly(), waiter))
	c.busy(holder, key)
}

// contend has writers and readers, dealt out among lockers, fight for one key.
func contend(c *check, writers, readers int, lockers ...interlock.Locker) {
	key := c.key()
	c.together(writers+readers, func(i int) {
		var opts []interlock.LockOption
		if i >= writers {
			opts = append(opts, interlock.Shared())
		}
		c.repeat(200/(writers+readers), c.ttl/4, func(int) {
			wait := 2*c.ttl + time.Duration(writers+readers)*c.cycle
			lease := c.granted(wait, c.ask(lockers[i%len(lockers)], key, opts...))
			c.pause(c.instant())
			c.unlock(lease)
		})
	})
	c.freed(key)
}

// raceForFreshKey is where a store that creates a key's state on first use slips.
// Nobody need win: a vote can be split.
func raceForFreshKey(c *check) {
	lockers := []interlock.Locker{c.a, c.b, c.third}
	c.repeat(10, c.ttl/2, func(int) {
		key := c.key()
		leases := make([]interlock.Lease, 2*len(lockers))
		c.together(len(leases), func(i int) {
			lease, err := c.try(lockers[i%len(lockers)], key)
			if err == nil {
				leases[i] = lease
			} else if !errors.Is(err, interlock.ErrUnavailable) {
				c.is("a TryLock that lost a race", err, interlock.ErrBusy)
			}
		})
		for _, lease := range leases {
			if lease != nil {
				c.unlock(lease)
			}
		}
	})
}

// waiterEvicted takes a waiter's entry away, where the store has one. The waiter
// must queue afresh, and not take its predecessor's release for a grant.
func waiterEvicted(c *check) {
	key := c.key()
	lease := c.lock(c.a, key)
	evicted := c.queue(c.b, key)
	c.evict(key, false)
	other := c.queue(c.third, key)
	c.unlock(lease)
	c.settle()
	c.serve(c.ttl, evicted, other)
}

// waiterExpired lets a cut-off waiter's turn come and go, and then lets it back.
func waiterExpired(c *check) {
	l, net := c.openProxied()
	key := c.key()
	lease := c.lock(c.a, key)
	absent, next := c.queue(l, key), c.queue(c.b, key)
	net.Stall(faultproxy.Both)
	c.unlock(lease)
	lease = c.granted(c.expiry(), next)
	net.Heal()
	c.reach(l)
	c.keep(lease, c.ttl/4)
	c.unlock(lease)
	c.granted(c.expiry(), absent)
}

func grantArrivesExpired(c *check) {
	l, net := c.openProxied()
	key := c.key()
	net.Stall(faultproxy.Replies)
	late := c.ask(l, key)
	c.settle()
	rival := c.ask(c.b, key)
	c.pause(c.ttl * 5 / 4)
	net.Heal()
	c.reach(l)
	c.serve(c.expiry(), late, rival)
}

func contendThroughResets(c *check) {
	l, net := c.openProxied()
	key := c.key()
	stopped := c.spawn(func() {
		for range 4 {
			c.pause(c.ttl / 5)
			net.Reset()
		}
	})
	c.together(4, func(i int) {
		for !isClosed(stopped) {
			lease := c.granted(c.patience(), c.ask([]interlock.Locker{l, c.b}[i%2], key))
			c.pause(c.ttl / 100)
			_ = c.release(lease) // any answer is possible, but the key must not stay taken
		}
	})
	c.reach(l)
	c.granted(c.expiry(), c.ask(c.third, key))
}

// storeRestart wants a holder to keep its lease, or hear before the waiter
// enters, and tokens to go on rising.
func storeRestart(c *check) {
	key, idle := c.key(), c.key()
	c.unlock(c.lock(c.a, idle))
	lease := c.lock(c.a, key)
	warning := c.listen(lease)
	waiter := c.queue(c.b, key)
	if c.has(needsProxy) { // a holder that dies with the store must not keep its key
		l, net := c.openProxied()
		c.lock(l, idle)
		net.Stall(faultproxy.Both)
	}
	c.ok("Harness.Restart", c.Restart(c.ctx))
	c.reach(c.b)
	c.reach(c.a)
	heir := c.spawn(func() { c.granted(c.expiry(), c.ask(c.b, idle)) })
	c.sleep(c.ttl, lease.Context().Done())
	kept := lease.Err() == nil
	if kept {
		c.waiting(waiter)
		c.unlock(lease)
	}
	c.granted(c.expiry(), waiter)
	if !kept {
		c.heardFirst(warning, waiter)
	}
	<-heir
}
