package faultproxy

import "time"

// A Direction is one or both halves of a connection.
type Direction uint8

// The directions.
const (
	Requests Direction = 1 << iota // from the client to the server
	Replies                        // from the server to the client
	Both     = Requests | Replies
)

// faults is what is wrong with a proxy now.
type faults struct {
	stalled  Direction
	refusing bool
	latency  time.Duration
	trap     *Trap
	skip     int // matching requests to pass before trap springs
}

// Controls cause and end faults, on one Proxy or on all of a Set. Each takes
// effect before it returns.
type Controls struct {
	each func(func(*Proxy)) // calls with the proxy's mutex held
}

// Stall makes a black hole of one direction or both, on new connections too.
// Sockets stay open, and neither side learns that the other has closed. What is
// sent meanwhile arrives after Heal, as TCP would have it, unless Reset comes
// first.
func (c Controls) Stall(d Direction) {
	c.each(func(p *Proxy) { p.faults.stalled |= d })
}

// Reset aborts every open connection, and drops what was on its way.
func (c Controls) Reset() { c.each((*Proxy).resetLinks) }

// Refuse is a server that is down: it resets every open connection, and each
// new one until Heal.
func (c Controls) Refuse() {
	c.each(func(p *Proxy) {
		p.faults.refusing = true
		p.resetLinks()
	})
}

// Heal ends Stall and Refuse. Latency and traps stay as they are.
func (c Controls) Heal() {
	c.each(func(p *Proxy) {
		p.faults.stalled, p.faults.refusing = 0, false
		if p.changed != nil {
			close(p.changed)
			p.changed = make(chan struct{})
		}
	})
}

// SetLatency adds rtt to every round trip; zero takes it away. Each reply is
// delayed from its own arrival, so pipelined traffic stays pipelined. On Linux
// the delay is good to tens of microseconds, elsewhere to the system's timers.
func (c Controls) SetLatency(rtt time.Duration) {
	c.each(func(p *Proxy) { p.faults.latency = rtt })
}

// Stats counts traffic since the start. The proxy knows no protocol, so
// commands that are sent together count as one request.
type Stats struct {
	Requests   int // bursts of bytes from the client
	RoundTrips int // times that the server spoke after the client had
	Accepted   int // connections ever made
	Open       int // connections now
}

// Stats returns the counts so far.
func (c Controls) Stats() Stats {
	var sum Stats
	c.each(func(p *Proxy) {
		sum.Requests += p.stats.Requests
		sum.RoundTrips += p.stats.RoundTrips
		sum.Accepted += p.stats.Accepted
		sum.Open += len(p.links)
	})
	return sum
}

func (p *Proxy) resetLinks() {
	for l := range p.links {
		l.reset()
	}
}
