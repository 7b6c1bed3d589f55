package zookeeper

import (
	"testing"
	"time"

	"github.com/interlock-go/interlock/internal/bubble"
)

func TestOnAnEnsembleARequestCountsOnceALaterWriteProvesItWasReported(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		const timeout = 8 * time.Second
		l, start := liveness{timeout: timeout}, time.Now()
		steps := []struct {
			at    time.Duration
			write bool
			heard time.Duration // negative while nothing is known
		}{
			{0, true, -1},
			{1 * time.Second, true, -1},
			{2100 * time.Millisecond, false, -1}, // a follower answers reads by itself
			{2200 * time.Millisecond, true, 0},
			{6 * time.Second, true, 2100 * time.Millisecond},
			{7 * time.Second, true, 2100 * time.Millisecond},
			{8100 * time.Millisecond, true, 6 * time.Second},
		}
		for _, step := range steps {
			time.Sleep(time.Until(start.Add(step.at)))
			l.answered(time.Now(), step.write)
			if heard := l.expires().Add(-timeout).Sub(start); max(heard, -1) != step.heard {
				t.Errorf("at %v the leader is taken to have heard at %v, want %v", step.at, heard, step.heard)
			}
		}
	})
}

func TestAHandshakeCountsWithTheNextWrite(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var l liveness
		dialled := time.Now()
		l.attached(dialled, ttl)
		l.answered(dialled.Add(-time.Millisecond), true) // on the connection before
		if l.expires().After(dialled) {
			t.Error("the handshake counted before a quorum had confirmed the leader")
		}
		l.answered(dialled.Add(time.Millisecond), true)
		if got := l.expires().Sub(dialled); got != ttl {
			t.Errorf("the session lasts %v, want %v", got, ttl)
		}
	})
}

func TestHeartbeatsOutlastAnOutageOfAQuarterTTL(t *testing.T) {
	for _, standalone := range []bool{false, true} {
		bubble.Test(t, func(t *testing.T) {
			l := liveness{standalone: standalone}
			l.attached(time.Now(), ttl)
			time.Sleep(time.Millisecond)
			l.answered(time.Now(), true)
			for beat := range 40 {
				time.Sleep(l.interval())
				if beat == 20 {
					time.Sleep(ttl/4 + ttl/10) // the outage, and time to reconnect
				}
				if left := time.Until(l.expires()); left <= ttl/4 {
					t.Fatalf("standalone %t: the lease was lost before heartbeat %d", standalone, beat)
				}
				l.answered(time.Now(), true)
			}
		})
	}
}
