//go:build linux

package main

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/interlock-go/interlock/internal/faultproxy"
)

// now reads the one clock that all processes on the host share and that never steps.
func now() time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &t) // it fails only for an unknown clock
	return time.Duration(t.Nano())
}

// A Hold is one lease, as its worker saw it. The times are from now.
type Hold struct {
	ID, Key      string
	Shared       bool
	Token        int64
	TTL          time.Duration
	From, Until  time.Duration // Err was nil throughout
	Told         time.Duration // when its context ended, if the worker was listening
	Stalled      bool          // the worker had not been running just before that
	Store, Cause string        // what granted it, and why it was lost
	Lost         bool
	Unlocked     time.Duration // just before the call; zero if the worker died first
}

// A Reading is the register's answer to a read.
type Reading struct {
	Accepted bool
	Value    int64
}

// An Update is a write to the register of the hold's key.
type Update struct {
	Hold  Hold
	Value int64
}

// A register is a counter that refuses a token below a writer's that it has
// seen. A writer's read raises the fence too, or an older one could still write
// between that read and its write.
type register struct{ fence, value int64 }

// A history is all that the workers of one run have reported.
type history struct {
	mu        sync.Mutex
	holds     map[string]Hold
	registers map[string]register
	lastGrant map[string]time.Duration // by key, and by worker
	fenced    int
	problems  []string
}

func newHistory() *history {
	return &history{holds: map[string]Hold{}, registers: map[string]register{}, lastGrant: map[string]time.Duration{}}
}

func (h *history) grants() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.holds)
}

// idleSince returns those of the keys and workers that have had no grant since then.
func (h *history) idleSince(then time.Duration, names []string) []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return h.lastGrant[name] > then })
}

func (h *history) all() []Hold {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Values(h.holds))
}

// A Referee serves one worker, over net/rpc.
type Referee struct {
	history *history
	name    string
	network *faultproxy.Set
	end     <-chan struct{}
}

func (r *Referee) Read(hold Hold, reply *Reading) error {
	h := r.history
	h.mu.Lock()
	defer h.mu.Unlock()
	h.holds[hold.ID] = hold
	h.lastGrant[hold.Key], h.lastGrant[r.name] = max(h.lastGrant[hold.Key], hold.From), max(h.lastGrant[r.name], hold.From)
	reg := h.registers[hold.Key]
	if hold.Token < reg.fence {
		h.fenced++
		return nil
	}
	if !hold.Shared {
		h.registers[hold.Key] = register{hold.Token, reg.value}
	}
	*reply = Reading{Accepted: true, Value: reg.value}
	return nil
}

func (r *Referee) Write(u Update, _ *bool) error {
	h := r.history
	h.mu.Lock()
	defer h.mu.Unlock()
	reg := h.registers[u.Hold.Key]
	if u.Hold.Token < reg.fence {
		h.fenced++
		return nil
	}
	if u.Value != reg.value+1 {
		h.problems = append(h.problems, fmt.Sprintf("lost update: %+v wrote %d over %d", u.Hold, u.Value, reg.value))
	}
	h.registers[u.Hold.Key] = register{u.Hold.Token, u.Value}
	return nil
}

// Extend notes that a hold is still valid. It may overtake or trail other calls.
func (r *Referee) Extend(hold Hold, _ *bool) error {
	h := r.history
	h.mu.Lock()
	defer h.mu.Unlock()
	if known := h.holds[hold.ID]; hold.Until > known.Until {
		known.Until = hold.Until
		h.holds[hold.ID] = known
	}
	return nil
}

func (r *Referee) Finish(hold Hold, _ *bool) error {
	r.history.mu.Lock()
	defer r.history.mu.Unlock()
	r.history.holds[hold.ID] = hold
	return nil
}

func (r *Referee) Route(addr string, via *string) error { //nolint:unparam // net/rpc needs the error
	*via = r.network.Route(addr)
	return nil
}

// AwaitEnd returns when the worker should stop.
func (r *Referee) AwaitEnd(bool, *bool) error { //nolint:unparam // net/rpc needs the error
	<-r.end
	return nil
}
