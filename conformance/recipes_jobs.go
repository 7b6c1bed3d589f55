package conformance

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/interlock-go/interlock"
)

func onceRunsOnce(c *check) {
	const machines = 6
	key, due := c.key(), time.Now()
	var runs, skips atomic.Int32
	job := func(context.Context, interlock.Lease) error {
		runs.Add(1)
		c.eventually(2*c.several(), "the losers to skip while the job runs", func() bool { return skips.Load() == machines-1 })
		return c.ctx.Err()
	}
	c.together(machines, func(i int) {
		ran, err := interlock.OnceAt(c.ctx, c.client(i), key, due, job)
		if c.ok("OnceAt", err); !ran {
			skips.Add(1)
		}
	})
	for _, next := range []time.Time{due, due.Add(time.Millisecond)} {
		_, err := interlock.OnceAt(c.ctx, c.b, key, next, job)
		c.ok("OnceAt", err)
	}
	if runs.Load() != 2 {
		c.failf("a job that was due twice ran %d times", runs.Load())
	}
}

func lostRunIsNotRepeated(c *check) {
	key, due := c.key(), time.Now()
	_, err := interlock.OnceAt(c.ctx, c.a, key, due, func(ctx context.Context, _ interlock.Lease) error {
		c.lose(key)
		c.within(c.ttl/3, "the job's context to end", ctx.Done())
		return nil
	})
	c.is("OnceAt after a loss", err, interlock.ErrLost)
	_, err = interlock.OnceAt(c.ctx, c.b, key, due, func(context.Context, interlock.Lease) error {
		return errors.New("the job ran again")
	})
	c.ok("OnceAt", err)
}

func leadersSucceedEachOther(c *check) {
	key := c.key()
	var inside gauge
	c.together(3, func(i int) {
		name := string(rune('a' + i))
		c.ok("Lead", interlock.Lead(c.ctx, c.client(i), key, func(_ context.Context, lease interlock.Lease) error {
			c.visit(&inside, 1)
			c.within(c.promptly(), "a follower to see the leader", c.spawn(func() {
				for leader, err := range interlock.WatchLeader(c.ctx, c.client(i+1), key) {
					if !errors.Is(err, interlock.ErrUnavailable) {
						c.ok("WatchLeader", err)
					}
					if leader != nil && leader.Note == name && leader.Token == lease.Token() {
						return
					}
				}
			}))
			return nil
		}, interlock.Note(name)))
	})
}

func deposedLeaderCampaignsAgain(c *check) {
	key := c.key()
	var terms []int64
	c.ok("Lead", c.returns(2*c.several(), "Lead", func() error {
		return interlock.Lead(c.ctx, c.a, key, func(ctx context.Context, lease interlock.Lease) error {
			if terms = append(terms, lease.Token()); len(terms) == 1 {
				c.lose(key)
				c.within(c.ttl/3, "the leader's context to end", ctx.Done())
			}
			return ctx.Err()
		})
	}))
	if len(terms) != 2 || terms[1] <= terms[0] {
		c.failf("a leader that was deposed once had terms with the tokens %v", terms)
	}
	c.freed(key)
}

// arrive starts waiting at a barrier.
func (c *check) arrive(l interlock.Locker, key string, parties int) *attempt {
	barrier, err := interlock.NewBarrier(l, key, parties)
	c.ok("NewBarrier", err)
	at := &attempt{}
	at.done = c.spawn(func() { at.err = barrier.Wait(c.ctx) })
	return at
}

// seated is arrive for the first party, and returns once the store shows it.
func (c *check) seated(l interlock.Locker, key string, parties int) *attempt {
	at := c.arrive(l, key, parties)
	c.eventually(c.several(), "a party to reach the barrier", func() bool { return len(c.list(key)) > 0 })
	c.waiting(at)
	return at
}

func (c *check) pass(parties ...*attempt) {
	for _, at := range parties {
		c.ok("Barrier.Wait", c.outcome(2*c.several(), "Barrier.Wait", at))
	}
}

func barrierKeepsRoundsApart(c *check) {
	const parties = 3
	key := c.key()
	var arrived [2]atomic.Int32
	c.together(parties, func(i int) {
		for round := range arrived {
			if i == round {
				c.settle()
			}
			arrived[round].Add(1)
			if c.pass(c.arrive(c.client(i), key, parties)); arrived[round].Load() != parties {
				c.failf("a party passed when %d of %d had arrived", arrived[round].Load(), parties)
			}
		}
	})
}

func lostPartyIsTold(c *check) {
	key := c.key()
	lost := c.seated(c.a, key, 2)
	c.evict(key, true)
	c.is("Barrier.Wait after a loss", c.outcome(c.several(), "Barrier.Wait", lost), interlock.ErrLost)
	first := c.seated(c.b, key, 2)
	c.pass(first, c.arrive(c.a, key, 2))
}

// What a crashed party leaves, until it expires, is a permit that never answers.
func crashedPartyDoesNotCount(c *check) {
	key := c.key()
	remains := c.granted(c.several(), c.askPermit(c.third, key, 2))
	live := c.arrive(c.a, key, 2)
	c.sleep(c.ttl/4, live.done)
	c.waiting(live)
	c.unlock(remains)
	c.pass(live, c.arrive(c.b, key, 2))
}

func breakFreesOneHolder(c *check) {
	key := c.key()
	stuck := c.lock(c.a, key)
	waiter := c.queue(c.b, key)
	c.excuse(key)
	c.ok("Break", interlock.Break(c.ctx, c.third, key, stuck.Token()))
	next := c.granted(c.promptly(), waiter)
	c.is("Break with an old token", interlock.Break(c.ctx, c.third, key, stuck.Token()), interlock.ErrNotHeld)
	c.ends(c.ttl/3, stuck, interlock.ErrLost)
	c.held(next)
	keys, err := interlock.Status(c.ctx, c.third, key)
	if c.ok("Status", err); len(keys) != 1 || len(keys[0].Holders) != 1 || keys[0].Holders[0].Token != next.Token() {
		c.failf("Status shows %+v, where the holder has token %d", keys, next.Token())
	}
}
