package interlock

import (
	"context"
	"fmt"
	"time"

	"github.com/interlock-go/interlock/driver"
)

var (
	errNoAnswer = fmt.Errorf("%w: it has not answered", ErrUnavailable)
	errBacklog  = fmt.Errorf("%w: too many failed calls await clean-up", ErrUnavailable)
	errUpgrade  = fmt.Errorf("%w, shared, and cannot make that exclusive", ErrDeadlock)
)

func (e *engine) Lock(ctx context.Context, key string, opts ...LockOption) (Lease, error) {
	return e.lock(ctx, key, NewLockConfig(opts...))
}

func (e *engine) TryLock(ctx context.Context, key string, opts ...LockOption) (Lease, error) {
	cfg := NewLockConfig(opts...)
	cfg.Try, cfg.Wait = true, 0
	return e.lock(ctx, key, cfg)
}

func (e *engine) lock(ctx context.Context, key string, cfg LockConfig) (Lease, error) {
	if err := checkKey(key); err != nil {
		return nil, err
	}
	w := &waiter{LockConfig: cfg, values: ctx}
	if cfg.Try || e.observed {
		w.arrived = time.Now()
	}
	if e.observed {
		e.emit(ctx, driver.Event{Kind: driver.EventRequested, Key: key, Shared: cfg.Shared})
	}
	if w.err = cfg.check(); w.err == nil {
		e.await(ctx, key, w)
	}
	if e.observed {
		e.emit(ctx, w.outcome(key))
	}
	if w.err != nil {
		return nil, &keyError{"lock", key, w.err}
	}
	return w.lease, nil
}

func (w *waiter) outcome(key string) driver.Event {
	event := driver.Event{Kind: driver.EventFailed, Key: key, Shared: w.Shared, Duration: time.Since(w.arrived), Err: w.err}
	if w.lease != nil {
		event.Kind, event.Token = driver.EventAcquired, w.lease.token
	}
	return event
}

// await returns once w has a lease or an error.
func (e *engine) await(ctx context.Context, key string, w *waiter) {
	// A lone caller that cannot be cancelled makes the first round trip itself,
	// which spares it two goroutine switches.
	inline := ctx.Done() == nil && w.Wait == 0 && e.connected.Load() && !e.crowded.Load()
	outer, ended := e.enclosingLease(ctx, key), ctx.Err()

	e.mu.Lock()
	c := e.arrive(key, w, outer, ended)
	if c != nil && inline {
		req := e.request(c, time.Now())
		e.workers.Add(1)
		e.unlock()
		c.receive(e, e.acquires.do(req))
		e.workers.Done()
		e.mu.Lock()
	} else {
		e.launch(c)
	}
	if w.node.Linked() {
		w.done = make(chan struct{})
	}
	e.unlock()
	if w.done != nil {
		e.block(ctx, w)
	}
}

// arrive answers w at once or puts it in line. It returns the claim, if any,
// that must now be taken to the store.
func (e *engine) arrive(key string, w *waiter, outer *lease, ended error) *claim {
	switch {
	case e.closed:
		w.err = ErrClosed
	case ended != nil:
		w.err = fmt.Errorf("%w (%w)", ended, errNoAnswer)
	case outer != nil && outer.check() == nil:
		w.lease, w.err = e.nest(outer, w)
	case w.Try && e.lines[key].taken(w.Shared):
		w.err = ErrBusy
	case e.waiters >= e.cfg.MaxWaiters:
		w.err = fmt.Errorf("%w: max_waiters is %d", ErrOverloaded, e.cfg.MaxWaiters)
	case e.janitor.swamped(w.Try):
		w.err = errBacklog
	default:
		return e.nextClaim(e.enqueue(key, w))
	}
	return nil
}

// nest answers a call made under a live lease on the same key.
func (e *engine) nest(outer *lease, w *waiter) (*lease, error) {
	switch {
	case !w.Reentrant:
		return nil, ErrDeadlock
	case outer.claim.shared && !w.Shared:
		return nil, errUpgrade
	}
	inner := e.newLease(outer.claim, w, outer.token, time.Now())
	inner.outer = outer
	return inner, nil
}

// block waits until w is answered, or takes it out of line when its time is up.
func (e *engine) block(ctx context.Context, w *waiter) {
	var timeout <-chan time.Time
	if w.Try {
		timeout = time.After(patience(e.ttl()) - time.Since(w.arrived))
	} else if w.Wait > 0 {
		timeout = time.After(w.Wait)
	}
	var ended error
	select {
	case <-w.done:
		return
	case <-ctx.Done():
		ended = ctx.Err()
	case <-timeout:
		if !w.Try {
			ended = context.DeadlineExceeded
		}
	}

	e.mu.Lock()
	defer e.unlock()
	if !w.node.Linked() {
		return // the answer won the race
	}
	err := w.line.obstacle(w)
	if ended != nil {
		err = fmt.Errorf("%w (%w)", ended, err)
	}
	e.dismiss(w, err)
	e.advance(w.line)
}
