package interlock

import (
	"context"
	"fmt"
	"time"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/list"
	"github.com/interlock-go/interlock/internal/sleep"
)

// triesBeforeFailing lets a TryLock get past a stale connection or two.
const triesBeforeFailing = 3

var (
	errLateAnswer = fmt.Errorf("%w: its answer came too late to rely on", ErrUnavailable)
	errBadAnswer  = fmt.Errorf("%w: the driver neither granted nor queued the request", ErrUnavailable)
	errBadToken   = fmt.Errorf("%w: it granted a token below min_token or out of range", ErrUnavailable)
)

type claimState uint8

const (
	contending claimState = iota // one goroutine is asking the store for it
	withdrawn                    // no longer wanted; that goroutine will retire it
	holding                      // it backs leases
	lost                         // its leases have ended, and may still be in their grace
	vacated                      // it has no leases left
)

// A claim is one attempt on a key, and the entry that it has in the store.
type claim struct {
	ref    driver.Ref
	line   *line
	shared bool
	queue  bool
	note   string

	state    claimState
	stored   bool      // the store may have its entry
	doubtful bool      // an Acquire may still be on its way to the store
	placed   bool      // the store has confirmed its entry
	deadline time.Time // until when its entry is sure to exist, less the margin

	// While contending.
	waiter   *waiter
	covering uint64 // the last ticket issued before it was made
	*pursuit        // made only if the first answer is not final

	// While holding.
	node       list.Node[claim]
	leases     list.List[lease]
	relabel    *time.Timer // set if List would show the wrong lease
	guarantees *Guarantees
}

// A pursuit is what a claim needs in order to wait and ask again.
type pursuit struct {
	wanted  context.Context
	unwant  context.CancelFunc
	began   time.Time
	asks    int
	askedAt time.Time
	queued  bool          // by the last answer; otherwise that was a failure
	retry   time.Duration // how long until the next ask
}

func (c *claim) withdraw() {
	c.state = withdrawn
	c.waiter.claim, c.waiter = nil, nil
	c.endPursuit()
}

func (c *claim) endPursuit() {
	if c.pursuit != nil {
		c.unwant()
	}
}

// extend records that the entry lasts until expires. A deadline that has passed
// stays passed: the holder may have been told, or the entry made afresh.
func (c *claim) extend(expires time.Time, ttl time.Duration, now time.Time) bool {
	if passed(c.deadline, now) {
		return false
	}
	if deadline := expires.Add(-margin(ttl)); !expires.IsZero() && (!c.placed || deadline.After(c.deadline)) {
		c.deadline = deadline
	}
	c.placed = true
	return !passed(c.deadline, now)
}

// launch takes a new claim to the store in the background. c may be nil.
func (e *engine) launch(c *claim) {
	switch {
	case c == nil:
	case e.connected.Load():
		e.acquires.post(e.request(c, time.Now()), c)
	default:
		e.workers.Go(func() {
			if e.ask(c) {
				e.persist(c)
			}
		})
	}
}

// receive takes a claim's first answer. Only one that has to wait needs a goroutine.
func (c *claim) receive(e *engine, r driver.Result) {
	if e.settle(c, r) {
		e.workers.Go(func() { e.persist(c) })
	}
}

// persist waits and asks until c is granted or retired.
func (e *engine) persist(c *claim) {
	for pending := true; pending; {
		if pushed := e.pause(c); pushed.Status == driver.Granted {
			pending = e.settle(c, pushed)
		} else {
			pending = e.ask(c)
		}
	}
}

// pause waits until it is time to ask again, or the store pushes the grant.
func (e *engine) pause(c *claim) driver.Result {
	if !c.queued {
		for sleep.For(c.wanted, c.retry) && !e.polls(c) {
			c.retry = slowPoll(e.ttl())
		}
		return driver.Result{}
	}
	earliest := c.askedAt.Add(askGap(c.asks, c.askedAt.Sub(c.began), e.ttl()))
	for {
		ctx, cancel := context.WithTimeout(c.wanted, max(c.retry, time.Until(earliest)))
		pushed := e.store.Wait(ctx, c.ref)
		woken := ctx.Err() == nil
		cancel()
		if pushed.Status == driver.Granted {
			return pushed
		}
		if woken || e.polls(c) {
			sleep.For(c.wanted, time.Until(earliest))
			return driver.Result{}
		}
	}
}

// polls is false for a claim placed behind another of this Locker's, which polls for both.
func (e *engine) polls(c *claim) bool {
	e.mu.Lock()
	defer e.unlock()
	return c.waiter == nil || c.waiter.node.Prev() == nil || !c.placed
}

// ask makes one round trip for c, and reports whether it is still contending.
// The trip is not tied to any caller's context: cutting it short would turn a
// known outcome into an unknown one.
func (e *engine) ask(c *claim) bool {
	if !e.connected.Load() {
		ctx, cancel := context.WithTimeout(e.open, adminLimit(e.ttl()))
		defer cancel()
		if err := e.connect(ctx); err != nil {
			e.emit(ctx, driver.Event{Kind: driver.EventStoreErr, Detail: "connect", Err: err})
			return e.settle(c, driver.Result{Status: driver.Refused, Err: err})
		}
	}
	req, wanted := e.requestAgain(c)
	return wanted && e.settle(c, e.acquires.do(req))
}

// requestAgain words the next ask, or retires a claim that must not ask again.
func (e *engine) requestAgain(c *claim) (req driver.Request, wanted bool) {
	now := time.Now()
	e.mu.Lock()
	defer e.unlock()
	if c.state == contending && c.stored && passed(c.deadline, now) {
		e.requeue(c)
	}
	if c.state == withdrawn {
		e.retire(c)
		return req, false
	}
	return e.request(c, now), true
}

func (e *engine) request(c *claim, now time.Time) driver.Request {
	if ttl := e.ttl(); !c.stored {
		c.deadline = now.Add(ttl - margin(ttl))
	}
	return driver.Request{
		Ref:      c.ref,
		Shared:   c.shared,
		Queue:    c.queue,
		Tokens:   e.tokensWanted(c),
		MinToken: e.cfg.MinToken,
		Owner:    e.cfg.Owner,
		Note:     c.note,
	}
}

// settle acts on the store's answer, and reports whether c is still contending.
func (e *engine) settle(c *claim, r driver.Result) bool {
	now, ttl := time.Now(), e.ttl()
	e.mu.Lock()
	defer e.unlock()
	c.stored = c.stored || r.Status != driver.Refused && r.Status != driver.Busy
	c.doubtful = c.doubtful || r.Status == driver.Failed
	if c.state == contending {
		e.react(c, c.vet(r, e.cfg.MinToken, ttl, now), ttl, now)
		e.advance(c.line)
	}
	if c.state == withdrawn {
		e.retire(c)
	}
	return c.state == contending
}

// vet extends c by a good answer, and turns one that cannot be used into a failure.
func (c *claim) vet(r driver.Result, minToken int64, ttl time.Duration, now time.Time) driver.Result {
	var err error
	switch {
	case r.Status == driver.Failed, r.Status == driver.Refused, r.Status == driver.Busy && !c.queue:
		return r
	case r.Status != driver.Granted && r.Status != driver.Queued:
		err = errBadAnswer
	case !c.extend(r.Expires, ttl, now):
		err = errLateAnswer
	case r.Status == driver.Granted && (r.Token < max(minToken, 1) || r.Token > driver.MaxToken-driver.MaxTurn):
		err = errBadToken
	default:
		return r
	}
	c.deadline = now // so that the next ask starts afresh
	return driver.Result{Status: driver.Failed, Err: err}
}

func (e *engine) react(c *claim, r driver.Result, ttl time.Duration, now time.Time) {
	ln := c.line
	if r.Status == driver.Failed || r.Status == driver.Refused {
		e.fail(c, r, ttl, now)
		return
	}
	ln.outage, ln.failures = nil, 0
	switch r.Status {
	case driver.Granted:
		e.grant(c, r, now)
	case driver.Queued:
		ln.contended = true
		if r.Retry <= 0 || r.Retry > slowPoll(ttl) {
			r.Retry = slowPoll(ttl)
		}
		c.askAgain(true, r.Retry, now)
		e.dismissTries(ln, ErrBusy, anyWaiter)
	default:
		// The answer says nothing to a later call, nor to a reader if a writer asked.
		e.dismissTries(ln, ErrBusy, func(w *waiter) bool { return w.ticket <= c.covering && (c.shared || !w.Shared) })
		if c.state == contending {
			e.requeue(c)
		}
	}
}

func (e *engine) fail(c *claim, r driver.Result, ttl time.Duration, now time.Time) {
	ln, err := c.line, storeError(r.Err)
	ln.outage = err
	ln.failures++
	c.askAgain(false, backoff(ttl, ln.failures), now)
	if driver.IsPermanent(r.Err) {
		e.dismissAll(ln, err)
	} else if r.Status == driver.Refused || ln.failures >= triesBeforeFailing {
		e.dismissTries(ln, err, anyWaiter)
	}
}

func (c *claim) askAgain(queued bool, after time.Duration, now time.Time) {
	if c.pursuit == nil {
		c.pursuit = &pursuit{began: now}
		c.wanted, c.unwant = context.WithCancel(context.Background())
	}
	c.asks++
	c.askedAt, c.queued, c.retry = now, queued, after
}

// retire gets rid of whatever c may have in the store, in the background.
func (e *engine) retire(c *claim) {
	if c.stored {
		e.janitor.add(newChore(c))
	} else {
		e.markSettled(1)
	}
}
