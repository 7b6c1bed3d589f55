package etcd

import (
	"context"
	"slices"
	"time"

	"github.com/interlock-go/interlock/driver"
)

// An ask is one attempt's part in one call. Most are answered by one Txn.
type ask struct {
	*attempt
	result   *driver.Result
	path     string // as of this round
	answered bool
	entering bool // this round makes the entry
	thorough bool // a glance did not settle it: read the whole queue
	woken    bool // its blocker has gone, so a grant is likely
	local    bool // one member's word may do for this round
}

func (k *ask) answer(r driver.Result) { *k.result, k.answered = r, true }

func (s *store) Acquire(ctx context.Context, reqs []driver.Request) ([]driver.Result, error) {
	results := make([]driver.Result, len(reqs))
	asks, err := s.track(ctx, reqs, results)
	if err != nil {
		return nil, err
	}
	inTxns(asks, func(asks []*ask) {
		s.settle(ctx, asks)
		s.withdrawBusy(ctx, asks)
	})
	return results, nil
}

// track finds or makes the attempt of each request.
func (s *store) track(ctx context.Context, reqs []driver.Request, results []driver.Result) ([]*ask, error) {
	// A delete that is still on its way must not meet an entry that has been granted.
	var leaving []*attempt
	s.mu.Lock()
	for _, req := range reqs {
		if a := s.attempts[req.ID]; a != nil && a.leaving {
			leaving = append(leaving, a)
		}
	}
	s.mu.Unlock()
	for _, r := range s.remove(ctx, leaving) {
		if r.Err != nil {
			return nil, r.Err
		}
	}

	now := time.Now()
	asks := make([]*ask, len(reqs))
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, req := range reqs {
		a := s.attempts[req.ID]
		if a == nil {
			a = &attempt{since: now.UnixMicro()}
			s.attempts[req.ID] = a
		}
		a.Request, a.keep = req, instantOf(now.Add(s.grantedTTL()))
		asks[i] = &ask{attempt: a, result: &results[i]}
	}
	return asks, nil
}

// settle sends rounds until every ask has its answer.
func (s *store) settle(ctx context.Context, asks []*ask) {
	for open := slices.Clone(asks); len(open) > 0; open = slices.DeleteFunc(open, func(k *ask) bool { return k.answered }) {
		// The heartbeat normally keeps the session fresh enough for a grant to be of use.
		sess, err := s.sessionWithin(ctx, s.grantedTTL()/3)
		if err == nil {
			err = s.round(ctx, sess, open)
		}
		if err != nil {
			for _, k := range open {
				k.answer(driver.Result{Err: err})
			}
		}
	}
}

// withdrawBusy makes good the promise that Busy leaves no entry.
func (s *store) withdrawBusy(ctx context.Context, asks []*ask) {
	var busy []*ask
	var attempts []*attempt
	for _, k := range asks {
		if k.result.Status == driver.Busy {
			busy, attempts = append(busy, k), append(attempts, k.attempt)
		}
	}
	for i, r := range s.remove(ctx, attempts) {
		if r.Err != nil {
			busy[i].answer(r)
		}
	}
}
