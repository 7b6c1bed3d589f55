package redlock

import (
	"context"
	"slices"
	"time"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/redisnode"
)

// A poll is one call, put to every server. Its functions run under store.mu.
type poll struct {
	// word makes the call, given the least token that it should grant. Without it
	// the poll is a probe, which only checks each server.
	word func(least int64) redisnode.Call
	// count takes a server's answer, even one that comes after conduct has returned.
	count func(server int, call *redisnode.Call)
	// decided reports whether further answers cannot matter.
	decided func() bool
	// patience, if set, bounds the wait for the rest once a majority has answered
	// or cannot. Stalled servers are then not waited for at all.
	patience time.Duration
	// releases are repeated to a server that misses the call.
	releases []driver.Ref

	store          *store
	deadline       time.Time
	calls          []redisnode.Call
	heard          []bool
	answers, fails int
	timer          *time.Timer
	done           chan struct{}
	ended          bool
}

func (p *poll) isProbe() bool { return p.word == nil }

// conduct returns when p is decided, its patience is spent, or ctx ends.
func (s *store) conduct(ctx context.Context, p *poll) {
	s.launch(ctx, p)
	select {
	case <-p.done:
	case <-ctx.Done():
	case <-s.crew.Dismissed():
	}
}

// launch queues p for all servers in one step. They then see this client's calls
// in the same order, which is what makes them pick the same tokens.
func (s *store) launch(ctx context.Context, p *poll) {
	now := time.Now()
	p.store, p.done, p.heard = s, make(chan struct{}), make([]bool, len(s.lanes))
	var bounded bool
	if p.deadline, bounded = ctx.Deadline(); !bounded {
		p.deadline = now.Add(s.Timeout())
	}
	var call redisnode.Call
	if !p.isProbe() {
		call = p.word(max(now.UnixMicro(), s.nextToken.Load()))
	}
	p.calls = slices.Repeat([]redisnode.Call{call}, len(s.lanes))
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.lanes {
		l.add(p)
	}
}

func (p *poll) hear(server int) {
	if p.heard[server] = true; p.calls[server].Err == nil {
		p.answers++
	} else {
		p.fails++
	}
	if p.count != nil {
		p.count(server, &p.calls[server])
	}
	s := p.store
	switch {
	case p.ended:
	case p.answers+p.fails == len(s.lanes) || p.decided != nil && p.decided():
		p.end()
	case p.patience == 0 || p.answers < s.quorum && len(s.lanes)-p.fails >= s.quorum:
	case !p.awaitsAnyone():
		p.end()
	case p.timer == nil:
		p.timer = time.AfterFunc(p.patience, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			p.end()
		})
	}
}

// awaitsAnyone is generous to servers when there is no majority: their errors
// tell a refusal from an unknown outcome.
func (p *poll) awaitsAnyone() bool {
	now := time.Now()
	return p.answers < p.store.quorum || slices.ContainsFunc(p.store.lanes, func(l *lane) bool { return !p.heard[l.index] && !l.stalled(now) })
}

func (p *poll) end() {
	if p.timer != nil {
		p.timer.Stop()
	}
	if !p.ended {
		p.ended = true
		close(p.done)
	}
}

// errs returns each server's error so far.
func (p *poll) errs() []error {
	p.store.mu.Lock()
	defer p.store.mu.Unlock()
	errs := make([]error, len(p.calls))
	for i := range errs {
		if errs[i] = errNoAnswer; p.heard[i] {
			errs[i] = p.calls[i].Err
		}
	}
	return errs
}

// countInto returns a count function that fills a tally for each item.
func countInto(tallies []tally) func(int, *redisnode.Call) {
	return func(server int, call *redisnode.Call) {
		for i, t := range tallies {
			t.record(server, voteOf(call.Result(i)))
		}
	}
}

// decide conducts p over some items, until outcome is not Failed for any.
func (s *store) decide(ctx context.Context, p *poll, items int, outcome func(item int, t tally) driver.Status) []driver.Result {
	if items == 0 {
		return nil
	}
	tallies := newTallies(items, len(s.lanes))
	p.count = countInto(tallies)
	p.decided = func() bool {
		for i, t := range tallies {
			if outcome(i, t) == driver.Failed {
				return len(s.lanes)-p.fails < s.quorum
			}
		}
		return true
	}
	s.conduct(ctx, p)

	s.mu.Lock()
	defer s.mu.Unlock()
	results := make([]driver.Result, items)
	for i, t := range tallies {
		if results[i].Status = outcome(i, t); results[i].Status == driver.Failed {
			results[i] = s.failure(t)
		}
	}
	return results
}
