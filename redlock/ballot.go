package redlock

import (
	"context"
	"slices"
	"time"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/redisnode"
)

// firstSplitWait is how long a contender with some votes first waits for the
// rest, which in a plain hand-over are already on their way.
const firstSplitWait = 2 * time.Millisecond

// A ballot is one attempt's bid for a majority. It is guarded by store.mu.
//
// Every server orders its line by the same tickets, but a free lock goes to
// whoever comes first, so votes can split. Each ask is therefore a new round, in
// which the contender gives up its votes and gets back those that no earlier
// ticket wants: the earliest ticket soon has them all. Only the current round's
// votes count, and servers ignore an older round, so a late request or message
// can neither take a counted vote away nor bring a lost one back.
type ballot struct {
	ticket int64
	round  int
	asked  time.Time // before the round was sent
	votes  tally

	splitWait time.Duration
	doubted   bool          // a message may have been missed
	changed   chan struct{} // made once it is queued
}

func (b *ballot) notify() {
	select {
	case b.changed <- struct{}{}:
	default:
	}
}

// nextRound starts a round for req, whose votes will be in t.
func (s *store) nextRound(req driver.Request, t tally, now time.Time) (*ballot, redisnode.Ask) {
	b := s.ballots[req.ID]
	if b == nil {
		b = &ballot{ticket: now.UnixMicro()}
		s.ballots[req.ID] = b
	}
	if b.votes.count(driver.Granted) == 0 {
		b.splitWait = firstSplitWait
	} else {
		b.splitWait = min(2*b.splitWait, s.TTL)
	}
	b.round++
	b.asked, b.votes, b.doubted = now, t, false
	return b, redisnode.Ask{Request: req, Ticket: b.ticket, Round: b.round}
}

// win ends a ballot whose tokens are below the floor of a majority.
func (s *store) win(id string, b *ballot, token int64, tokens int) driver.Result {
	delete(s.ballots, id)
	s.nextToken.Store(max(s.nextToken.Load(), token+int64(tokens)))
	return driver.Result{Status: driver.Granted, Token: token, Tokens: tokens, Expires: s.expiry(b.asked)}
}

// queued is the answer for a ballot that has to wait.
func (s *store) queued(b *ballot) driver.Result {
	if b.changed == nil {
		b.changed = make(chan struct{}, 1)
	}
	listening := 0
	for _, l := range s.lanes {
		if l.inbox.Listen() {
			listening++
		}
	}
	r := driver.Result{Status: driver.Queued, Expires: s.expiry(b.asked)}
	if listening < s.quorum || slices.ContainsFunc(b.votes, func(v vote) bool { return v.foreign }) {
		r.Retry = redisnode.Poll
	}
	return r
}

func (s *store) deliver(server int, g redisnode.Grant) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if b := s.ballots[g.ID]; b != nil && b.round == g.Round {
		b.votes.record(server, voteOf(g.Result))
		b.notify()
	}
}

func (s *store) doubtBallots() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range s.ballots {
		b.doubted = true
		b.notify()
	}
}

// Wait collects pushed votes, and returns early when a new round is due.
func (s *store) Wait(ctx context.Context, ref driver.Ref) driver.Result {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := s.ballots[ref.ID]
	if b == nil || b.changed == nil {
		return driver.Result{}
	}
	// A grant lasts from its round, so a round must not grow old.
	due := b.asked.Add(s.TTL / 8)
	timer := time.NewTimer(time.Until(due))
	defer timer.Stop()
	for time.Now().Before(due) && ctx.Err() == nil {
		if grant, ok := b.votes.agreed(); ok {
			return s.win(ref.ID, b, grant.token, grant.tokens)
		}
		votes := b.votes.count(driver.Granted)
		if b.doubted || votes == len(b.votes) {
			break
		}
		if votes >= s.quorum {
			b.splitWait = firstSplitWait // only the token is in doubt
		}
		if soon := time.Now().Add(b.splitWait); votes > 0 && soon.Before(due) {
			due = soon
			timer.Reset(b.splitWait)
		}
		s.mu.Unlock()
		select {
		case <-b.changed:
		case <-timer.C:
		case <-ctx.Done():
		}
		s.mu.Lock()
	}
	return driver.Result{}
}
