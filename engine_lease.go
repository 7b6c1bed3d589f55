package interlock

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/list"
)

var errHeldTooLong = fmt.Errorf("%w: it was held for longer than MaxHold", ErrLost)

// A lease is one caller's use of a claim. It can end, by loss or Close, some
// time before it leaves the claim.
type lease struct {
	engine  *engine
	claim   *claim
	outer   *lease // the one that it nests in
	values  context.Context
	token   int64
	note    string
	scoped  bool
	began   time.Time
	maxHold time.Duration

	// Guarded by the engine's mutex.
	node   list.Node[lease] // linked until it leaves the claim
	cause  error            // why it ended
	loss   error            // set by a loss, even one after Close ended it
	timer  *time.Timer      // for MaxHold, and after a loss for the grace
	ctx    context.Context  // made on demand
	cancel context.CancelCauseFunc

	unlockOnce sync.Once
	unlockErr  error
}

// leaseKey finds the innermost lease that a context comes from.
type leaseKey struct{}

// enclosingLease returns the lease on key that ctx comes from, if any.
func (e *engine) enclosingLease(ctx context.Context, key string) *lease {
	for {
		l, _ := ctx.Value(leaseKey{}).(*lease)
		if l == nil || l.engine == e && l.Key() == key && l.Err() == nil {
			return l
		}
		ctx = l.values
	}
}

func (e *engine) newLease(c *claim, w *waiter, token int64, now time.Time) *lease {
	l := &lease{
		engine: e, claim: c, values: w.values, token: token,
		note: w.Note, scoped: w.Scoped, began: now, maxHold: w.MaxHold,
	}
	c.leases.Push(&l.node, l)
	if l.maxHold > 0 {
		l.after(l.maxHold, l.overstay)
	}
	return l
}

func (l *lease) Key() string  { return l.claim.ref.Key }
func (l *lease) Token() int64 { return l.token }

func (l *lease) Guarantees() Guarantees {
	if g := l.claim.guarantees; g != nil {
		return *g
	}
	return l.engine.Guarantees()
}

func (l *lease) Context() context.Context {
	l.engine.mu.Lock()
	defer l.engine.unlock()
	cause := l.check()
	if l.ctx == nil {
		l.ctx, l.cancel = context.WithCancelCause(context.WithValue(context.WithoutCancel(l.values), leaseKey{}, l))
		if cause != nil {
			l.cancel(cause)
		}
	}
	return l.ctx
}

func (l *lease) Err() error {
	l.engine.mu.Lock()
	defer l.engine.unlock()
	return l.check()
}

// Deadline is when the lease is lost unless a renewal comes first. The fallback
// derives the validity of its own leases from it.
func (l *lease) Deadline() time.Time {
	l.engine.mu.Lock()
	defer l.engine.unlock()
	return l.claim.deadline
}

// check does what overdue timers would, and returns why the lease ended, or nil.
func (l *lease) check() error {
	if l.node.Linked() && l.loss == nil {
		now := time.Now()
		if passed(l.claim.deadline, now) {
			l.engine.loseAndAdvance(l.claim, errExpired)
		}
		for at := l; at != nil; at = at.outer {
			if at.maxHold > 0 && passed(at.began.Add(at.maxHold), now) {
				at.overstay()
			}
		}
	}
	return l.cause
}

// overstay applies MaxHold, also to nested leases: the hung work may be in one.
func (l *lease) overstay() {
	if !l.node.Linked() || l.loss != nil {
		return
	}
	// Those are younger, so they come later in the list.
	for other := l; other != nil; other = other.node.Next() {
		for at := other; at != nil; at = at.outer {
			if at == l {
				other.lose(errHeldTooLong)
			}
		}
	}
}

// lose ends the lease, and keeps it on its claim while the holder stops.
func (l *lease) lose(cause error) {
	if l.loss != nil {
		return
	}
	l.loss = cause
	l.endAndReport(cause)
	l.after(grace(l.engine.ttl()), l.leaveQuietly)
}

// after replaces the lease's timer by one that runs f under the mutex.
func (l *lease) after(d time.Duration, f func()) {
	if l.timer != nil {
		l.timer.Stop()
	}
	l.timer = time.AfterFunc(d, func() {
		l.engine.mu.Lock()
		defer l.engine.unlock()
		f()
	})
}

// end reports whether the lease was live until now.
func (l *lease) end(cause error) bool {
	if l.cause != nil {
		return false
	}
	l.cause = cause
	if l.cancel != nil {
		l.cancel(cause)
	}
	return true
}

func (l *lease) endAndReport(cause error) {
	if e := l.engine; l.end(cause) && e.observed {
		e.events = append(e.events, pendingEvent{l.values, l.endEvent(time.Now(), cause)})
	}
}

func (l *lease) endEvent(at time.Time, err error) driver.Event {
	event := driver.Event{Kind: driver.EventReleased, Key: l.Key(), Shared: l.claim.shared, Token: l.token, Duration: at.Sub(l.began), Err: err}
	if errors.Is(err, ErrLost) {
		event.Kind = driver.EventLost
	}
	return event
}

// leave takes an ended lease off its claim, and reports whether that leaves the
// claim to be released.
func (l *lease) leave(now time.Time) bool {
	c := l.claim
	c.leases.Remove(&l.node)
	if l.timer != nil {
		l.timer.Stop()
	}
	if !c.leases.Empty() || c.state == holding && l.engine.passOn(c, now) {
		return false
	}
	c.stopHolding(vacated)
	return true
}

// leaveQuietly is leave with nobody waiting to hear of the release.
func (l *lease) leaveQuietly() {
	if l.node.Linked() && l.leave(time.Now()) {
		l.engine.retire(l.claim)
		l.engine.endTurn(l.claim)
	}
}

func (l *lease) Unlock(context.Context) error {
	l.unlockOnce.Do(func() {
		if err := l.unlock(); err != nil {
			l.unlockErr = &keyError{"unlock", l.Key(), err}
		}
	})
	return l.unlockErr
}

func (l *lease) unlock() error {
	e := l.engine
	e.mu.Lock()
	if cause := l.check(); l.loss != nil || !l.node.Linked() {
		defer e.unlock()
		l.leaveQuietly()
		if l.loss != nil {
			return l.loss
		}
		return cause
	}
	now := time.Now()
	wasLive := l.end(ErrReleased)
	last := l.leave(now)
	if last {
		e.workers.Add(1)
	}
	e.unlock()

	var err error
	if last {
		err = e.release(l.claim, now)
		e.workers.Done()
	}
	if wasLive && e.observed {
		e.emit(l.values, l.endEvent(now, err))
	}
	return err
}

// release removes a vacated claim's entry while the caller waits.
func (e *engine) release(c *claim, began time.Time) error {
	r := e.releases.do(c.ref)
	confirmed := r.Status == driver.Released || r.Status == driver.Gone

	e.mu.Lock()
	e.endTurn(c) // only now, so that the next claim does not queue behind this one
	if confirmed {
		e.markSettled(1)
	}
	e.unlock()

	if confirmed && c.doubtful {
		e.janitor.add(&chore{ref: c.ref, repeats: doubtfulRepeats, confirmed: true})
	}
	switch r.Status {
	case driver.Released:
		return nil
	case driver.Gone:
		return errRemoved
	}
	retry := newChore(c)
	retry.done = make(chan error, 1)
	e.janitor.add(retry)
	select {
	case err := <-retry.done:
		return err
	case <-time.After(patience(e.ttl()) - time.Since(began)):
	case <-e.alive.Done():
	}
	return storeError(r.Err)
}
