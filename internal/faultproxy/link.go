package faultproxy

import (
	"bytes"
	"context"
	"net"
	"sync"
	"time"
)

const (
	chunkSize = 32 << 10
	backlog   = 256 // chunks held in each direction before the sender is slowed
)

// A link is one client connection and its counterpart to the server.
type link struct {
	proxy  *Proxy
	client *net.TCPConn
	ctx    context.Context // ends when the link is reset
	reset  context.CancelFunc

	// Guarded by proxy.mu.
	asked  bool  // the client spoke last
	doomed *Trap // takes the next reply
}

// A chunk is the bytes of one read, on their way.
type chunk struct {
	data []byte
	due  time.Time // zero without latency
	trap *Trap
}

func newLink(ctx context.Context, p *Proxy, client *net.TCPConn) *link {
	l := &link{proxy: p, client: client}
	l.ctx, l.reset = context.WithCancel(ctx)
	return l
}

// run forwards until the server's end of stream has reached the client, or the
// link is reset.
func (l *link) run() {
	var pumps sync.WaitGroup
	defer pumps.Wait()
	defer l.reset()
	defer abort(l.client)

	requests := make(chan chunk, backlog)
	pumps.Go(func() { l.read(l.client, Requests, requests) })
	if !l.await(Requests) {
		return
	}
	conn, err := new(net.Dialer).DialContext(l.ctx, "tcp", l.proxy.target)
	if err != nil {
		return
	}
	server := conn.(*net.TCPConn)
	defer abort(server)

	replies := make(chan chunk, backlog)
	pumps.Go(func() { l.read(server, Replies, replies) })
	pumps.Go(func() {
		if l.write(server, Requests, requests) {
			_ = server.CloseWrite() // the server may have gone already
		}
	})
	pumps.Go(func() {
		if l.write(l.client, Replies, replies) {
			_ = l.client.Close() // gently, so that the last reply arrives
			l.reset()
		}
	})
	<-l.ctx.Done()
}

// abort closes conn with a TCP reset.
func abort(conn *net.TCPConn) {
	_ = conn.SetLinger(0)
	_ = conn.Close()
}

// read queues what src sends, and closes the queue at its end.
func (l *link) read(src net.Conn, d Direction, queue chan<- chunk) {
	defer close(queue)
	buf := make([]byte, chunkSize)
	for {
		n, err := src.Read(buf)
		if n > 0 {
			select {
			case queue <- l.admit(d, bytes.Clone(buf[:n])):
			case <-l.ctx.Done():
				return
			}
		}
		if err != nil {
			return
		}
	}
}

// admit counts data and decides its fate.
func (l *link) admit(d Direction, data []byte) chunk {
	p := l.proxy
	p.mu.Lock()
	defer p.mu.Unlock()
	c := chunk{data: data}
	if d == Requests {
		p.stats.Requests++
		l.asked = true
		if t := p.faults.catch(data); t != nil && t.hold {
			c.trap = t
		} else if t != nil {
			l.doomed = t
		}
		return c
	}
	if l.asked {
		p.stats.RoundTrips++
	}
	c.trap = l.doomed
	l.asked, l.doomed = false, nil
	if p.faults.latency > 0 {
		c.due = time.Now().Add(p.faults.latency)
	}
	return c
}

// write delivers the queue to dst, and reports whether its end is to be
// delivered too.
func (l *link) write(dst net.Conn, d Direction, queue <-chan chunk) bool {
	var clock sleeper
	defer clock.close()
	for c := range queue {
		if c.trap != nil && !l.pass(c.trap) {
			return false
		}
		if !c.due.IsZero() {
			clock.sleep(l.ctx, time.Until(c.due))
		}
		if !l.await(d) {
			return false
		}
		// A peer that has gone shows as the end of its own stream. Until then the
		// other direction must go on, so that a late request is still delivered.
		_, _ = dst.Write(c.data)
	}
	return l.await(d)
}

// pass springs t, and reports whether the chunk that set it off goes on.
func (l *link) pass(t *Trap) bool {
	if t.isReleased() {
		return true
	}
	t.spring()
	if !t.hold {
		l.reset()
		return false
	}
	select {
	case <-t.released:
		return true
	case <-l.ctx.Done():
		return false
	}
}

// await blocks while d is stalled, and reports whether the link still lives.
func (l *link) await(d Direction) bool {
	for p := l.proxy; l.ctx.Err() == nil; {
		p.mu.Lock()
		stalled, changed := p.faults.stalled&d != 0, p.changed
		p.mu.Unlock()
		if !stalled {
			return l.ctx.Err() == nil // Reset may have come just before Heal
		}
		select {
		case <-changed:
		case <-l.ctx.Done():
		}
	}
	return false
}
