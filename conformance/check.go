package conformance

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"time"
)

// A check is one case while it runs. Its methods that fail the case, or find it
// over, end the calling goroutine, which must have come from spawn.
type check struct {
	*suite
	ctx     context.Context // ends with the case; its cause is the first failure
	cancel  context.CancelCauseFunc
	running sync.WaitGroup

	mu        sync.Mutex
	cleanups  []func()
	histories map[string]*history
}

func (s *suite) newCheck(ctx context.Context) *check {
	c := &check{suite: s, histories: map[string]*history{}}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	return c
}

// do runs body and returns its failure, if any.
func (c *check) do(body func(*check)) error {
	limit := 4 * c.patience()
	select {
	case <-c.spawn(func() { body(c) }):
	case <-c.ctx.Done():
	case <-time.After(limit):
		c.cancel(fmt.Errorf("the case was still running after %v", limit))
	}
	return context.Cause(c.ctx)
}

// spawn runs f on a goroutine of the case, and closes the channel when it ends.
func (c *check) spawn(f func()) <-chan struct{} {
	done := make(chan struct{})
	c.running.Go(func() {
		defer close(done)
		defer func() {
			if p := recover(); p != nil {
				c.cancel(fmt.Errorf("panic: %v\n%s", p, debug.Stack()))
			}
		}()
		f()
	})
	return done
}

// together runs f(0) to f(n-1) concurrently and waits for them.
func (c *check) together(n int, f func(i int)) {
	var all []<-chan struct{}
	for i := range n {
		all = append(all, c.spawn(func() { f(i) }))
	}
	for _, done := range all {
		<-done
	}
	c.stopIfOver()
}

// cleanup has finish call f, before those that were added earlier.
func (c *check) cleanup(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cleanups = append(c.cleanups, f)
}

// finish ends the case and undoes what it did. It abandons calls that a faulty
// Locker never returns from.
func (c *check) finish() {
	c.cancel(nil)
	stopped := background(c.running.Wait)
	waitAtMost(c.ttl/2, stopped)
	waitAtMost(c.patience(), background(func() {
		c.runCleanups()
		<-stopped
		c.runCleanups() // for calls that only the first round set free
	}))
}

func (c *check) runCleanups() {
	c.mu.Lock()
	cleanups := c.cleanups
	c.cleanups = nil
	c.mu.Unlock()
	for _, f := range slices.Backward(cleanups) {
		<-background(f)
	}
}

// background runs f after the verdict, when a Locker's panic can change nothing.
func background(f func()) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer func() { _ = recover() }()
		f()
	}()
	return done
}

func waitAtMost(d time.Duration, done <-chan struct{}) {
	select {
	case <-done:
	case <-time.After(d):
	}
}

// failf fails the case. Only the first failure is reported.
func (c *check) failf(format string, args ...any) {
	c.cancel(fmt.Errorf(format, args...))
	runtime.Goexit()
}

func (c *check) stopIfOver() {
	if c.ctx.Err() != nil {
		runtime.Goexit()
	}
}

// ok fails the case if err is not nil.
func (c *check) ok(what string, err error) {
	if err != nil {
		c.failf("%s: %w", what, err)
	}
}

// is fails the case unless err matches every target.
func (c *check) is(what string, err error, targets ...error) {
	for _, target := range targets {
		if !errors.Is(err, target) {
			c.failf("%s: got %v, want an error that matches %q", what, err, target)
		}
	}
}

// isNot fails the case if err matches any target.
func (c *check) isNot(what string, err error, targets ...error) {
	for _, target := range targets {
		if errors.Is(err, target) {
			c.failf("%s: got %v, which must not match %q", what, err, target)
		}
	}
}

// key returns a key that nobody has used, and that no other key starts with.
func (s *suite) key() string { return fmt.Sprintf("%s-%d-key", s.keyPrefix, s.keysMade.Add(1)) }
