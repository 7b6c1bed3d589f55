package interlock

import (
	"math"
	"math/rand/v2"
	"time"
)

// Every interval that the promises depend on, as a share of the granted TTL.

// margin is how long before its entry could expire a holder is told.
func margin(ttl time.Duration) time.Duration { return ttl / 4 }

// grace is how long the holder of a lost lease has to stop before clean-up. It
// is a little over the promised TTL/5, which the holder counts from when it hears.
func grace(ttl time.Duration) time.Duration { return ttl * 9 / 40 }

// roundTripLimit bounds one call to the store. A renewal that an outage of
// TTL/4 swallows is then still repeated before the lease ends.
func roundTripLimit(ttl time.Duration) time.Duration { return ttl / 5 }

// patience bounds TryLock, Unlock and Close, inside the promised TTL/2.
func patience(ttl time.Duration) time.Duration { return ttl * 9 / 20 }

// slowPoll is how often a waiter asks in case a notification was lost.
func slowPoll(ttl time.Duration) time.Duration { return min(ttl/8, time.Second) }

// adminLimit bounds calls that no lease depends on, such as the first contact.
func adminLimit(ttl time.Duration) time.Duration { return max(ttl/2, 5*time.Second) }

// turnLength is how long after a grant it can still pass to a local waiter.
const turnLength = 40 * time.Millisecond

// slowestAsk keeps a long wait well under 50 requests a second.
const slowestAsk = 50 * time.Millisecond

// askGap is the least time between a claim's nth ask and its next. It grows only
// for a claim that has both asked often and waited long, so that it does not slow
// a line that is moving.
func askGap(asks int, waited, ttl time.Duration) time.Duration {
	if waited < ttl/2 {
		return min(growingGap(asks), max(waited/32, growingGap(0)))
	}
	return growingGap(asks)
}

// growingGap starts at 100µs, and the gaps add up to a quarter second on the way to slowestAsk.
func growingGap(asks int) time.Duration {
	return time.Duration(min(float64(100*time.Microsecond)*math.Pow(1.25, float64(asks)), float64(slowestAsk)))
}

// backoff is the pause after some failures in a row, jittered so that a fleet
// does not return all at once.
func backoff(ttl time.Duration, failures int) time.Duration {
	longest := min(max(ttl/20, slowestAsk), 250*time.Millisecond)
	pause := min(time.Millisecond<<min(failures, 10), longest)
	return pause - rand.N(pause/4)
}

// passed reports whether deadline has come by either clock. The monotonic one
// can stand still while the host is suspended.
func passed(deadline, now time.Time) bool {
	return !now.Before(deadline) || now.Round(0).After(deadline.Round(0))
}
