package conformance

import (
	"context"
	"errors"

	"github.com/interlock-go/interlock"
)

var doCases = []testCase{
	{name: "Do/HoldsWhileFnRuns", run: doHoldsWhileFnRuns},
	{name: "Do/SkipsFnWithoutTheKey", run: doSkipsFnWithoutTheKey},
	{name: "Do/ReleasesAfterPanic", run: doReleasesAfterPanic},
	{name: "Do/HoldsAfterCancellation", run: doHoldsAfterCancellation},
	{name: "Do/ReportsMaxHold", run: doReportsMaxHold},
	{name: "Do/ReportsLoss", run: doReportsLoss, needs: needsLoss},
	{name: "Do/IgnoresFailedRelease", run: doIgnoresFailedRelease, needs: needsOutage},
}

var errWork = errors.New("the work failed")

// A job is a call to Do whose function runs until it is told to return.
type job struct {
	ctx    context.Context // the function's
	lease  interlock.Lease
	result chan<- error
	done   <-chan struct{}
	err    error
}

// startJob returns once the function is running.
func (c *check) startJob(ctx context.Context, l interlock.Locker, key string, opts ...interlock.LockOption) *job {
	started, result := make(chan struct{}), make(chan error, 1)
	j := &job{result: result}
	j.done = c.spawn(func() {
		j.err = interlock.Do(ctx, l, key, func(ctx context.Context, lease interlock.Lease) error {
			c.audit(key, lease, opts...)
			j.ctx, j.lease = ctx, lease
			close(started)
			select {
			case err := <-result:
				return err
			case <-c.ctx.Done():
				return nil
			}
		}, opts...)
		if !isClosed(started) {
			c.failf("Do on a free key returned %v without running its function", j.err)
		}
	})
	c.within(c.promptly(), "Do to run its function", started)
	return j
}

// endJob has the function return err, and returns what Do does.
func (c *check) endJob(j *job, err error) error {
	j.result <- err
	c.within(c.ttl/2, "Do to return after its function", j.done)
	return j.err
}

func doHoldsWhileFnRuns(c *check) {
	key := c.key()
	j := c.startJob(context.WithValue(c.ctx, contextKey{}, key), c.a, key)
	if j.ctx.Value(contextKey{}) != key {
		c.failf("the function's context lacks the values of the context given to Do")
	}
	c.keep(j.lease, c.moment())
	c.ok("the function's context", j.ctx.Err())
	c.ok("Do", c.endJob(j, nil))

	err := c.endJob(c.startJob(c.ctx, c.b, key), errWork)
	c.is("Do", err, errWork)
	c.isNot("Do", err, interlock.ErrLost)
	c.take(c.a, key)
}

func doSkipsFnWithoutTheKey(c *check) {
	key := c.key()
	c.lock(c.a, key)
	_ = c.timesOutBusy("Do on a held key", func() error {
		return c.returns(c.ttl/2, "Do with Wait(0)", func() error {
			return interlock.Do(c.ctx, c.b, key, func(context.Context, interlock.Lease) error { return nil }, interlock.Wait(0))
		})
	})
}

func doReleasesAfterPanic(c *check) {
	key := c.key()
	c.is("the panic from Do", c.returns(c.ttl, "Do", func() (panicked error) {
		defer func() { panicked, _ = recover().(error) }()
		return interlock.Do(c.ctx, c.a, key, func(context.Context, interlock.Lease) error { panic(errWork) })
	}), errWork)
	c.take(c.b, key)
}

func doHoldsAfterCancellation(c *check) {
	key := c.key()
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	j := c.startJob(ctx, c.a, key)
	cancel()
	c.within(0, "the function's context to end with the caller's", j.ctx.Done())
	c.keep(j.lease, c.ttl/4)
	c.ok("Do", c.endJob(j, nil))
	c.take(c.b, key)
}

func doReportsMaxHold(c *check) {
	j := c.startJob(c.ctx, c.a, c.key(), interlock.MaxHold(c.moment()))
	c.within(c.moment(), "the function's context to end with the lease", j.ctx.Done())
	c.is("the cause of the function's context", context.Cause(j.ctx), interlock.ErrLost)
	c.is("Do, after a loss", c.endJob(j, errWork), errWork, interlock.ErrLost)
}

func doReportsLoss(c *check) {
	key := c.key()
	j := c.startJob(c.ctx, c.a, key)
	c.lose(key)
	c.within(c.ttl/3, "the function's context to end with the lease", j.ctx.Done())
	c.is("Do, after a loss", c.endJob(j, nil), interlock.ErrLost)
}

func doIgnoresFailedRelease(c *check) {
	l, cut := c.openFragile()
	j := c.startJob(c.ctx, l, c.key())
	cut()
	c.ok("Do, when only its release failed", c.endJob(j, nil))
}
