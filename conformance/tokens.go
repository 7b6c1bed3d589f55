package conformance

import (
	"time"

	"github.com/interlock-go/interlock"
)

// The audit of every lease is what compares tokens. These cases vary what comes
// between two leases.
var tokenCases = []testCase{
	{name: "Tokens/RiseAcrossLockers", run: tokensRise},
	{name: "Tokens/RiseAmongWaiters", run: tokensRiseAmongWaiters},
	{name: "Tokens/RiseAcrossModes", run: tokensRiseAcrossModes},
	{name: "Tokens/RiseAfterIdling", run: tokensRiseAfterIdling, slow: true},
	{name: "Tokens/RiseAfterLoss", run: tokensRiseAfterLoss, needs: needsLoss},
	{name: "Tokens/FollowTheClock", run: tokensFollowTheClock},
}

// clockSkew is how far the store's clock may be from this host's.
const clockSkew = time.Minute

func tokensRise(c *check) {
	key, lockers := c.key(), []interlock.Locker{c.a, c.a, c.b, c.third}
	c.repeat(12, c.ttl, func(i int) {
		lease := c.lock(lockers[i%len(lockers)], key)
		token := lease.Token()
		c.unlock(lease)
		if lease.Token() != token {
			c.failf("a lease's token changed from %d to %d", token, lease.Token())
		}
	})
}

// tokensRiseAmongWaiters has the key pass within a Locker, which need not ask
// the store, and then to another.
func tokensRiseAmongWaiters(c *check) {
	key := c.key()
	lease := c.lock(c.b, key)
	waiters := []*attempt{c.ask(c.a, key), c.ask(c.a, key), c.ask(c.a, key), c.ask(c.a, key)}
	c.waiting(waiters[0])
	c.unlock(lease)
	c.serve(c.promptly(), waiters...)
	c.lock(c.b, key)
}

func tokensRiseAcrossModes(c *check) {
	key := c.key()
	for _, writer := range []interlock.Locker{c.a, c.b} {
		c.unlock(c.lock(writer, key))
		first, second := c.lock(c.b, key, interlock.Shared()), c.lock(c.a, key, interlock.Shared())
		c.unlock(second)
		c.unlock(first)
	}
	c.lock(c.third, key)
}

// tokensRiseAfterIdling gives the store time to prune the key.
func tokensRiseAfterIdling(c *check) {
	key := c.key()
	for range 3 {
		c.unlock(c.lock(c.a, key))
	}
	c.pause(2 * c.ttl)
	c.lock(c.b, key)
}

func tokensRiseAfterLoss(c *check) {
	key := c.key()
	c.lock(c.a, key)
	c.lose(key)
	c.granted(c.expiry(), c.ask(c.b, key))
}

// tokensFollowTheClock opens a client, since tokens may lag the clock until then.
func tokensFollowTheClock(c *check) {
	least := max(time.Now().Add(-clockSkew).UnixMicro(), c.MinToken)
	token := c.lock(c.open(c.Open), c.key()).Token()
	most := max(time.Now().UnixMicro(), c.MinToken) + clockSkew.Microseconds()
	if token < least || token > most {
		c.failf("token %d does not follow the clock in microseconds: want %d to %d", token, least, most)
	}
}
