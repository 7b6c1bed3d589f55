package leaserow

import (
	"strings"
	"testing"
	"time"
)

func TestPollsFollowThePlace(t *testing.T) {
	const ahead = 15
	for _, c := range []struct {
		turn, stall time.Duration // the line stands still at first, then moves a turn at a time
		polls       int
	}{
		{2 * time.Millisecond, 0, 12},
		{20 * time.Millisecond, 0, 12},
		{2 * time.Millisecond, 40 * time.Millisecond, 12},
		{2 * time.Millisecond, 100 * time.Millisecond, 12},
	} {
		l := lineOf(strings.Repeat("w", ahead+1))
		for i := range l {
			l[i].since = int64(i-ahead) * c.turn.Microseconds()
		}
		var p pace
		polls, now, due := 0, time.Duration(0), c.stall+ahead*c.turn
		for ; now < due; polls++ {
			rest := l[max(now-c.stall, 0)/c.turn:]
			now += max(p.nextPoll(row{line: rest, now: now.Microseconds()}, len(rest)-1), c.turn/5) // a poll takes time too
		}
		if late := now - due; polls > c.polls || late > c.turn/3+c.stall/2 {
			t.Errorf("%+v: %d polls, and the last %v late", c, polls, late)
		}
	}
}

func TestWaiterInALongLineIsAwakeWhenItSpeedsUp(t *testing.T) {
	const ahead, slowTurns, slow, quick = 100, 40, 20 * time.Millisecond, 4 * time.Millisecond
	l := lineOf(strings.Repeat("w", ahead+1))
	var p pace
	now, due := time.Duration(0), slowTurns*slow+(ahead-slowTurns)*quick
	for now < due {
		rest := l[min(now/slow, slowTurns)+max(now-slowTurns*slow, 0)/quick:]
		now += max(p.nextPoll(row{line: rest, now: now.Microseconds()}, len(rest)-1), quick/5)
	}
	if late := now - due; late > quick {
		t.Errorf("the last poll was %v late", late)
	}
}
