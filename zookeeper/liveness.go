package zookeeper

import (
	"sync"
	"time"
)

// liveness works out the earliest moment at which the server could end a session.
//
// The leader ends a session one timeout after it last heard of it. A follower
// answers reads by itself, even when cut off, and reports the sessions that it
// has heard from only every half tick. So an answer proves nothing until a write,
// sent at least half a tick later, has been committed: the report went first.
type liveness struct {
	mu         sync.Mutex
	timeout    time.Duration
	standalone bool    // the server is its own leader
	touches    []touch // not yet known to have reached the leader, oldest first
	heard      time.Time
	lastWrite  time.Time
}

// A touch is a request that some server answered.
type touch struct {
	sent     time.Time
	reported time.Time // by when that server must have told its leader
}

// reportLag is half a tick or more, since a timeout is at least two ticks.
func reportLag(timeout time.Duration) time.Duration { return timeout / 4 }

func (l *liveness) ttl() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.timeout
}

func (l *liveness) setTimeout(timeout time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.timeout = timeout
}

func (l *liveness) setStandalone(standalone bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.standalone = standalone
}

// interval is the time between heartbeats. A lease lasts 3/4 of the timeout. To
// outlive an outage of 1/4, it has 1/2 to spend on the report lag, on two
// intervals and on reconnecting.
func (l *liveness) interval() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.standalone {
		return l.timeout / 8
	}
	return l.timeout / 16
}

// attached records a handshake, which a follower passes to the leader at once.
func (l *liveness) attached(sent time.Time, timeout time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.timeout, l.touches = timeout, []touch{{sent, sent}}
}

// answered records a successful request.
func (l *liveness) answered(sent time.Time, write bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if n := len(l.touches); n == 0 || sent.Sub(l.touches[n-1].sent) > l.timeout/64 {
		l.touches = append(l.touches, touch{sent, time.Now().Add(reportLag(l.timeout))})
	}
	for len(l.touches) > 1 && l.touches[1].reported.Before(sent) {
		l.touches = l.touches[1:]
	}
	if !write || sent.Before(l.lastWrite) {
		return
	}
	l.lastWrite = sent
	if oldest := l.touches[0]; l.standalone {
		l.heard = sent
	} else if oldest.reported.Before(sent) && oldest.sent.After(l.heard) {
		l.heard = oldest.sent
	}
}

func (l *liveness) inUse() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return !l.lastWrite.IsZero()
}

// justWrote reports whether another write now would prove next to nothing.
func (l *liveness) justWrote() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Since(l.lastWrite) < l.timeout/64
}

// expires is long past, and not zero, while nothing is known.
func (l *liveness) expires() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.heard.Add(l.timeout)
}
