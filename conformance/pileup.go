package conformance

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
)

var pileUpCases = []testCase{
	{name: "NothingPilesUp/CloseEndsEverything", run: closeEndsEverything},
	{name: "NothingPilesUp/CloseWaitsForDo", run: closeWaitsForDo},
	{name: "NothingPilesUp/CloseGivesUpOnDo", run: closeGivesUpOnDo, slow: true},
	{name: "NothingPilesUp/CloseLeavesNoGoroutine", run: closeLeavesNoGoroutine},
	{name: "NothingPilesUp/CloseInOutage", run: closeInOutage, needs: needsOutage},
	{name: "NothingPilesUp/AbandonedWaits", run: abandonedWaits},
	{name: "NothingPilesUp/Connections", run: abandonedWaitsKeepNoConnections, needs: needsProxy},
	{name: "NothingPilesUp/IdleKeys", run: idleKeys, needs: needsExtended},
	{name: "NothingPilesUp/RequestRate", run: requestRate, needs: needsProxy, slow: true},
}

func (c *check) close(l interlock.Locker) error { return c.returns(c.ttl/2, "Close", l.Close) }

func closeEndsEverything(c *check) {
	l, own, other := c.open(c.Open), c.key(), c.key()
	lease, foreign := c.lock(l, own), c.lock(c.a, other)
	waiters := []*attempt{c.ask(l, own), c.begin(c.ctx, endless(l.Lock), other)}
	c.waiting(waiters[1])
	c.ok("Close", c.close(l))
	c.ends(0, lease, interlock.ErrClosed)
	for _, at := range append(waiters, c.begin(c.ctx, l.Lock, c.key()), c.begin(c.ctx, l.TryLock, c.key())) {
		const what = "a call on a closed Locker"
		c.is(what, c.outcome(0, what, at), interlock.ErrClosed)
	}
	c.freed(own)
	c.held(foreign)
	c.unlock(foreign)
	c.freed(other)
	// Neither may hang or panic.
	_, _ = c.release(lease), c.close(l)
}

func closeWaitsForDo(c *check) {
	l, key := c.open(c.Open), c.key()
	j := c.startJob(c.ctx, l, key)
	waiter := c.queue(c.b, key)
	start := time.Now()
	closed := c.spawn(func() { _ = c.close(l) }) // times out if this case is starved
	c.within(0, "Close to end the function's context", j.ctx.Done())
	if c.sleep(c.ttl/8, waiter.done) && waiter.ended.Sub(start) < c.ttl/5 {
		c.failf("Close released the key of a running Do after %v", round(waiter.ended.Sub(start)))
	}
	_ = c.endJob(j, nil) // the contract leaves open whether Close counts as a loss
	<-closed
	c.granted(c.expiry(), waiter)
}

func closeGivesUpOnDo(c *check) {
	l, key := c.open(c.Open), c.key()
	c.startJob(c.ctx, l, key)
	if err := c.close(l); err != nil {
		c.is("Close, with a Do that does not return", err, interlock.ErrUnavailable)
	}
	c.granted(c.expiry(), c.ask(c.b, key))
}

func closeLeavesNoGoroutine(c *check) {
	key := c.key()
	c.lock(c.a, key)
	var l interlock.Locker
	label := labelGoroutines(c.ctx, key, func() {
		l = c.open(c.Open)
		c.lock(l, c.key())
		c.giveUp(c.queue(l, key))
		c.queue(l, key)
		c.ok("Close", c.close(l))
	})
	c.settle()
	var stack string
	if !c.poll(c.promptly(), func() bool { stack = label.survivor(l); return stack == "" }) {
		c.failf("a goroutine outlived Close:\n%s", stack)
	}
}

func closeInOutage(c *check) {
	l, cut := c.openFragile()
	lease := c.lock(l, c.key())
	cut()
	waiter := c.ask(l, c.key())
	c.settle()
	c.unavailable("Close", c.close(l))
	c.is("a waiter, after Close", c.outcome(0, "a waiter, after Close,", waiter), interlock.ErrClosed)
	if err := context.Cause(lease.Context()); !errors.Is(err, interlock.ErrLost) {
		c.ends(0, lease, interlock.ErrClosed)
	}
}

// abandonWaits has l give up on a held key again and again, each time soon after
// its request has reached the store.
func (c *check) abandonWaits(l interlock.Locker, key string) {
	const what = "Lock of a held key with a deadline"
	limit := c.cycle + c.instant()
	c.repeat(100, c.ttl/2, func(int) {
		ctx, cancel := context.WithTimeout(c.ctx, limit)
		defer cancel()
		c.is(what, c.outcome(limit, what, c.begin(ctx, l.Lock, key)), context.DeadlineExceeded)
	})
}

// abandonedWaitsKeepNoConnections also counts those that only the server has kept
// open, as it does while a cancelled statement runs on.
func abandonedWaitsKeepNoConnections(c *check) {
	const spare = 20 // for each server: room for a pool to have grown
	l, net := c.openProxied()
	key := c.key()
	c.lock(c.a, key)
	most := net.Stats().Open + spare*len(net.roundTrips())
	c.abandonWaits(l, key)
	c.eventually(c.expiry(), "the connections of abandoned waits to close", func() bool { return net.Stats().Open <= most })
}

func abandonedWaits(c *check) {
	key := c.key()
	lease := c.lock(c.a, key)
	c.abandonWaits(c.b, key)
	if c.has(needsExtended) {
		c.eventually(c.promptly(), "abandoned waits to leave the store", func() bool { return len(c.list(key)) <= 1 })
	}
	c.unlock(lease)
	c.freed(key)
}

func idleKeys(c *check) {
	used := map[string]bool{}
	c.repeat(50, c.ttl/2, func(int) {
		key := c.key()
		used[key] = true
		c.unlock(c.lock(c.a, key))
	})
	c.eventually(c.promptly(), "unlocked keys to leave the store", func() bool {
		return !slices.ContainsFunc(c.list(""), func(e driver.Entry) bool { return used[e.Key] })
	})
}

// requestRate discounts what the client sends when idle, which is about no key.
func requestRate(c *check) {
	const limit = 50 // a second
	l, net := c.openProxied()
	rates := func() map[string]float64 {
		start, before := time.Now(), net.roundTrips()
		c.pause(c.ttl / 2)
		rates := map[string]float64{}
		for server, trips := range net.roundTrips() {
			rates[server] = float64(trips-before[server]) / time.Since(start).Seconds()
		}
		return rates
	}
	key := c.key()
	c.lock(c.a, key)
	idle := rates()
	for range 100 {
		c.ask(l, key)
	}
	c.pause(c.ttl)
	for server, rate := range rates() {
		if rate -= idle[server]; rate >= limit {
			c.failf("after a TTL of waiting, a server is asked %.0f times a second; it must be under %d", rate, limit)
		}
	}
}
