package conformance

import (
	"context"
	"errors"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/internal/faultproxy"
)

var unlockCases = []testCase{
	{name: "Unlock/EndsTheLease", run: unlockEndsTheLease},
	{name: "Unlock/FreesAtOnce", run: unlockFreesAtOnce},
	{name: "Unlock/IgnoresCancellation", run: unlockIgnoresCancellation},
	{name: "Unlock/Twice", run: unlockTwice},
	{name: "Unlock/LockContextBoundsOnlyTheWait", run: lockContextBoundsOnlyTheWait},
	{name: "Unlock/AfterMaxHold", run: unlockAfterMaxHold},
	{name: "Unlock/AfterLoss", run: unlockAfterLoss, needs: needsLoss},
	{name: "Unlock/AfterExpiry", run: unlockAfterExpiry, needs: needsOutage, slow: true},
	{name: "Unlock/InOutage", run: unlockInOutage, needs: needsOutage},
	{name: "Unlock/LostReply", run: lostReplyToUnlock, needs: needsProxy},
	{name: "Unlock/LateRequest", run: lateUnlock, needs: needsProxy, slow: true},
}

type contextKey struct{}

func unlockEndsTheLease(c *check) {
	key := c.key()
	lease := c.granted(c.promptly(), c.begin(context.WithValue(c.ctx, contextKey{}, key), c.a.Lock, key))
	c.held(lease)
	if lease.Context().Value(contextKey{}) != key {
		c.failf("the lease's context lacks the values of the context given to Lock")
	}
	if g := lease.Guarantees(); g.Backend == "" || g.TTL <= 0 {
		c.failf("the lease's Guarantees, %+v, lack a Backend or a TTL", g)
	}
	c.unlock(lease)
	if lease.Err() == nil || lease.Context().Err() == nil {
		c.failf("a lease or its context is still live after Unlock")
	}
	c.ends(0, lease, interlock.ErrReleased)
	c.isNot("Err after Unlock", lease.Err(), interlock.ErrLost)
}

func unlockFreesAtOnce(c *check) {
	key, lockers := c.key(), []interlock.Locker{c.a, c.b, c.b, c.third}
	c.repeat(16, c.ttl, func(i int) {
		var opts []interlock.LockOption
		if i%3 == 2 {
			opts = append(opts, interlock.Shared())
		}
		c.unlock(c.take(lockers[i%len(lockers)], key, opts...))
	})
}

func unlockIgnoresCancellation(c *check) {
	key := c.key()
	lease := c.lock(c.a, key)
	ctx, cancel := context.WithCancel(c.ctx)
	cancel()
	c.ok("Unlock with a cancelled context", c.returns(c.ttl/2, "Unlock", func() error { return lease.Unlock(ctx) }))

	lease = c.take(c.b, key)
	c.ok("Unlock with the lease's own context", c.returns(c.ttl/2, "Unlock", func() error { return lease.Unlock(lease.Context()) }))
	c.take(c.a, key)
}

func unlockTwice(c *check) {
	for _, next := range []interlock.Locker{c.a, c.b} {
		key := c.key()
		old := c.lock(c.a, key)
		c.unlock(old)
		lease := c.lock(next, key)
		c.ok("a repeated Unlock", c.release(old))
		c.keep(lease, c.moment())
	}
}

func lockContextBoundsOnlyTheWait(c *check) {
	for _, lock := range []lockFunc{c.a.Lock, c.a.TryLock} {
		ctx, cancel := context.WithTimeout(c.ctx, c.patience())
		lease := c.granted(c.promptly(), c.begin(ctx, lock, c.key()))
		cancel()
		if _, ok := lease.Context().Deadline(); ok {
			c.failf("the lease's context has a deadline from the context given to Lock")
		}
		c.keep(lease, c.moment())
	}
}

// unlocksLost wants a lost lease's Unlock to say so, and to spare the next holder.
func unlocksLost(c *check, lost, next interlock.Lease) {
	c.is("Unlock of a lost lease", c.release(lost), interlock.ErrLost)
	c.is("a repeated Unlock of a lost lease", c.release(lost), interlock.ErrLost)
	c.is("Err of a lost lease, after Unlock", lost.Err(), interlock.ErrLost)
	c.keep(next, c.ttl/4)
}

func unlockAfterMaxHold(c *check) {
	key := c.key()
	lost := c.lock(c.a, key, interlock.MaxHold(c.moment()))
	unlocksLost(c, lost, c.granted(c.expiry(), c.ask(c.a, key)))
}

// unlockAfterLoss may unlock before the holder has heard, so that only the store
// can tell.
func unlockAfterLoss(c *check) {
	key := c.key()
	lost := c.lock(c.a, key)
	c.lose(key)
	next := c.granted(c.expiry(), c.ask(c.b, key))
	c.is("Unlock of a lost lease", c.release(lost), interlock.ErrLost)
	c.is("a repeated Unlock of a lost lease", c.release(lost), interlock.ErrLost)
	c.keep(next, c.ttl/4)
}

func unlockAfterExpiry(c *check) {
	l, cut := c.openFragile()
	key := c.key()
	lost := c.lock(l, key)
	heal := cut()
	c.ends(c.ttl, lost, interlock.ErrLost)
	next := c.ask(c.b, key)
	c.sleep(c.ttl/2, next.done)
	heal()
	c.reach(l)
	unlocksLost(c, lost, c.granted(c.expiry(), next))
}

func unlockInOutage(c *check) {
	l, cut := c.openFragile()
	key := c.key()
	lease := c.lock(l, key)
	heal := cut()
	c.unavailable("Unlock", c.release(lease))
	c.ends(0, lease, interlock.ErrReleased)
	heal()
	c.reach(l)
	c.freed(key)
	c.is("an Unlock repeated after the outage", c.release(lease), interlock.ErrUnavailable)
}

// lostReplyToUnlock wants a repeated release not to be taken for a loss.
func lostReplyToUnlock(c *check) {
	l, net := c.openProxied()
	key := c.key()
	old := c.lock(l, key)
	trap := net.DropReply(faultproxy.Match{})
	first := c.release(old)
	trap.Release()
	if first != nil {
		c.unavailable("an Unlock whose reply was lost", first)
	}
	c.reach(l)
	lease := c.lock(l, key)
	if again := c.release(old); (again == nil) != (first == nil) || errors.Is(again, interlock.ErrLost) {
		c.failf("Unlock answered %v, and then %v", first, again)
	}
	c.keep(lease, c.ttl/4)
}

// lateUnlock delivers a release after the same Locker has the key again, where
// the client can get that far with a connection stuck.
func lateUnlock(c *check) {
	l, net := c.openProxied()
	key := c.key()
	old := c.lock(l, key)
	trap := net.HoldRequest(faultproxy.Match{})
	c.cleanup(trap.Release)
	unlocked := c.spawn(func() { _ = c.release(old) }) // times out, or is repeated on another connection
	next := c.ask(l, key)
	c.sleep(c.ttl/2, next.done)
	trap.Release()
	<-unlocked
	c.keep(c.granted(c.expiry(), next), c.ttl/2)
}
