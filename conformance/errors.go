package conformance

import (
	"context"
	"fmt"
	"strings"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/internal/faultproxy"
)

var errorCases = []testCase{
	{name: "Errors/Busy", run: busyError},
	{name: "Errors/Deadline", run: deadlineError},
	{name: "Errors/Cancelled", run: cancelledError},
	{name: "Errors/Deadlock", run: deadlockError},
	{name: "Errors/Denied", run: deniedError, needs: needsDenied},
	{name: "Errors/Unavailable", run: unavailableError, needs: needsOutage},
	{name: "Errors/ConnectionsRefused", run: refusedError, needs: needsProxy},
	{name: "Errors/OpenInOutage", run: openInOutage, needs: needsProxy},
	{name: "Errors/LockRidesOutOutage", run: lockRidesOutOutage, needs: needsOutage, slow: true},
}

// unavailable fails the case unless err says outage, and nothing else.
func (c *check) unavailable(what string, err error) {
	c.is(what+", on a store out of reach", err, interlock.ErrUnavailable)
	c.isNot(what+", on a store out of reach", err, interlock.ErrBusy, interlock.ErrDenied)
}

// timesOutBusy runs wait, a Lock that gives up on a held key, and returns its
// error. One that gives up before a starved store has answered cannot know that
// the key is held, so that is tried again.
func (c *check) timesOutBusy(what string, wait func() error) error {
	var err error
	c.poll(c.promptly(), func() bool {
		err = wait()
		return err == nil || isBusy(err)
	})
	c.is(what, err, interlock.ErrBusy)
	c.isNot(what, err, interlock.ErrUnavailable)
	return err
}

func busyError(c *check) {
	key := c.key()
	c.lock(c.a, key)
	for _, l := range []interlock.Locker{c.a, c.b} {
		c.busy(l, key)
		c.eventually(c.promptly(), "a TryLock that does not wait for the holder", func() bool {
			watch := c.stopwatch()
			_, err := c.try(l, key)
			c.isNot("TryLock of a held key", err, interlock.ErrLost, interlock.ErrDenied, interlock.ErrDeadlock, interlock.ErrClosed)
			return watch.left(0) > 0
		})
	}
}

func deadlineError(c *check) {
	const what = "Lock of a held key with a deadline"
	key, limit := c.key(), 4*c.moment()
	c.lock(c.a, key)
	for _, l := range []interlock.Locker{c.a, c.b} {
		_ = c.timesOutBusy(what, func() error {
			ctx, cancel := context.WithTimeout(c.ctx, limit)
			defer cancel()
			at := c.begin(ctx, l.Lock, key)
			c.is(what, c.outcome(limit, what, at), context.DeadlineExceeded)
			if deadline, _ := ctx.Deadline(); at.ended.Before(deadline) {
				c.failf("Lock gave up %v before its deadline", deadline.Sub(at.ended))
			}
			return at.err
		})
	}
}

func cancelledError(c *check) {
	const what = "a cancelled Lock of a held key"
	key := c.key()
	c.lock(c.a, key)
	c.isNot(what, c.timesOutBusy(what, func() error {
		at := c.queue(c.b, key)
		c.giveUp(at)
		return at.err
	}), context.DeadlineExceeded)
}

func deadlockError(c *check) {
	key := c.key()
	outer := c.lock(c.a, key)
	inner := c.granted(c.promptly(), c.begin(outer.Context(), c.a.Lock, c.key()))
	for _, ctx := range []context.Context{outer.Context(), inner.Context()} {
		for _, lock := range []lockFunc{c.a.Lock, c.a.TryLock} {
			const what = "asking for a key under its own lease's context"
			c.is(what, c.outcome(0, what, c.begin(ctx, lock, key)), interlock.ErrDeadlock)
		}
	}
	c.held(outer)
}

// deniedError takes the refusal from Open or, if that connects lazily, from Lock.
func deniedError(c *check) {
	const what = "using wrong credentials"
	watch := c.stopwatch()
	l, err := c.tryOpen(c.OpenDenied)
	if err == nil {
		err = c.outcome(c.ttl, what, c.begin(c.ctx, l.Lock, c.key()))
	}
	if c.Password != "" && strings.Contains(fmt.Sprintf("%v %+v", err, err), c.Password) {
		c.failf("the error from %s shows the password", what)
	}
	c.is(what, err, interlock.ErrDenied)
	c.isNot(what, err, interlock.ErrBusy, interlock.ErrUnavailable)
	if watch.left(2*c.ttl) < 0 {
		c.failf("%s was refused only after %v", what, round(watch.elapsed()))
	}
}

func unavailableError(c *check) {
	l, cut := c.openFragile()
	cut()
	reportsOutage(c, l)
}

func refusedError(c *check) {
	l, net := c.openProxied()
	net.Refuse()
	reportsOutage(c, l)
}

// openInOutage lets Open succeed, as it does when it connects lazily.
func openInOutage(c *check) {
	net := c.newNetwork()
	net.Stall(faultproxy.Both)
	watch := c.stopwatch()
	_, err := c.tryOpen(func(ctx context.Context) (interlock.Locker, error) {
		ctx, cancel := context.WithTimeout(ctx, c.ttl/4)
		defer cancel()
		return c.OpenVia(ctx, net.route)
	})
	if err != nil {
		c.unavailable("Open", err)
	}
	if watch.left(c.ttl/2) < 0 {
		c.failf("Open with a deadline of %v returned after %v", c.ttl/4, round(watch.elapsed()))
	}
}

func reportsOutage(c *check, l interlock.Locker) {
	ctx, cancel := context.WithTimeout(c.ctx, c.ttl/2)
	defer cancel()
	at := c.begin(ctx, l.Lock, c.key())

	_, err := c.try(l, c.key())
	c.unavailable("TryLock", err)
	c.isNot("TryLock in an outage, with no deadline", err, context.DeadlineExceeded, context.Canceled)

	c.unavailable("Lock", c.outcome(c.ttl/2, "Lock with a deadline", at))
	if !c.FailsFast {
		c.is("Lock in an outage", at.err, context.DeadlineExceeded)
	}
}

func lockRidesOutOutage(c *check) {
	l, cut := c.openFragile()
	heal := cut()
	at := c.ask(l, c.key())
	c.pause(c.ttl * 5 / 4)
	c.waiting(at)
	heal()
	c.reach(l)
	c.keep(c.granted(c.expiry(), at), c.ttl/4)
}
