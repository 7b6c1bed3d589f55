// Package faultproxy puts a faulty network between a client and a TCP server.
//
// A [Proxy] listens on loopback and forwards to one server. A [Set] gives one
// client a Proxy for each server that it dials. Both have the same [Controls].
// Bytes are never altered or reordered within a connection, so every fault is
// one that a real network can cause, and TLS passes through.
package faultproxy

import (
	"context"
	"fmt"
	"net"
	"sync"
)

// A Proxy forwards connections to one server. It is safe for concurrent use.
type Proxy struct {
	Controls
	target   string
	listener net.Listener
	stop     context.CancelFunc
	running  sync.WaitGroup

	mu      sync.Mutex
	faults  faults
	changed chan struct{} // closed and replaced when a fault ends
	links   map[*link]struct{}
	stats   Stats
}

// New starts a healthy proxy to the server at target, a host and port.
func New(target string) (*Proxy, error) { return start(target, faults{}) }

func start(target string, initial faults) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("fault proxy for %s: %w", target, err)
	}
	ctx, stop := context.WithCancel(context.Background())
	p := &Proxy{
		target: target, listener: listener, stop: stop,
		faults: initial, changed: make(chan struct{}), links: map[*link]struct{}{},
	}
	p.each = func(f func(*Proxy)) {
		p.mu.Lock()
		defer p.mu.Unlock()
		f(p)
	}
	p.running.Go(func() { p.accept(ctx) })
	return p, nil
}

// Addr is the address that clients dial in place of the server's.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Close resets every connection, drops what is held back, and waits for the
// proxy's goroutines. It may be called again.
func (p *Proxy) Close() {
	p.stop()
	_ = p.listener.Close() // fails only when closed already
	p.running.Wait()
}

func (p *Proxy) accept(ctx context.Context) {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		l := newLink(ctx, p, client.(*net.TCPConn))
		p.mu.Lock()
		p.stats.Accepted++
		p.links[l] = struct{}{}
		if p.faults.refusing {
			l.reset()
		}
		p.mu.Unlock()
		p.running.Go(func() {
			l.run()
			p.mu.Lock()
			defer p.mu.Unlock()
			delete(p.links, l)
		})
	}
}
