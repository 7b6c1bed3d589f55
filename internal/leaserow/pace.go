package leaserow

import (
	"slices"
	"time"
)

const (
	// quickestPoll is in effect no pause, but a Retry of zero would mean a slow poll.
	quickestPoll = time.Microsecond
	// A turn is taken to last at least quickestTurn. A pause is at most slowestTurn
	// for each turn ahead, in case a slow line speeds up.
	quickestTurn = 300 * time.Microsecond
	slowestTurn  = 25 * time.Millisecond
	// In a line of more than longLine turns, stalls take too long to die away. So
	// there, little is counted on of what a turn takes beyond briskTurn, and
	// perEntry for the size of the row that it writes.
	longLine  = 24
	briskTurn = 2 * time.Millisecond
	perEntry  = 15 * time.Microsecond
)

// A pace follows how fast a line moves, so that a waiter polls seldom while it
// is far back and often when it is next.
//
// A waiter that oversleeps stalls the line, and those behind take that for its
// pace. No pause is above half of the wait so far, so such stalls die away.
type pace struct {
	firstTurns, turns  int   // ahead of the waiter when it first and last looked
	startedAt, movedAt int64 // by the server's clock
}

func (p *pace) nextPoll(r row, place int) time.Duration {
	turns := r.line.turnsBefore(place)
	early := func(perTurn time.Duration) time.Duration {
		if p.firstTurns > longLine {
			perTurn = min(perTurn, briskTurn+perEntry*time.Duration(p.firstTurns)+perTurn/8)
		}
		return max(perTurn, quickestTurn) * time.Duration(turns-1) * 2 / 3
	}
	var pause time.Duration
	if p.turns == 0 || turns > p.turns {
		*p = pace{firstTurns: turns, turns: turns, startedAt: r.now, movedAt: r.now}
		pause = early(medianGap(r.line[:place+1]))
	} else {
		if turns < p.turns {
			p.turns, p.movedAt = turns, r.now
		}
		waited := micros(r.now - p.startedAt)
		perTurn := waited / time.Duration(p.firstTurns-turns+1)
		rest := micros(r.now-p.movedAt) / 4
		if turns == 1 {
			rest /= 3 // the key stands idle for as long as the next waiter sleeps
		}
		pause = max(min(early(perTurn), waited/2), min(perTurn/4, time.Millisecond), rest)
	}
	return min(max(pause, quickestPoll), slowestTurn*time.Duration(turns))
}

// medianGap returns the usual time between arrivals, which in a steady line is one
// turn. A short line says too little about that, and costs few polls anyway.
func medianGap(l line) time.Duration {
	if len(l) < 4 {
		return 0
	}
	gaps := make([]int64, len(l)-1)
	for i := range gaps {
		gaps[i] = l[i+1].since - l[i].since
	}
	slices.Sort(gaps)
	return micros(gaps[(len(gaps)-1)/2])
}

func micros(n int64) time.Duration { return time.Duration(n) * time.Microsecond }
