package conformance

import (
	"context"
	"errors"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/internal/faultproxy"
)

var failedCallCases = []testCase{
	{name: "FailedCall/WaiterGivesUp", run: func(c *check) { waiterGivesUp(c, c.third) }},
	{name: "FailedCall/FirstOfOwnWaitersGivesUp", run: func(c *check) { waiterGivesUp(c, c.b) }},
	{name: "FailedCall/WriterGivesUp", run: writerGivesUp},
	{name: "FailedCall/BusyTryLock", run: busyTryLockLeavesNothing},
	{name: "FailedCall/CancelledAroundAcquire", run: cancelledAroundAcquire},
	{name: "FailedCall/CancelledAroundHandOver", run: cancelledAroundHandOver},
	{name: "FailedCall/NeverOutlivesContext", run: neverOutlivesContext, needs: needsOutage, slow: true},
	{name: "FailedCall/WaiterGivesUpInOutage", run: waiterGivesUpInOutage, needs: needsOutage},
	{name: "FailedCall/LostReplyToTryLock", run: lostReplyToTryLock, needs: needsProxy, slow: true},
	{name: "FailedCall/LostRepliesToLock", run: lostRepliesToLock, needs: needsProxy, slow: true},
	{name: "FailedCall/RepeatedAcquire", run: repeatedAcquire, needs: needsProxy},
	{name: "FailedCall/LateAcquire", run: lateAcquire, needs: needsProxy, slow: true},
}

// giveUp cancels a waiter, which must return at once.
func (c *check) giveUp(at *attempt) {
	at.cancel()
	c.is("a cancelled Lock", c.outcome(0, "a cancelled Lock", at), context.Canceled)
}

// discard waits up to bound for at, and unlocks what it may have been granted.
func (c *check) discard(bound time.Duration, what string, at *attempt) {
	if c.outcome(bound, what, at) == nil {
		_ = c.release(at.lease) // the network may be faulty; the caller checks that the key is freed
	}
}

// waiterGivesUp wants the next waiter to enter when the holder leaves: not when
// the one before it does, and not when that one's entry expires.
func waiterGivesUp(c *check, behind interlock.Locker) {
	key := c.key()
	lease := c.lock(c.a, key)
	quitter := c.queue(c.b, key)
	next := c.ask(behind, key)
	c.waiting(next)
	c.giveUp(quitter)
	c.waiting(next)
	c.unlock(lease)
	c.granted(c.promptly(), next)
}

func writerGivesUp(c *check) {
	key := c.key()
	c.lock(c.a, key, interlock.Shared())
	writer := c.queue(c.b, key)
	reader := c.ask(c.third, key, interlock.Shared())
	c.settle()
	c.giveUp(writer)
	c.granted(c.promptly(), reader)
}

func busyTryLockLeavesNothing(c *check) {
	key := c.key()
	lease := c.lock(c.a, key)
	c.busy(c.b, key)
	c.busy(c.b, key, interlock.Shared())
	c.unlock(lease)
	c.settle()
	c.freed(key)
}

// cancelledAroundAcquire ends the context before, during and after the request.
func cancelledAroundAcquire(c *check) {
	const steps = 24
	key := c.key()
	c.repeat(steps, c.ttl/2, func(i int) {
		limit := fraction(c.cycle, i, steps)
		ctx, cancel := context.WithTimeout(c.ctx, limit)
		defer cancel()
		c.discard(limit, "a call with a deadline", c.begin(ctx, []lockFunc{c.a.Lock, c.a.TryLock}[i%2], key))
	})
	c.freed(key)
}

func cancelledAroundHandOver(c *check) {
	const steps = 8
	key := c.key()
	c.repeat(steps, c.ttl/2, func(i int) {
		lease := c.lock(c.a, key)
		waiter := c.ask([]interlock.Locker{c.a, c.b}[i%2], key)
		c.settle()
		unlocked := c.spawn(func() { c.unlock(lease) })
		c.pause(fraction(c.cycle, i, steps))
		waiter.cancel()
		c.discard(0, "a cancelled Lock", waiter)
		<-unlocked
	})
	c.freed(key)
}

func neverOutlivesContext(c *check) {
	l, cut := c.openFragile()
	keys := []string{c.key(), c.key(), c.key(), c.key(), c.key()}
	heal := cut()
	for i, lock := range []lockFunc{l.Lock, l.TryLock} {
		ctx, cancel := context.WithTimeout(c.ctx, c.moment())
		c.unavailable("a call with a deadline", c.outcome(c.moment(), "a call with a deadline", c.begin(ctx, lock, keys[i])))
		cancel()

		at := c.begin(c.ctx, lock, keys[2+i])
		c.settle()
		at.cancel()
		c.unavailable("a cancelled call", c.outcome(0, "a cancelled call", at))
	}
	_, err := c.try(l, keys[4])
	c.unavailable("TryLock", err)
	heal()
	c.reach(l)
	c.together(len(keys), func(i int) { c.freed(keys[i]) })
}

func waiterGivesUpInOutage(c *check) {
	l, cut := c.openFragile()
	key := c.key()
	lease := c.lock(c.a, key)
	waiter := c.queue(l, key)
	heal := cut()
	c.giveUp(waiter)
	c.settle()
	heal()
	c.reach(l)
	c.unlock(lease)
	c.freed(key)
}

// lostReplyToTryLock loses the reply to each request of an acquire in turn. A
// client that repeats the request must not take its own entry for another's.
func lostReplyToTryLock(c *check) {
	l, net := c.openProxied()
	for skip, sprung := 0, true; sprung && skip < 4; skip++ {
		key := c.key()
		trap := net.DropReply(faultproxy.Match{Skip: skip})
		at := c.begin(c.ctx, l.TryLock, key)
		if err := c.outcome(c.ttl/2, "TryLock", at); err != nil {
			c.unavailable("TryLock of a free key, whose reply was lost", err)
		}
		trap.Release()
		sprung = isClosed(trap.Sprung())
		c.discard(0, "TryLock", at)
		c.reach(l)
		c.freed(key)
	}
}

// lostRepliesToLock loses a second reply while the client recovers from the first.
func lostRepliesToLock(c *check) {
	l, net := c.openProxied()
	key := c.key()
	first := net.DropReply(faultproxy.Match{})
	at := c.ask(l, key)
	c.within(c.ttl, "Lock to send a request", first.Sprung())
	second := net.DropReply(faultproxy.Match{Contains: key})
	lease := c.granted(c.patience(), at)
	second.Release()
	c.busy(c.b, key)
	_ = c.release(lease) // the client may still be reconnecting
	c.reach(l)
	c.freed(key)
}

// repeatedAcquire delays a grant until the client has asked again. One Unlock
// must undo both.
func repeatedAcquire(c *check) {
	l, net := c.openProxied()
	key := c.key()
	net.Stall(faultproxy.Replies)
	at := c.ask(l, key)
	c.pause(c.ttl / 3)
	net.Heal()
	c.reach(l)
	c.unlock(c.granted(c.promptly(), at))
	c.freed(key)
}

// lateAcquire delivers a request after its call has ended and been cleaned up.
func lateAcquire(c *check) {
	l, net := c.openProxied()
	key := c.key()
	trap := net.HoldRequest(faultproxy.Match{})
	c.cleanup(trap.Release)
	ctx, cancel := context.WithTimeout(c.ctx, c.ttl/8)
	defer cancel()
	c.discard(c.ttl/8, "Lock with a deadline", c.begin(ctx, l.Lock, key))
	c.pause(c.ttl / 3)
	trap.Release()
	c.reach(l)
	c.settle()
	c.freed(key)
}

func isBusy(err error) bool { return errors.Is(err, interlock.ErrBusy) }
