package faultproxy

import (
	"bytes"
	"sync"
)

// A Match picks a request. The zero value picks the next one.
type Match struct {
	Contains string // only requests with these bytes count
	Skip     int    // how many that count are let through first
}

// A Trap is a fault that waits for one request. On a Set it springs once for
// each server. A proxy has one trap at a time: a new one takes the place of one
// that has not sprung.
type Trap struct {
	contains []byte
	hold     bool
	sprung   chan struct{}
	released chan struct{}
	spring   func()
	release  func()
}

// DropReply lets a request reach the server, and resets its connection in place
// of the reply. The client cannot know whether the request took effect.
func (c Controls) DropReply(m Match) *Trap { return c.arm(m, false) }

// HoldRequest keeps a request, and all that follows it on its connection, from
// the server until [Trap.Release], even if the client has closed the connection
// by then. Other connections are not affected.
func (c Controls) HoldRequest(m Match) *Trap { return c.arm(m, true) }

func (c Controls) arm(m Match, hold bool) *Trap {
	t := &Trap{contains: []byte(m.Contains), hold: hold, sprung: make(chan struct{}), released: make(chan struct{})}
	t.spring = sync.OnceFunc(func() { close(t.sprung) })
	t.release = sync.OnceFunc(func() { close(t.released) })
	c.each(func(p *Proxy) { p.faults.trap, p.faults.skip = t, m.Skip })
	return t
}

// Sprung is closed once a reply has been dropped, or a request is being held.
func (t *Trap) Sprung() <-chan struct{} { return t.sprung }

// Release delivers what the trap holds, and disarms it if it has not sprung.
func (t *Trap) Release() { t.release() }

func (t *Trap) isReleased() bool {
	select {
	case <-t.released:
		return true
	default:
		return false
	}
}

// catch returns the trap that request sets off, if any.
func (f *faults) catch(request []byte) *Trap {
	t := f.trap
	if t == nil || !bytes.Contains(request, t.contains) {
		return nil
	}
	if f.skip--; f.skip >= 0 {
		return nil
	}
	f.trap = nil
	if t.isReleased() {
		return nil
	}
	return t
}
