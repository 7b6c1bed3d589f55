package redlock

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/redisnode"
	"github.com/interlock-go/interlock/internal/sleep"
)

// tryRounds is how many further rounds a try that has some votes stays in line
// for, so that racing tries on a free key do not all come away with nothing.
const tryRounds = 4

var errVotesLost = errors.New("the majority that granted the lock did not confirm its token")

// A bid is a request on its way through one Acquire.
type bid struct {
	req    driver.Request
	ballot *ballot
	result *driver.Result
}

func (s *store) Acquire(ctx context.Context, reqs []driver.Request) ([]driver.Result, error) {
	results, bids := make([]driver.Result, len(reqs)), make([]*bid, len(reqs))
	all := make([]bid, len(reqs))
	for i, req := range reqs {
		all[i] = bid{req: req, result: &results[i]}
		bids[i] = &all[i]
	}
	s.round(ctx, bids, false)
	split := s.splitTries(bids)
	for round := 0; round < tryRounds && len(split) > 0 && ctx.Err() == nil; round++ {
		sleep.For(ctx, rand.N(time.Millisecond<<round))
		s.round(ctx, split, true)
		split = slices.DeleteFunc(split, func(b *bid) bool { return b.result.Status != driver.Queued })
	}
	s.withdrawTries(ctx, bids)
	return results, nil
}

// round asks every server once, and sets each bid's result.
func (s *store) round(ctx context.Context, bids []*bid, mustQueue bool) {
	asks, tallies := make([]redisnode.Ask, len(bids)), newTallies(len(bids), len(s.lanes))
	ballots, now := make([]*ballot, len(bids)), time.Now()
	s.mu.Lock()
	for i, b := range bids {
		b.ballot, asks[i] = s.nextRound(b.req, tallies[i], now)
		ballots[i] = b.ballot
		asks[i].Queue = asks[i].Queue || mustQueue
	}
	s.mu.Unlock()

	count := countInto(tallies)
	s.conduct(ctx, &poll{
		word:     func(least int64) redisnode.Call { return s.scripts.Acquire(asks, least) },
		patience: s.patience,
		count: func(server int, call *redisnode.Call) {
			count(server, call)
			for _, b := range ballots {
				b.notify()
			}
		},
		decided: func() bool { return !slices.ContainsFunc(tallies, undecided) },
	})
	s.confirm(ctx, s.settle(bids))
}

// undecided is false once a tally is won, or is sure to wait. A try that is Busy
// hears everyone out, to learn whether it has any vote to give back.
func undecided(t tally) bool {
	_, won := t.agreed()
	return !won && t.count(driver.Queued) < t.quorum()
}

// settle reads the votes. It returns the bids that have a majority, but for
// different tokens.
func (s *store) settle(bids []*bid) (unconfirmed []*bid) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range bids {
		votes := b.ballot.votes
		switch grant, agreed := votes.agreed(); {
		case agreed:
			*b.result = s.win(b.req.ID, b.ballot, grant.token, min(grant.tokens, b.req.Tokens))
		case votes.count(driver.Granted) >= s.quorum:
			b.result.Token = votes.highestToken()
			unconfirmed = append(unconfirmed, b)
		case !votes.answered():
			*b.result = s.failure(votes)
			if b.result.Status == driver.Refused && b.ballot.round == 1 {
				delete(s.ballots, b.req.ID) // no release will follow
			} else {
				b.result.Status = driver.Failed
			}
		case b.req.Queue:
			*b.result = s.queued(b.ballot)
		default:
			*b.result = driver.Result{Status: driver.Queued} // until withdrawTries
		}
	}
	return unconfirmed
}

// confirm writes each bid's highest token back. Any later majority shares a
// server with this one, so the token is safe to use once a majority has it.
func (s *store) confirm(ctx context.Context, bids []*bid) {
	if len(bids) == 0 {
		return
	}
	labels, tokens := make([]driver.Label, len(bids)), 1
	for i, b := range bids {
		labels[i], tokens = driver.Label{Ref: b.req.Ref, Token: b.result.Token, Note: b.req.Note}, max(tokens, b.req.Tokens)
	}
	results := s.label(ctx, labels, tokens)
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, b := range bids {
		if results[i].Status == driver.Granted {
			*b.result = s.win(b.req.ID, b.ballot, b.result.Token, b.req.Tokens)
		} else {
			*b.result = driver.Result{Status: driver.Failed, Err: errors.Join(errVotesLost, results[i].Err)}
		}
	}
}

func (b *bid) isFailedTry() bool { return !b.req.Queue && b.result.Status == driver.Queued }

func (s *store) splitTries(bids []*bid) (split []*bid) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range bids {
		if b.isFailedTry() && b.ballot.votes.count(driver.Granted) > 0 {
			split = append(split, b)
		}
	}
	return split
}

// withdrawTries answers Busy to the tries that did not win, and takes back any
// entries that they made. The lanes repeat that to servers that miss it.
func (s *store) withdrawTries(ctx context.Context, bids []*bid) {
	var refs []driver.Ref
	placed := false
	s.mu.Lock()
	for _, b := range bids {
		if !b.isFailedTry() {
			continue
		}
		b.result.Status = driver.Busy
		delete(s.ballots, b.req.ID)
		votes, stayed := b.ballot.votes, b.ballot.round > 1
		if stayed || votes.count(driver.Busy, driver.Refused) < len(votes) {
			refs = append(refs, b.req.Ref)
		}
		placed = placed || stayed || votes.count(driver.Granted) > 0
	}
	s.mu.Unlock()
	if len(refs) == 0 {
		return
	}
	p := s.releasing(refs)
	p.patience = s.patience
	if placed {
		s.conduct(ctx, p)
	} else {
		s.launch(ctx, p) // only a server that has not answered can have one
	}
}
