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
)

// A pace follows how fast a line moves, so that a waiter polls seldom while it
// is far back and often when it is next.
//
// A waiter that oversleeps stalls the line. Were that to count as the line's pace,
// those behind would oversleep in turn, so every estimate here leaves stalls out.
type pace struct {
	turns   int   // ahead of the waiter when it last looked
	moves   int   // how often it has seen that fall
	movedAt int64 // when it last did, by the server's clock
	perTurn time.Duration
}

func (p *pace) nextPoll(r row, place int) time.Duration {
	turns := r.line.turnsBefore(place)
	switch {
	case p.turns == 0 || turns > p.turns:
		*p = pace{movedAt: r.now, perTurn: medianGap(r.line[:place+1])}
	case turns < p.turns:
		// The first move ends whatever stall the waiter arrived in.
		seen := micros(r.now-p.movedAt) / time.Duration(p.turns-turns)
		if p.moves++; p.moves == 2 || seen < p.perTurn {
			p.perTurn = seen
		}
		p.movedAt = r.now
	}
	p.turns = turns

	early := max(p.perTurn, quickestTurn) * time.Duration(turns-1) * 2 / 3
	stalled := micros(r.now - p.movedAt)
	return min(max(early, stalled/8, quickestPoll), slowestTurn*time.Duration(turns))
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
