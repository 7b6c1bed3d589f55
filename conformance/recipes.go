package conformance

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/interlock-go/interlock"
)

var recipeCases = []testCase{
	{name: "LockAll/OppositeOrders", run: oppositeOrdersFinish},
	{name: "LockAll/AllOrNone", run: lockAllIsAllOrNone},
	{name: "LockAll/Loss", run: lossOfOneEndsAll, needs: needsLoss},
	{name: "Shards/Contention", run: itemsShareAShard},
	{name: "Shards/Loss", run: lostShardIsFreed, needs: needsLoss},
	{name: "Semaphore/Limit", run: semaphoreKeepsItsLimit, needs: needsExtended},
	{name: "Semaphore/Contention", run: semaphoreUnderContention, needs: needsExtended},
	{name: "Semaphore/Loss", run: lostPermitIsReused, needs: needsExtended},
	{name: "Once/Race", run: onceRunsOnce, needs: needsExtended},
	{name: "Once/Loss", run: lostRunIsNotRepeated, needs: needsExtended},
	{name: "Lead/Succession", run: leadersSucceedEachOther, needs: needsExtended},
	{name: "Lead/Loss", run: deposedLeaderCampaignsAgain, needs: needsLoss},
	{name: "Barrier/Rounds", run: barrierKeepsRoundsApart, needs: needsExtended},
	{name: "Barrier/Loss", run: lostPartyIsTold, needs: needsExtended},
	{name: "Barrier/Crash", run: crashedPartyDoesNotCount, needs: needsExtended},
	{name: "Break/ByToken", run: breakFreesOneHolder, needs: needsExtended},
}

// client spreads a case's goroutines over the shared Lockers.
func (s *suite) client(i int) interlock.Locker { return []interlock.Locker{s.a, s.b, s.third}[i%3] }

// several is the bound on a recipe's call, which is a few locks in a row.
func (s *suite) several() time.Duration { return s.ttl + 20*s.cycle }

// A gauge counts the goroutines inside a section.
type gauge struct{ atomic.Int32 }

// visit stays inside for a moment, and fails the case if that makes more than limit.
func (c *check) visit(g *gauge, limit int32) {
	defer g.Add(-1)
	if n := g.Add(1); n > limit {
		c.failf("%d holders are at work, where the limit is %d", n, limit)
	}
	c.pause(5 * time.Millisecond)
}

func (c *check) lockAll(l interlock.Locker, keys []string, opts ...interlock.LockOption) (all *interlock.Leases, err error) {
	err = c.returns(c.several(), "LockAll", func() (err error) {
		if all, err = interlock.LockAll(c.ctx, l, keys, opts...); err == nil {
			c.cleanup(func() { _ = all.Unlock(c.ctx) })
		}
		return err
	})
	return all, err
}

func oppositeOrdersFinish(c *check) {
	x, y, z := c.key(), c.key(), c.key()
	orders := [][]string{{x, y, z}, {z, y, x}, {y, x, y}}
	var inside gauge
	var lastToken atomic.Int64
	c.together(len(orders), func(i int) {
		c.repeat(4, c.ttl/2, func(int) {
			all, err := c.lockAll(c.client(i), orders[i])
			c.ok("LockAll", err)
			if last := lastToken.Swap(all.Token(y)); last >= all.Token(y) {
				c.failf("token %d came after %d", all.Token(y), last)
			}
			c.visit(&inside, 1)
			c.ok("Unlock", all.Unlock(c.ctx))
		})
	})
}

func lockAllIsAllOrNone(c *check) {
	keys := []string{c.key(), c.key(), c.key()}
	slices.Sort(keys)
	c.lock(c.a, keys[1])
	for _, wait := range []time.Duration{0, c.moment()} {
		if _, err := c.lockAll(c.b, keys, interlock.Wait(wait)); err == nil {
			c.failf("LockAll succeeded though one of its keys is held")
		}
		c.freed(keys[0])
		c.freed(keys[2])
	}
}

func lossOfOneEndsAll(c *check) {
	kept, lost := c.key(), c.key()
	all, err := c.lockAll(c.a, []string{kept, lost})
	c.ok("LockAll", err)
	c.busy(c.b, kept)
	c.lose(lost)
	c.within(c.ttl/3, "the context of several keys to end", all.Context().Done())
	c.is("Err after one key was lost", all.Err(), interlock.ErrLost)
	c.is("Unlock after one key was lost", all.Unlock(c.ctx), interlock.ErrLost)
	c.freed(kept)
}

// twoShards returns shards on which "alice" and "dave" meet, and "bob" is apart.
func (c *check) twoShards() *interlock.Shards {
	shards, err := interlock.NewShards(c.key(), 2)
	c.ok("NewShards", err)
	return shards
}

func itemsShareAShard(c *check) {
	shards := c.twoShards()
	c.lock(c.a, shards.Key("alice"))
	c.busy(c.b, shards.Key("dave"))
	c.take(c.b, shards.Key("bob"))
}

func lostShardIsFreed(c *check) {
	shards := c.twoShards()
	lost, kept := c.lock(c.a, shards.Key("alice")), c.lock(c.a, shards.Key("bob"))
	c.lose(lost.Key())
	c.ends(c.ttl/3, lost, interlock.ErrLost)
	c.held(kept)
	c.freed(shards.Key("dave"))
}

// askPermit is ask for a permit, which is audited under its own key.
func (c *check) askPermit(l interlock.Locker, key string, limit int, opts ...interlock.LockOption) *attempt {
	sem, err := interlock.NewSemaphore(l, key, limit)
	c.ok("NewSemaphore", err)
	at := &attempt{}
	at.done = c.spawn(func() {
		if at.lease, at.err = sem.Acquire(c.ctx, opts...); at.err == nil {
			c.audit(at.lease.Key(), at.lease)
		}
	})
	return at
}

func semaphoreKeepsItsLimit(c *check) {
	const limit = 3
	key := c.key()
	var permits []interlock.Lease
	for i := range limit {
		permits = append(permits, c.granted(c.several(), c.askPermit(c.client(i), key, limit)))
	}
	var err error
	c.poll(c.promptly(), func() bool {
		err = c.outcome(c.several(), "a try", c.askPermit(c.a, key, limit, interlock.Wait(0)))
		return !errors.Is(err, interlock.ErrUnavailable)
	})
	c.is("a try with every permit held", err, interlock.ErrBusy)
	c.is("Acquire with another limit", c.outcome(c.several(), "Acquire", c.askPermit(c.b, key, limit+1)), interlock.ErrMismatch)

	for _, permit := range permits[1:] { // whichever comes free will do
		waiter := c.askPermit(c.a, key, limit)
		c.waiting(waiter)
		c.unlock(permit)
		c.granted(c.promptly()+4*c.cycle, waiter)
	}
}

func semaphoreUnderContention(c *check) {
	const limit = 2
	key := c.key()
	var inside gauge
	c.together(5, func(i int) {
		c.repeat(3, c.ttl/2, func(int) {
			permit := c.granted(2*c.several(), c.askPermit(c.client(i), key, limit))
			c.visit(&inside, limit)
			c.unlock(permit)
		})
	})
}

func lostPermitIsReused(c *check) {
	key := c.key()
	lost, kept := c.granted(c.several(), c.askPermit(c.a, key, 2)), c.granted(c.several(), c.askPermit(c.a, key, 2))
	c.lose(lost.Key())
	c.ends(c.ttl/3, lost, interlock.ErrLost)
	c.granted(c.several(), c.askPermit(c.b, key, 2))
	c.held(kept)
	c.is("Unlock of a lost permit", c.release(lost), interlock.ErrLost)
}
