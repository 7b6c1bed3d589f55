package conformance

import (
	"slices"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
)

var extendedCases = []testCase{
	{name: "Extended/List", run: listShowsHolders, needs: needsExtended},
	{name: "Extended/ListAfterHandOver", run: listAfterHandOver, needs: needsExtended},
	{name: "Extended/Evict", run: evictFreesOneEntry, needs: needsExtended},
	{name: "Extended/Raise", run: raiseIsAtomic, needs: needsExtended},
	{name: "Extended/Floor", run: floorBindsQueuedWaiters, needs: needsExtended},
}

func listShowsHolders(c *check) {
	c.ok("Ping", c.extended(c.a).Ping(c.ctx))
	key := c.key()
	c.lock(c.a, key+"/nested")
	if entries := c.list(key); len(entries) > 0 {
		c.failf("List of an unused key shows %+v", entries)
	}
	first := c.listed(c.lock(c.a, key, interlock.Shared(), interlock.Note("first")), "first")
	second := c.listed(c.lock(c.b, key, interlock.Shared(), interlock.Note("second")), "second")
	if !first.Shared || !second.Shared || first.Owner == "" || first.ID == second.ID {
		c.failf("List shows two readers as %+v and %+v", first, second)
	}
	if age := time.Since(first.Since); age.Abs() > clockSkew+c.ttl {
		c.failf("List shows a new holder as %v old", round(age))
	}

	c.queue(c.third, key)
	entries := c.list(key)
	if len(entries) < 2 || c.guarantees.Fair && len(entries) != 3 {
		c.failf("List shows two readers and a waiting writer as %+v", entries)
	}
	for i, e := range entries {
		if reader := i < 2; e.Held != reader || e.Shared != reader || (e.Token != 0) != reader {
			c.failf("List shows two readers and a waiting writer as %+v", entries)
		}
	}
	if !slices.ContainsFunc(c.list(""), func(e driver.Entry) bool { return e.Ref == first.Ref }) {
		c.failf("List of every key misses a holder")
	}
}

// listAfterHandOver wants status and break to see the lease that has the key
// now, though it may have got it from another in its Locker and not the store.
func listAfterHandOver(c *check) {
	key := c.key()
	lease := c.lock(c.b, key)
	var waiters []*attempt
	for _, note := range []string{"first", "second", "last"} { // the first queues alone, so its turn may end with it
		at := c.ask(c.a, key, interlock.Note(note))
		c.waiting(at)
		waiters = append(waiters, at)
	}
	for _, at := range waiters {
		c.unlock(lease)
		lease = c.granted(c.promptly(), at)
	}
	c.listed(lease, "last")
}

func evictFreesOneEntry(c *check) {
	key, operator := c.key(), c.extended(c.third)
	stuck := c.lock(c.a, key)
	ref := c.listed(stuck, "").Ref
	waiter := c.queue(c.b, key)
	c.excuse(key)
	evict := func(want bool) {
		found, err := operator.Evict(c.ctx, ref)
		if c.ok("Evict", err); found != want {
			c.failf("Evict reported %t for whether the entry was there", found)
		}
	}
	evict(true)
	c.ends(c.ttl/3, stuck, interlock.ErrLost)
	next := c.granted(c.promptly(), waiter)
	evict(false)
	c.keep(next, c.ttl/3)
}

func (c *check) raise(l interlock.Locker, name string, n int64) int64 {
	old, err := c.extended(l).Raise(c.ctx, name, n)
	c.ok("Raise", err)
	return old
}

func raiseIsAtomic(c *check) {
	name, lockers := c.key(), []interlock.Locker{c.a, c.b, c.third}
	lease := c.lock(c.a, name) // a register and a key of one name have nothing to do with each other
	for i, step := range []struct{ to, want int64 }{{0, 0}, {5, 0}, {3, 5}, {0, 5}} {
		if old := c.raise(lockers[i%len(lockers)], name, step.to); old != step.want {
			c.failf("Raise to %d returned %d, want %d", step.to, old, step.want)
		}
	}
	c.unlock(lease)

	olds := make([]int64, 2*len(lockers))
	c.together(len(olds), func(i int) { olds[i] = c.raise(lockers[i%len(lockers)], name, driver.MaxToken) })
	// A register on a majority of servers may show a split race to nobody as won.
	if slices.Sort(olds); olds[1] != driver.MaxToken || olds[0] != 5 && olds[0] != driver.MaxToken {
		c.failf("racing calls that raise 5 to %d returned %v; at most one may see 5", int64(driver.MaxToken), olds)
	}
}

// floorBindsQueuedWaiters raises the floor past the clock, which would otherwise
// do the floor's work. Tokens in the namespace run that little ahead for a while.
func floorBindsQueuedWaiters(c *check) {
	key := c.key()
	lease := c.lock(c.a, key)
	waiter := c.queue(c.b, key)
	floor := c.raise(c.third, driver.Floor, 0)
	if floor < lease.Token() {
		c.failf("the floor is %d, below token %d", floor, lease.Token())
	}
	floor = max(floor, time.Now().UnixMicro()) + min(c.ttl, 2*time.Second).Microseconds()
	c.raise(c.third, driver.Floor, floor)
	c.unlock(lease)
	for _, lease := range []interlock.Lease{c.granted(c.promptly(), waiter), c.lock(c.a, c.key(), interlock.Shared())} {
		if lease.Token() <= floor {
			c.failf("token %d was granted after the floor was raised to %d", lease.Token(), floor)
		}
	}
}
