package conformance

import (
	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/internal/faultproxy"
)

var orderCases = []testCase{
	{name: "Order/WithinLocker", run: orderWithinLocker},
	{name: "Order/BetweenLockers", run: orderBetweenLockers, needs: needsFair},
	{name: "Order/ReaderBeforeLaterWriter", run: readerBeforeLaterWriter, needs: needsFair},
	{name: "Order/TurnIsBounded", run: turnIsBounded, needs: needsFair},
	{name: "Order/Strict", run: strictOrder, needs: needsStrict},
	{name: "Order/NobodyStarves", run: nobodyStarves, slow: true},
	{name: "Order/WriterHoldsBackReaders", run: func(c *check) { writerHoldsBackReaders(c, c.a, c.b, c.third) }},
	{name: "Order/WriterHoldsBackOwnReaders", run: func(c *check) { writerHoldsBackReaders(c, c.a, c.a, c.a) }},
	{name: "Order/ReleaseRacesWithWait", run: releaseRacesWithWait},
	{name: "Order/MissedWakeUp", run: missedWakeUp, needs: needsProxy},
}

func orderWithinLocker(c *check) {
	key := c.key()
	lease := c.lock(c.b, key)
	var waiters []*attempt
	for range 5 {
		at := c.ask(c.a, key)
		c.waiting(at)
		waiters = append(waiters, at)
	}
	c.unlock(lease)
	c.inOrder(waiters...)
}

// orderBetweenLockers runs both ways round, which no fixed preference passes.
func orderBetweenLockers(c *check) {
	for _, lockers := range [][2]interlock.Locker{{c.b, c.third}, {c.third, c.b}} {
		key := c.key()
		lease := c.lock(c.a, key)
		first, second := c.queue(lockers[0], key), c.queue(lockers[1], key)
		c.unlock(lease)
		c.inOrder(first, second, c.ask(c.a, key))
	}
}

func readerBeforeLaterWriter(c *check) {
	key := c.key()
	lease := c.lock(c.a, key)
	reader, writer := c.queue(c.b, key, interlock.Shared()), c.queue(c.third, key)
	c.unlock(lease)
	c.inOrder(reader, writer)
}

// turnIsBounded gives the holder's Locker later waiters enough to fill two TTLs.
func turnIsBounded(c *check) {
	key := c.key()
	lease := c.lock(c.a, key)
	waiter := c.queue(c.b, key)
	for range 16 {
		c.spawn(func() {
			if lease, err := c.call(c.ctx, c.a.Lock, key); err == nil {
				c.pause(c.ttl / 8)
				c.unlock(lease)
			}
		})
	}
	c.settle()
	c.unlock(lease)
	c.granted(c.promptly(), waiter)
}

func strictOrder(c *check) {
	if !c.guarantees.Fair {
		_, err := c.tryOpen(c.OpenStrict)
		c.is("opening a store that is not Fair with order=strict", err, interlock.ErrUnsupported)
		return
	}
	x, y, key := c.open(c.OpenStrict), c.open(c.OpenStrict), c.key()
	lease := c.lock(x, key)
	var waiters []*attempt
	for _, l := range []interlock.Locker{y, x, y, y, x, x, y} {
		waiters = append(waiters, c.queue(l, key))
	}
	c.unlock(lease)
	c.inOrder(waiters...)
}

// nobodyStarves has one Locker want the key without a break.
func nobodyStarves(c *check) {
	key, hold := c.key(), c.ttl/100
	lease := c.lock(c.a, key)
	for range 4 {
		c.spawn(func() {
			for {
				lease, err := c.call(c.ctx, c.a.Lock, key)
				c.ok("Lock", err)
				c.pause(hold)
				c.unlock(lease)
			}
		})
	}
	c.settle()
	c.unlock(lease)
	c.settle()
	c.pause(hold / 2) // between two holds, even a store that starves its waiters is free
	c.granted(2*c.ttl, c.ask(c.b, key))
}

func writerHoldsBackReaders(c *check, early, writing, late interlock.Locker) {
	key := c.key()
	lease := c.lock(early, key, interlock.Shared())
	writer := c.ask(writing, key)
	c.eventually(c.promptly(), "a waiting writer to hold back a new reader", func() bool {
		c.waiting(writer)
		reader, err := c.try(late, key, interlock.Shared())
		if err == nil {
			c.unlock(reader)
		}
		return isBusy(err)
	})
	reader := c.ask(late, key, interlock.Shared())
	c.waiting(reader)
	c.unlock(lease)
	c.inOrder(writer, reader)
}

// releaseRacesWithWait releases just as the waiter starts to listen.
func releaseRacesWithWait(c *check) {
	const steps = 16
	key := c.key()
	c.repeat(steps, c.ttl/2, func(i int) {
		lease := c.lock(c.a, key)
		waiter := c.ask(c.b, key)
		c.pause(fraction(c.cycle, i, steps))
		c.unlock(lease)
		c.unlock(c.granted(c.promptly(), waiter))
	})
}

func missedWakeUp(c *check) {
	l, net := c.openProxied()
	key := c.key()
	lease := c.lock(c.a, key)
	waiter := c.queue(l, key)
	net.Stall(faultproxy.Replies)
	c.unlock(lease)
	c.settle()
	net.Reset()
	net.Heal()
	c.reach(l)
	c.granted(c.ttl, waiter)
}
