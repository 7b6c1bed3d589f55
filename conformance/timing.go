package conformance

import (
	"context"
	"sync"
	"time"

	"github.com/interlock-go/interlock/internal/sleep"
)

// promptly is the bound on what must not wait for expiry. An entry that nobody
// renews any more lasts at least 3/4 TTL.
func (s *suite) promptly() time.Duration { return s.ttl / 2 }

// expiry is the bound on what may wait for a dead client's entry to expire.
func (s *suite) expiry() time.Duration { return s.ttl * 3 / 2 }

// patience is the bound on what has no promised one, such as reconnecting.
func (s *suite) patience() time.Duration { return 5*s.ttl + 30*time.Second }

// A lagMeter adds up the time for which this process wanted to run and could not.
type lagMeter struct {
	mu    sync.Mutex
	total time.Duration
	due   time.Time // when the next wake-up counts as late
}

func (m *lagMeter) run(ctx context.Context) {
	const period, jitter = 10 * time.Millisecond, 2 * time.Millisecond
	for {
		m.mu.Lock()
		m.total += m.overdue()
		m.due = time.Now().Add(period + jitter)
		m.mu.Unlock()
		if !sleep.For(ctx, period) {
			return
		}
	}
}

func (m *lagMeter) overdue() time.Duration {
	if m.due.IsZero() {
		return 0
	}
	return max(0, time.Since(m.due))
}

func (m *lagMeter) read() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.total + m.overdue()
}

// A stopwatch measures time, and how much of it was lost to starvation.
type stopwatch struct {
	suite    *suite
	start    time.Time
	startLag time.Duration
}

func (s *suite) stopwatch() stopwatch { return stopwatch{s, time.Now(), s.lag.read()} }

func (w stopwatch) elapsed() time.Duration { return time.Since(w.start) }

func (w stopwatch) lag() time.Duration { return w.suite.lag.read() - w.startLag }

// left is what remains of bound and its slack. Lag counts several times over,
// since a store on this machine is starved too.
func (w stopwatch) left(bound time.Duration) time.Duration {
	s := w.suite
	slack := max(s.ttl/8, 50*time.Millisecond) + 4*s.cycle + min(4*w.lag(), s.patience()/4)
	return bound + slack - w.elapsed()
}

// sleep waits for d, or for done, which may be nil, and reports whether done came.
func (c *check) sleep(d time.Duration, done <-chan struct{}) bool {
	select {
	case <-done:
	case <-time.After(d):
	case <-c.ctx.Done():
	}
	c.stopIfOver()
	return isClosed(done)
}

func (c *check) pause(d time.Duration) { c.sleep(d, nil) }

// instant is just long enough for other goroutines to run.
func (s *suite) instant() time.Duration { return min(s.ttl/500, time.Millisecond) }

// moment is long enough for a call to reach the store and be answered.
func (s *suite) moment() time.Duration { return max(s.ttl/50, 5*time.Millisecond) + s.cycle }

// settle lets what has been started take effect.
func (c *check) settle() {
	watch := c.stopwatch()
	c.pause(c.moment())
	c.pause(min(2*watch.lag(), c.ttl/4))
}

// within fails the case unless done is closed within bound and its slack.
func (c *check) within(bound time.Duration, what string, done <-chan struct{}) {
	for watch := c.stopwatch(); !c.sleep(watch.left(bound), done); {
		if watch.left(bound) <= 0 {
			c.failf("waited %v in vain for %s; it had %v and some slack", round(watch.elapsed()), what, round(bound))
		}
	}
}

// returns runs f, which must return within bound and its slack.
func (c *check) returns(bound time.Duration, what string, f func() error) error {
	var result error
	c.within(bound, what+" to return", c.spawn(func() { result = f() }))
	return result
}

// poll reports whether cond came true within bound and its slack.
func (c *check) poll(bound time.Duration, cond func() bool) bool {
	for watch := c.stopwatch(); ; c.pause(c.moment()) {
		last := watch.left(bound) <= 0
		if met := cond(); met || last {
			return met
		}
	}
}

// eventually fails the case unless cond comes true within bound and its slack.
func (c *check) eventually(bound time.Duration, what string, cond func() bool) {
	if !c.poll(bound, cond) {
		c.failf("waited in vain for %s; it had %v and some slack", what, round(bound))
	}
}

// repeat calls f up to n times, but starts no call after d, so that a slow store
// gets less work.
func (c *check) repeat(n int, d time.Duration, f func(i int)) {
	for i, start := 0, time.Now(); i < n && time.Since(start) < d; i++ {
		c.stopIfOver()
		f(i)
	}
}

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

func round(d time.Duration) time.Duration { return d.Round(time.Millisecond) }

// fraction is i/n of d.
func fraction(d time.Duration, i, n int) time.Duration {
	return d * time.Duration(i) / time.Duration(n)
}
