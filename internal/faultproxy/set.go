package faultproxy

import (
	"net"
	"sync"
)

// A Set is one client's network: a Proxy for each server, started on demand.
// Its Controls apply to every server, including those first dialled later; use
// [Set.Proxy] for a fault on one. It is safe for concurrent use.
type Set struct {
	Controls

	mu      sync.Mutex
	proxies map[string]*Proxy // by the server's address
	model   Proxy             // never started; holds the faults for the next proxy
	closed  bool
}

// NewSet returns a healthy network with no servers yet.
func NewSet() *Set {
	s := &Set{proxies: map[string]*Proxy{}}
	s.each = func(f func(*Proxy)) {
		s.mu.Lock()
		defer s.mu.Unlock()
		f(&s.model)
		for _, p := range s.proxies {
			p.each(f)
		}
	}
	return s
}

// Route returns the address to dial in place of addr. It suits both URLs and a
// client's dial hook, since an address that it returned maps to itself. If no
// proxy can be started, it returns an address that cannot be dialled.
func (s *Set) Route(addr string) string {
	p, err := s.Proxy(addr)
	if err != nil {
		return "127.0.0.1:0"
	}
	return p.Addr()
}

// Proxy returns the proxy for the server at addr, starting it if need be.
func (s *Set) Proxy(addr string) (*Proxy, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, net.ErrClosed
	}
	for target, p := range s.proxies {
		if addr == target || addr == p.Addr() {
			return p, nil
		}
	}
	p, err := start(addr, s.model.faults)
	if err != nil {
		return nil, err
	}
	s.proxies[addr] = p
	return p, nil
}

// Close closes every proxy. It may be called again.
func (s *Set) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for _, p := range s.proxies {
		p.Close()
	}
}
