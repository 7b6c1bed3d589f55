package leaserow

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/keyname"
)

var errLineFull = fmt.Errorf("%w: the key's holders and waiters fill the %d bytes of its row; use fewer Lockers, or shorter notes",
	driver.ErrUnavailable, MaxLine)

// An ask is one request on its way through Acquire.
type ask struct {
	attempt
	name     string
	entry    entry // as it would join
	queue    bool
	minToken int64

	joining  bool
	repeated bool  // an earlier call may have made the entry, so joining proves no expiry
	renewal  int64 // the expiry that this call has tried to write, by the server's clock
	result   *driver.Result
	answered bool
}

func (a *ask) answer(r driver.Result) { *a.result, a.answered = r, true }

// Acquire takes one statement for keys that are free, and one to poll. Anything
// else goes round again: join, read, and mend what the rows show.
func (s *Store) Acquire(ctx context.Context, reqs []driver.Request) ([]driver.Result, error) {
	results := make([]driver.Result, len(reqs))
	asks := make([]*ask, len(reqs))
	for i, req := range reqs {
		asks[i] = s.newAsk(req, &results[i])
	}
	slices.SortFunc(asks, func(a, b *ask) int { return strings.Compare(a.name, b.name) })

	fresh := time.Now().Add(s.ttl)
	steps := [...]func(context.Context, []*ask, time.Time) error{s.join, s.inspect}
	for i := 0; len(asks) > 0; i++ {
		err := steps[i%len(steps)](ctx, asks, fresh)
		asks = slices.DeleteFunc(asks, func(a *ask) bool { return a.answered })
		if err != nil {
			for _, a := range asks {
				a.answer(driver.Result{Status: driver.Failed, Err: err})
			}
			break
		}
	}
	return results, nil
}

func (s *Store) newAsk(req driver.Request, result *driver.Result) *ask {
	known, repeated := s.attempts.open(req.ID)
	return &ask{
		attempt: known,
		name:    keyname.Escape(req.Key),
		entry: entry{
			id: req.ID, tokens: max(req.Tokens, 1), shared: req.Shared,
			client: s.parts.Client, owner: req.Owner, note: req.Note,
		},
		queue:    req.Queue,
		minToken: req.MinToken,
		joining:  !repeated, // a retry looks first, since its last call may have been only slow
		repeated: repeated,
		result:   result,
	}
}

// join puts in line the asks that are not yet there. What it writes lasts until fresh.
func (s *Store) join(ctx context.Context, asks []*ask, fresh time.Time) error {
	asks = slices.DeleteFunc(slices.Clone(asks), func(a *ask) bool { return !a.joining })
	if len(asks) == 0 {
		return nil
	}
	arrivals := make([]Arrival, len(asks))
	for i, a := range asks {
		arrivals[i] = Arrival{
			Name: a.name, Mark: mark(a.entry.id), Tail: a.entry.tail(), Conflict: a.entry.conflict(),
			Queue: a.queue, Tokens: a.entry.tokens, MinToken: a.minToken, Crowded: a.crowded,
		}
	}
	s.pruner.used.Store(true)
	tokens, err := s.parts.Database.Join(ctx, arrivals)
	if err != nil {
		return err
	}
	for i, a := range asks {
		a.joining = false
		if !a.repeated || tokens[i] != 0 {
			a.expires = fresh
		}
		if a.entry.token = tokens[i]; a.entry.token != 0 {
			s.grant(a, a.entry, false)
		}
	}
	return nil
}

// inspect reads the rows, answers the asks that it can, and clears the way for the others.
func (s *Store) inspect(ctx context.Context, asks []*ask, fresh time.Time) error {
	names := make([]string, len(asks))
	for i, a := range asks {
		names[i] = a.name
	}
	rows, err := s.table.read(ctx, names)
	if err != nil {
		return err
	}
	if len(rows) == 0 {
		// A server may need the floor's row to join, and the store may have lost it.
		if _, err := s.parts.Database.Raise(ctx, driver.Floor, 0); err != nil {
			return err
		}
	}
	mends := edits{}
	for _, a := range asks {
		r := rows[a.name]
		place := r.line.find(a.entry.id)
		a.crowded = r.crowded()
		if place >= 0 && a.renewal != 0 && r.line[place].expires >= a.renewal {
			a.expires = fresh
		}
		switch evictions := r.line.evictions(r.now); {
		case r.err != nil:
			a.answer(driver.Result{Status: driver.Failed, Err: r.err})
		case len(evictions) > 0:
			// An expired entry counts until it is evicted, since a renewal may be on its way.
			mends[a.name] = evictions
		case place < 0:
			s.absent(a, r)
		case fresh.Sub(a.expires) > s.ttl*3/10: // the heartbeat has not seen to it
			a.renewal = max(r.now+s.ttl.Microseconds(), r.line[place].expires+1)
			mends.add(a.name, r.line[place].renewal(a.renewal))
		case place >= r.line.holders():
			a.answer(driver.Result{Status: driver.Queued, Expires: a.expires, Retry: s.attempts.queued(r, place, a.expires)})
		case r.line[place].token <= r.floor && !a.granted:
			// The floor has passed the tokens that were reserved on joining.
			l, last := r.line.reissue(place, max(r.token+1, r.floor+1, r.now))
			if err := s.table.swap(ctx, a.name, r, l, last); err != nil {
				return err
			}
		default:
			s.grant(a, r.line[place], len(r.line) > r.line.holders())
		}
	}
	_, err = s.table.patch(ctx, rows, mends)
	return err
}

// absent deals with an ask that has no entry in a line of live ones.
func (s *Store) absent(a *ask, r row) {
	switch {
	case !a.queue && slices.ContainsFunc(r.line, a.entry.excludes):
		a.answer(driver.Result{Status: driver.Busy})
	case r.size >= MaxLine:
		a.answer(driver.Result{Status: driver.Refused, Err: errLineFull})
	default:
		a.joining, a.granted, a.expires = true, false, time.Time{}
		return
	}
	s.attempts.close(a.entry.id)
}

func (s *Store) grant(a *ask, e entry, awaited bool) {
	s.attempts.granted(e.id, a.attempt, awaited)
	a.answer(driver.Result{Status: driver.Granted, Token: e.token, Tokens: e.tokens, Expires: a.expires})
}
