package conformance

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/interlock-go/interlock"
)

// An attempt is a call to Lock or TryLock. Read its outcome once done is closed.
type attempt struct {
	unsent atomic.Bool // its goroutine has yet to run
	done   <-chan struct{}
	cancel context.CancelFunc
	lease  interlock.Lease
	err    error
	ended  time.Time
}

// A lockFunc is a Locker's Lock or TryLock.
type lockFunc func(context.Context, string, ...interlock.LockOption) (interlock.Lease, error)

// call runs lock on the calling goroutine, and audits what it grants.
func (c *check) call(ctx context.Context, lock lockFunc, key string, opts ...interlock.LockOption) (interlock.Lease, error) {
	lease, err := lock(ctx, key, opts...)
	if err == nil {
		c.audit(key, lease, opts...)
	}
	return lease, err
}

// begin starts lock in the background.
func (c *check) begin(ctx context.Context, lock lockFunc, key string, opts ...interlock.LockOption) *attempt {
	at := &attempt{}
	ctx, at.cancel = context.WithCancel(ctx)
	c.cleanup(at.cancel)
	at.unsent.Store(true)
	at.done = c.spawn(func() {
		at.unsent.Store(false)
		at.lease, at.err = c.call(ctx, lock, key, opts...)
		at.ended = time.Now()
	})
	return at
}

// ask starts a Lock in the background. Behind a circuit breaker it asks again
// after an outage, as the breaker's users have to.
func (c *check) ask(l interlock.Locker, key string, opts ...interlock.LockOption) *attempt {
	return c.begin(c.ctx, func(ctx context.Context, key string, opts ...interlock.LockOption) (interlock.Lease, error) {
		for {
			lease, err := l.Lock(ctx, key, opts...)
			if !c.FailsFast || !errors.Is(err, interlock.ErrUnavailable) || ctx.Err() != nil {
				return lease, err
			}
			c.pause(c.moment())
		}
	}, key, opts...)
}

// queue is ask for a key that is held, by a Locker with no other waiter for it.
// It returns once the store has had time to learn of the waiter.
func (c *check) queue(l interlock.Locker, key string, opts ...interlock.LockOption) *attempt {
	var at *attempt
	if c.guarantees.Fair && c.has(needsExtended) {
		before := len(c.list(key))
		at = c.ask(l, key, opts...)
		c.poll(c.promptly(), func() bool { return len(c.list(key)) > before || isClosed(at.done) })
	} else {
		at = c.ask(l, key, opts...)
		c.settle()
		c.settle()
	}
	c.waiting(at)
	return at
}

// waiting fails the case if at returns in the next moment, or has done.
func (c *check) waiting(at *attempt) {
	for at.unsent.Load() {
		c.pause(c.instant())
	}
	if c.settle(); isClosed(at.done) {
		c.failf("a Lock that had to wait returned, with the error %v", at.err)
	}
}

// outcome waits up to bound for at, and returns its error.
func (c *check) outcome(bound time.Duration, what string, at *attempt) error {
	c.within(bound, what+" to return", at.done)
	return at.err
}

// granted waits up to bound for at, which must succeed.
func (c *check) granted(bound time.Duration, at *attempt) interlock.Lease {
	c.within(bound, "a waiter to be granted the key", at.done)
	c.ok("Lock", at.err)
	return at.lease
}

// serve unlocks each attempt's lease as it is granted, with up to bound between
// grants, and returns their indexes in that order.
func (c *check) serve(bound time.Duration, attempts ...*attempt) []int {
	served := make(chan int, len(attempts))
	for i, at := range attempts {
		c.spawn(func() {
			<-at.done
			c.ok("Lock", at.err)
			served <- i
		})
	}
	var order []int
	for range attempts {
		var next int
		c.within(bound, "the next waiter to be granted the key", c.spawn(func() {
			select {
			case next = <-served:
			case <-c.ctx.Done():
			}
		}))
		order = append(order, next)
		c.unlock(attempts[next].lease)
	}
	return order
}

// inOrder is serve for attempts that must be granted in the order given.
func (c *check) inOrder(attempts ...*attempt) {
	if order := c.serve(c.promptly(), attempts...); !slices.IsSorted(order) {
		c.failf("waiters, numbered by arrival, were served in the order %v", order)
	}
}

// lock takes a key that is free, or about to be.
func (c *check) lock(l interlock.Locker, key string, opts ...interlock.LockOption) interlock.Lease {
	at := c.ask(l, key, opts...)
	c.ok("Lock", c.outcome(c.promptly(), "Lock of a key that nobody holds", at))
	return at.lease
}

// endless gives lock a context that cannot end, for which a Locker may well have
// a path of its own.
func endless(lock lockFunc) lockFunc {
	return func(ctx context.Context, key string, opts ...interlock.LockOption) (interlock.Lease, error) {
		return lock(context.WithoutCancel(ctx), key, opts...)
	}
}

// try is one TryLock, which has to bound itself.
func (c *check) try(l interlock.Locker, key string, opts ...interlock.LockOption) (interlock.Lease, error) {
	at := c.begin(c.ctx, endless(l.TryLock), key, opts...)
	err := c.outcome(c.ttl/2, "TryLock", at)
	return at.lease, err
}

// take is a TryLock that must succeed. A starved store can time out, though, and
// then the key is only owed once that attempt has been cleaned up.
func (c *check) take(l interlock.Locker, key string, opts ...interlock.LockOption) interlock.Lease {
	lease, err := c.try(l, key, opts...)
	if errors.Is(err, interlock.ErrUnavailable) {
		c.poll(c.promptly(), func() bool {
			lease, err = c.try(l, key, opts...)
			return err == nil
		})
	}
	c.ok("TryLock of a key that nobody holds", err)
	return lease
}

// busy fails the case unless TryLock finds key taken.
func (c *check) busy(l interlock.Locker, key string, opts ...interlock.LockOption) {
	var err error
	c.poll(c.promptly(), func() bool {
		_, err = c.try(l, key, opts...)
		return !errors.Is(err, interlock.ErrUnavailable)
	})
	c.is("TryLock of a held key", err, interlock.ErrBusy)
	c.isNot("TryLock of a held key", err, interlock.ErrUnavailable, context.DeadlineExceeded, context.Canceled)
}

// freed fails the case unless key is free without waiting for expiry.
func (c *check) freed(key string) { c.unlock(c.lock(c.third, key)) }

// release is Unlock, whatever it answers.
func (c *check) release(lease interlock.Lease) error {
	return c.returns(c.ttl/2, "Unlock", func() error { return lease.Unlock(c.ctx) })
}

// unlock is an Unlock that must succeed.
func (c *check) unlock(lease interlock.Lease) { c.ok("Unlock", c.release(lease)) }

// held fails the case if lease has ended.
func (c *check) held(lease interlock.Lease) {
	c.ok("a lease ended while it should be held", cmp.Or(lease.Err(), context.Cause(lease.Context())))
}

// keep holds lease for d, and checks throughout that others are refused.
func (c *check) keep(lease interlock.Lease, d time.Duration) {
	for start := time.Now(); time.Since(start) < d; {
		c.sleep(min(d, c.ttl/4), lease.Context().Done())
		c.held(lease)
		c.busy(c.third, lease.Key())
	}
}

// ends waits up to bound for lease's context, whose cause must match cause.
func (c *check) ends(bound time.Duration, lease interlock.Lease, cause error) {
	c.within(bound, "the lease's context to end", lease.Context().Done())
	c.is("the cause of the lease's context", context.Cause(lease.Context()), cause)
	c.is("Err of a lease that has ended", lease.Err(), cause)
}
