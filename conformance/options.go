package conformance

import (
	"context"
	"slices"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
)

var optionCases = []testCase{
	{name: "Shared/ReadersCoexist", run: readersCoexist},
	{name: "Shared/ReadersEnterTogether", run: readersEnterTogether},
	{name: "Wait/Zero", run: waitZero},
	{name: "Wait/BoundsTheWait", run: waitBoundsTheWait},
	{name: "Wait/SparesTheWork", run: waitSparesTheWork},
	{name: "MaxHold/EndsTheLease", run: maxHoldEndsTheLease},
	{name: "MaxHold/SparesTheNextLease", run: maxHoldSparesTheNextLease},
	{name: "Note/IsKeptAsGiven", run: noteIsKept},
	{name: "Reentrant/Nests", run: reentrantNests},
	{name: "Reentrant/OuterUnlocksFirst", run: reentrantOuterUnlocksFirst},
	{name: "Reentrant/OnlyUnderItsLease", run: reentrantOnlyUnderItsLease},
	{name: "Reentrant/NoUpgrade", run: reentrantNoUpgrade},
}

func readersCoexist(c *check) {
	key := c.key()
	readers := []interlock.Lease{
		c.lock(c.a, key, interlock.Shared()),
		c.take(c.a, key, interlock.Shared()),
		c.take(c.b, key, interlock.Shared()),
		c.lock(c.b, key, interlock.Shared()),
	}
	for _, reader := range readers {
		c.busy(c.third, key)
		c.busy(c.a, key)
		c.held(reader)
		c.unlock(reader)
	}
	c.lock(c.a, key)
	c.busy(c.a, key, interlock.Shared())
	c.busy(c.b, key, interlock.Shared())
}

func readersEnterTogether(c *check) {
	key := c.key()
	writer := c.lock(c.a, key)
	var readers []*attempt
	for _, l := range []interlock.Locker{c.a, c.b, c.b, c.third} {
		readers = append(readers, c.ask(l, key, interlock.Shared()))
		c.waiting(readers[len(readers)-1])
	}
	c.unlock(writer)
	for _, at := range readers {
		c.granted(c.promptly(), at)
	}
	for _, at := range readers {
		c.held(at.lease)
	}
}

func waitZero(c *check) {
	const what = "Lock of a held key with Wait(0)"
	key := c.key()
	c.lock(c.a, key, interlock.Wait(0))
	_ = c.timesOutBusy(what, func() error {
		return c.outcome(c.ttl/2, what, c.begin(c.ctx, c.b.Lock, key, interlock.Wait(0)))
	})
}

func waitBoundsTheWait(c *check) {
	const what = "Lock of a held key with Wait"
	key, limit := c.key(), 4*c.moment()
	lease := c.lock(c.a, key)
	_ = c.timesOutBusy(what, func() error {
		start := time.Now()
		err := c.outcome(limit, what, c.begin(c.ctx, c.b.Lock, key, interlock.Wait(limit)))
		if took := time.Since(start); took < limit {
			c.failf("Lock with Wait(%v) returned %v after %v", limit, err, took)
		}
		return err
	})
	waiter := c.ask(c.b, key, interlock.Wait(c.patience()))
	c.waiting(waiter)
	c.unlock(lease)
	c.granted(c.promptly(), waiter)
}

func waitSparesTheWork(c *check) {
	limit := c.ttl/2 + c.cycle
	j := c.startJob(c.ctx, c.a, c.key(), interlock.Wait(limit))
	c.pause(limit)
	c.keep(j.lease, c.moment())
	c.ok("the function's context, once Wait has run out", j.ctx.Err())
	c.ok("Do", c.endJob(j, nil))
}

// maxHoldEndsTheLease has the holder wait first, which must not count as holding.
func maxHoldEndsTheLease(c *check) {
	key, limit := c.key(), c.ttl/4
	first := c.lock(c.b, key)
	waiter := c.ask(c.a, key, interlock.MaxHold(limit))
	c.pause(limit / 2)
	start := time.Now()
	c.unlock(first)
	c.ends(limit, c.granted(c.promptly(), waiter), interlock.ErrLost)
	if took := time.Since(start); took < limit {
		c.failf("a lease with MaxHold(%v) was lost within %v", limit, took)
	}
	c.granted(c.ttl/5+c.promptly(), c.ask(c.b, key))
}

func maxHoldSparesTheNextLease(c *check) {
	key, limit := c.key(), c.ttl/4
	_ = c.release(c.lock(c.a, key, interlock.MaxHold(limit))) // ErrLost if this case is starved
	c.keep(c.lock(c.a, key), limit+c.ttl/4)
}

func noteIsKept(c *check) {
	const note = "nightly 'report' \"ü\" %s ?1 \\ \n\x00\xff"
	key := c.key()
	lease := c.lock(c.a, key, interlock.Note(note))
	c.busy(c.b, key, interlock.Note(note))
	if c.has(needsExtended) {
		c.listed(lease, note)
	}
	c.unlock(lease)
}

// listed waits for List to show lease as a holder, and returns its entry.
func (c *check) listed(lease interlock.Lease, note string) driver.Entry {
	var entries []driver.Entry
	var i int
	if !c.poll(c.promptly(), func() bool {
		entries = c.list(lease.Key())
		i = slices.IndexFunc(entries, func(e driver.Entry) bool {
			return e.Held && e.Key == lease.Key() && e.Token == lease.Token() && e.Note == note
		})
		return i >= 0
	}) {
		c.failf("List shows no holder with token %d and note %q, only %#v", lease.Token(), note, entries)
	}
	return entries[i]
}

// nest asks for lease's key again, under its context.
func (c *check) nest(lock lockFunc, lease interlock.Lease, opts ...interlock.LockOption) (interlock.Lease, error) {
	at := c.begin(lease.Context(), lock, lease.Key(), append(opts, interlock.Reentrant())...)
	err := c.outcome(0, "a Reentrant call under the key's own lease", at)
	return at.lease, err
}

func reentrantNests(c *check) {
	key := c.key()
	outer := c.lock(c.a, key)
	for _, lock := range []lockFunc{c.a.Lock, c.a.TryLock} {
		inner, err := c.nest(lock, outer)
		c.ok("a Reentrant call", err)
		if inner.Token() != outer.Token() {
			c.failf("a nested lease has token %d, and the one around it %d", inner.Token(), outer.Token())
		}
		c.held(inner)
		c.unlock(inner)
		c.unlock(inner) // must not count twice
		c.keep(outer, c.moment())
	}
	c.unlock(outer)
	c.take(c.b, key)
}

// reentrantOuterUnlocksFirst lets the inner lease end with the outer, or go on.
func reentrantOuterUnlocksFirst(c *check) {
	key := c.key()
	outer := c.lock(c.a, key)
	inner, err := c.nest(c.a.Lock, outer)
	c.ok("a Reentrant call", err)
	c.unlock(outer)
	if inner.Err() == nil {
		c.busy(c.b, key)
		c.unlock(inner)
	}
	c.freed(key)
}

func reentrantOnlyUnderItsLease(c *check) {
	key := c.key()
	lease := c.lock(c.a, key, interlock.Reentrant())
	c.busy(c.a, key, interlock.Reentrant())
	c.busy(c.b, key, interlock.Reentrant())

	stale := context.WithoutCancel(lease.Context())
	c.unlock(lease)
	c.lock(c.b, key)
	at := c.begin(stale, c.a.TryLock, key, interlock.Reentrant())
	if c.outcome(c.ttl/2, "TryLock", at) == nil {
		c.failf("a Reentrant call nested in a lease that had ended, while another held the key")
	}
}

func reentrantNoUpgrade(c *check) {
	reader := c.lock(c.a, c.key(), interlock.Shared())
	_, err := c.nest(c.a.Lock, reader, interlock.Shared())
	c.ok("a Reentrant shared call under a shared lease", err)
	if _, err := c.nest(c.a.Lock, reader); err == nil {
		c.failf("an exclusive lease nested in a shared one")
	}
}
