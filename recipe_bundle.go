package interlock

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// A chain is the context for taking one lease of a bundle. Once linked, that
// lease's context leads on to the one before it, as if they had been taken one
// under the other. That is how ErrDeadlock and Reentrant see them all.
type chain struct {
	context.Context
	before atomic.Pointer[context.Context]
}

func (c *chain) Value(key any) any {
	if before := c.before.Load(); before != nil && key == (leaseKey{}) {
		return (*before).Value(key)
	}
	return c.Context.Value(key)
}

// A part is a lease that can join a bundle.
type part struct {
	Lease
	chain *chain
}

func lockPart(ctx context.Context, l Locker, key string, cfg LockConfig) (part, error) {
	c := &chain{Context: ctx}
	lease, err := l.Lock(c, key, withConfig(cfg))
	return part{lease, c}, err
}

func leasesOf(parts []part) []Lease {
	leases := make([]Lease, len(parts))
	for i, p := range parts {
		leases[i] = p.Lease
	}
	return leases
}

// A bundle is several leases that end as one.
type bundle struct {
	leases []Lease
	ctx    context.Context
	cancel context.CancelCauseFunc
	unlock func() error
}

func newBundle(parts []part) *bundle {
	b := &bundle{leases: leasesOf(parts)}
	last := parts[0].Context()
	for _, p := range parts[1:] {
		before := last
		p.chain.before.Store(&before)
		last = p.Context()
	}
	b.ctx, b.cancel = context.WithCancelCause(last)
	b.unlock = sync.OnceValue(b.release)

	// The rest follow a lost lease once their holder has had its time to stop.
	cleanUp := sync.OnceFunc(func() {
		time.AfterFunc(grace(parts[0].Guarantees().TTL), func() { _ = b.unlock() })
	})
	for _, lease := range b.leases {
		ctx := lease.Context()
		context.AfterFunc(ctx, func() {
			b.cancel(context.Cause(ctx))
			if errors.Is(context.Cause(ctx), ErrLost) {
				cleanUp()
			}
		})
	}
	return b
}

// Context has the values of the context that the leases were asked for with. It
// ends as soon as any of them does, with the same cause.
func (b *bundle) Context() context.Context {
	_ = b.Err() // ends the context if it is overdue
	return b.ctx
}

// Err is nil while every lease is held, and from then on the cause of the first to end.
func (b *bundle) Err() error {
	for _, lease := range b.leases {
		if err := lease.Err(); err != nil {
			b.cancel(err)
			break
		}
	}
	return context.Cause(b.ctx)
}

// Unlock frees every key, as [Lease.Unlock] does one.
func (b *bundle) Unlock(context.Context) error { return b.unlock() }

func (b *bundle) release() error {
	if b.Err() == nil {
		b.cancel(ErrReleased)
	}
	return unlockAll(b.leases...)
}
