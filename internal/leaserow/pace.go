package leaserow

import "time"

const (
	// quickestPoll is in effect no pause, but a Retry of zero would mean a slow poll.
	quickestPoll = time.Microsecond
	// pollPerTurn bounds a pause, for each turn ahead, in case a slow line speeds up.
	pollPerTurn = 25 * time.Millisecond
)

// A pace follows how fast a line moves, so that a waiter polls seldom while it
// is far back and often when it is next.
type pace struct {
	turns   int   // ahead of the waiter when it last looked
	movedAt int64 // when that last changed, by the server's clock
	perTurn time.Duration
}

func (p *pace) nextPoll(r row, place int) time.Duration {
	turns := r.line.turnsBefore(place)
	switch sinceMoved := micros(r.now - p.movedAt); {
	case p.turns == 0 || turns > p.turns:
		// The front of the line has been in it for about one turn of everybody's.
		p.perTurn, p.movedAt = micros(r.now-r.line[0].since)/time.Duration(turns+1), r.now
	case turns < p.turns:
		p.perTurn, p.movedAt = sinceMoved/time.Duration(p.turns-turns), r.now
	default:
		p.perTurn = max(p.perTurn, sinceMoved)
	}
	p.turns = turns

	// Wake early: oversleeping holds up the whole line, and a poll is only a read.
	pause := p.perTurn * time.Duration(turns-1) * 2 / 3
	if turns == 1 {
		pause = micros(r.now-p.movedAt) / 8
	}
	return min(max(pause, quickestPoll), pollPerTurn*time.Duration(turns))
}

func micros(n int64) time.Duration { return time.Duration(n) * time.Microsecond }
