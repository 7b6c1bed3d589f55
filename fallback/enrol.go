package fallback

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
)

// An enrolment is this process's standing under rule 1, in one store. It is not
// only for voters: two lists can have nothing but the first store in common.
type enrolment struct {
	id       int64
	enrolled bool   // it has been accepted there, at some time
	accepted string // the roster that was
	tried    string // the latest roster that was accepted, refused or could not be shown
	failure  error  // why the latest attempt failed
	disputed time.Time
	member   interlock.Lease // on memberKey
}

func (e *enrolment) showing() bool { return e.member != nil && e.member.Err() == nil }

// identify returns an id of the store: known, unless that is zero.
// Processes that find a store blank at the same moment each make one up, so a
// store keeps a mark for every id that is its own. Given a known id, it sets
// the mark again, in case the store has lost its data.
func (c *control) identify(ctx context.Context, known int64) (id int64, err error) {
	blank := false
	if id = known; id == 0 {
		if id, err = c.Raise(ctx, idRegister, 0); err != nil {
			return 0, err
		}
		if blank = id == 0; blank {
			id = 1 + rand.N[int64](driver.MaxToken)
		}
	}
	if _, err = c.Raise(ctx, idMark(id), 1); err == nil && blank {
		_, err = c.Raise(ctx, idRegister, id)
	}
	if err != nil {
		return known, err
	}
	return id, nil
}

func (f *fleet) roster(here *store) roster {
	r := roster{Here: here.index}
	for _, s := range f.stores {
		r.Stores = append(r.Stores, listing{s.backend, s.namespace, s.control.id})
	}
	return r
}

// vetted reports whether every store that answers has had its say on the roster.
func (f *fleet) vetted() bool {
	return !slices.ContainsFunc(f.stores, func(s *store) bool {
		return s.control.answering && s.control.tried != asNote(f.roster(s))
	})
}

// objection returns a store's reason for refusing this process, if one has.
func (f *fleet) objection() error {
	for _, s := range f.stores {
		if err := s.control.failure; err != nil && (errors.Is(err, driver.ErrConfig) || !f.admitted && driver.IsPermanent(err)) {
			return s.blame(err)
		}
	}
	return nil
}

// enrol keeps this process's roster on show in s, and has a new one vetted.
func (f *fleet) enrol(ctx context.Context, s *store) {
	c := s.control
	if !c.answering || slices.ContainsFunc(f.stores, func(s *store) bool { return s.probesEnded == 0 }) {
		return
	}
	mine := f.roster(s)
	note := asNote(mine)
	if c.showing() && c.accepted == note {
		return
	}
	member, isNew := c.member, c.accepted != note
	var err error
	f.unlocked(func() {
		if member != nil {
			_ = member.Unlock(ctx) // it is retried in the background
		}
		member, err = f.join(ctx, c, mine, isNew)
	})
	c.member = member

	if _, stranger := errors.AsType[strangerError](err); !stranger {
		c.disputed = time.Time{}
	} else {
		if c.disputed.IsZero() {
			c.disputed = time.Now()
		}
		if time.Since(c.disputed) < f.timing().tick()*7/2 {
			return
		}
		err = configErrorf("%w", err)
	}
	if c.tried, c.failure = note, err; err == nil {
		c.enrolled, c.accepted = true, note
	}
	f.update()
}

// A strangerError is an id that the store does not know. It counts only once the
// other process has had time to mark it again.
type strangerError struct{ error }

// join looks at the members before it shows its roster, so that a wrong one
// disturbs nobody, and again after, so that one of two newcomers sees the other.
// It is called without the mutex, as are the methods below.
func (f *fleet) join(ctx context.Context, c *control, mine roster, vet bool) (interlock.Lease, error) {
	var err error
	if vet {
		err = f.compare(ctx, c, mine)
	} else { // the lease was lost, and the store's mark may have gone with it
		_, err = c.identify(ctx, mine.Stores[mine.Here].ID)
	}
	if err != nil {
		return nil, err
	}
	member, err := c.TryLock(ctx, memberKey, interlock.Shared(), interlock.Note(asNote(mine)))
	if err == nil && vet {
		if err = f.compare(ctx, c, mine); err != nil {
			_ = member.Unlock(ctx)
			return nil, err
		}
	}
	return member, err
}

func (f *fleet) compare(ctx context.Context, c *control, mine roster) error {
	members, err := c.List(ctx, memberKey)
	if err != nil {
		return err
	}
	checked := map[string]bool{}
	for _, member := range members {
		if checked[member.Note] {
			continue
		}
		checked[member.Note] = true
		doubts, err := mine.match(member)
		if err != nil {
			return err
		}
		for i, s := range f.stores {
			if doubts[i] != 0 && f.disowns(ctx, s, doubts[i]) {
				return strangerError{fmt.Errorf("%q lists a different %v; %s", member.Owner, s, sameStores)}
			}
		}
	}
	return nil
}

// disowns is false for a store that is down, which must not keep a process out.
func (f *fleet) disowns(ctx context.Context, s *store, id int64) bool {
	ctx, cancel := context.WithTimeout(ctx, f.timing().patience())
	defer cancel()
	mark, err := s.control.Raise(ctx, idMark(id), 0)
	return err == nil && mark == 0
}
