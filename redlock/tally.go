package redlock

import (
	"errors"
	"fmt"
	"strings"

	"github.com/interlock-go/interlock/driver"
)

// A vote is one server's answer about one entry. The zero vote is still awaited.
type vote struct {
	status  driver.Status
	foreign bool // it waits behind another library's lock
	tokens  int
	token   int64
	err     error
}

func voteOf(r driver.Result) vote {
	return vote{status: r.Status, foreign: r.Retry > 0, tokens: r.Tokens, token: r.Token, err: r.Err}
}

func (v vote) awaited() bool { return v.status == driver.Failed && v.err == nil }

// A tally has each server's vote.
type tally []vote

func newTallies(items, servers int) []tally {
	votes, tallies := make([]vote, items*servers), make([]tally, items)
	for i := range tallies {
		tallies[i] = votes[i*servers : (i+1)*servers]
	}
	return tallies
}

// record keeps a grant, since its message can overtake the reply that said Queued.
func (t tally) record(server int, v vote) {
	if t[server].status != driver.Granted {
		t[server] = v
	}
}

func (t tally) quorum() int { return len(t)/2 + 1 }

func (t tally) count(statuses ...driver.Status) (n int) {
	for i := range t {
		for _, status := range statuses {
			if t[i].status == status {
				n++
			}
		}
	}
	return n
}

// unknown counts the servers that failed or have yet to answer.
func (t tally) unknown() int { return t.count(driver.Failed, driver.Refused) }

func (t tally) answered() bool { return len(t)-t.unknown() >= t.quorum() }

// agreed returns the grant, if a majority made it with the same token.
func (t tally) agreed() (grant vote, ok bool) {
	for _, v := range t {
		same := 0
		for i := range t {
			if t[i].status == driver.Granted && t[i].token == v.token {
				same++
			}
		}
		if same >= t.quorum() {
			return v, true
		}
	}
	return vote{}, false
}

func (t tally) highestToken() (token int64) {
	for i := range t {
		token = max(token, t[i].token)
	}
	return token
}

// renewal is the outcome of renewing an entry whose servers must say one of alive.
// It is Failed while the unknown votes could tip it.
func (t tally) renewal(alive ...driver.Status) driver.Status {
	switch n := t.count(alive...); {
	case n >= t.quorum():
		return alive[0]
	case n+t.unknown() < t.quorum():
		return driver.Gone
	default:
		return driver.Failed
	}
}

// release is the outcome of a release.
func (t tally) release() driver.Status {
	switch {
	case t.count(driver.Gone) >= t.quorum():
		return driver.Gone
	case t.answered():
		return driver.Released
	default:
		return driver.Failed
	}
}

var errNoAnswer = errors.New("no answer in time")

// noMajority explains the errors of some servers, by index. It is permanent only
// if such errors alone leave no majority.
func (s *store) noMajority(errs []error) error {
	var reasons []string
	var permanent []error
	for i, err := range errs {
		if err != nil {
			reasons = append(reasons, fmt.Sprintf("%s: %v", s.lanes[i].node.Addr(), err))
		}
		if driver.IsPermanent(err) {
			permanent = append(permanent, fmt.Errorf("%s: %w", s.lanes[i].node.Addr(), err))
		}
	}
	if len(errs)-len(permanent) < s.quorum {
		return permanent[0]
	}
	return fmt.Errorf("no majority of the %d servers: %s", len(errs), strings.Join(reasons, "; "))
}

// failure is the Result of a tally with too many unknown votes.
func (s *store) failure(t tally) driver.Result {
	errs := make([]error, len(t))
	for i, v := range t {
		if errs[i] = v.err; v.awaited() {
			errs[i] = errNoAnswer
		}
	}
	if t.count(driver.Refused) == len(t) {
		return driver.Result{Status: driver.Refused, Err: s.noMajority(errs)}
	}
	return driver.Result{Status: driver.Failed, Err: s.noMajority(errs)}
}
