package redlock

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/redisnode"
	"github.com/interlock-go/interlock/internal/sleep"
)

const (
	maxBacklog  = 1024 // polls that wait for one server
	maxOwed     = 4096 // releases kept for a server that missed them
	redialPause = 20 * time.Millisecond
)

var errBacklog = redisnode.Refusal(errors.New("it has not answered earlier calls"))

// A lane carries calls to one server, strictly in order. A caller moves on once a
// majority has answered, so without it a release could overtake its own acquire
// on a slower server. Calls that gather during a round trip share the next.
type lane struct {
	store *store
	index int
	node  *redisnode.Node
	inbox *redisnode.Inbox
	wake  chan struct{}

	// Guarded by store.mu.
	backlog   []*poll
	busySince time.Time // zero when idle
	failing   bool
	runID     string
	owed      []driver.Ref
	owedUntil time.Time
}

// stalled reports whether waiting for this server is likely to be in vain.
func (l *lane) stalled(now time.Time) bool {
	return l.failing || !l.busySince.IsZero() && now.Sub(l.busySince) >= l.store.patience
}

func (l *lane) add(p *poll) {
	if len(l.backlog) >= maxBacklog {
		l.answer(p, errBacklog)
		return
	}
	l.backlog = append(l.backlog, p)
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// answer hands p this server's reply, or else err.
func (l *lane) answer(p *poll, err error) {
	call := &p.calls[l.index]
	if err != nil {
		call.Err = err
	}
	if call.Err != nil && len(p.releases) > 0 && len(l.owed) < maxOwed {
		l.owed, l.owedUntil = append(l.owed, p.releases...), time.Now().Add(l.store.TTL)
	}
	p.hear(l.index)
}

func (l *lane) run(ctx context.Context) {
	var retry <-chan time.Time
	for admitted := false; ; {
		select {
		case <-l.wake:
		case <-retry:
		case <-ctx.Done():
			return
		}
		polls, owed := l.take()
		var err error
		if !admitted || slices.ContainsFunc(polls, (*poll).isProbe) {
			err = l.admit(ctx)
		}
		if admitted = err == nil; admitted {
			admitted = l.send(ctx, polls, owed)
		}
		if retry = nil; l.finish(polls, err, admitted, len(owed)) {
			retry = time.After(redisnode.Poll)
		}
		if err != nil {
			sleep.For(ctx, redialPause)
		}
	}
}

// take returns the polls that are still worth sending, and the releases owed.
func (l *lane) take() (polls []*poll, owed []driver.Ref) {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	l.busySince = time.Now()
	polls = slices.DeleteFunc(l.backlog, func(p *poll) bool {
		late := l.busySince.After(p.deadline)
		if late {
			l.answer(p, errBacklog)
		}
		return late
	})
	if l.backlog = nil; l.busySince.After(l.owedUntil) {
		l.owed = nil // the entries have expired
	}
	return polls, slices.Clip(l.owed)
}

// admit checks the server before its first vote, and again after any failure.
func (l *lane) admit(ctx context.Context) error {
	s := l.store
	limit := s.TTL / 5
	if l.runID == "" {
		limit = s.Timeout() // no lease depends on this server yet
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	info, err := l.node.Info(ctx)
	if err == nil {
		err = info.Check(s.Settings, s.scripts.Layout)
	}
	if err != nil {
		return redisnode.Refusal(err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, other := range s.lanes {
		if other != l && other.runID != "" && other.runID == info.RunID() {
			return redisnode.Refusal(errSameServer(other.node.Addr(), l.node.Addr()))
		}
	}
	l.runID = info.RunID()
	return nil
}

// send reports whether every call succeeded.
func (l *lane) send(ctx context.Context, polls []*poll, owed []driver.Ref) bool {
	calls := make([]*redisnode.Call, 0, len(polls))
	for _, p := range polls {
		if !p.isProbe() {
			calls = append(calls, &p.calls[l.index])
		}
	}
	if len(owed) > 0 {
		calls = append(calls, new(l.store.scripts.Release(owed, 0)))
	}
	ctx, cancel := context.WithTimeout(ctx, l.store.TTL/5)
	defer cancel()
	l.node.Run(ctx, l.inbox.Name, calls)
	return !slices.ContainsFunc(calls, func(c *redisnode.Call) bool { return c.Err != nil })
}

// finish answers the polls of a round trip, and reports whether releases are still owed.
func (l *lane) finish(polls []*poll, err error, ok bool, repaid int) bool {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	l.busySince, l.failing = time.Time{}, !ok
	if ok {
		l.owed = l.owed[repaid:]
	}
	for _, p := range polls {
		l.answer(p, err)
	}
	return len(l.owed) > 0
}
