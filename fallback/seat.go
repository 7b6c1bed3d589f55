package fallback

import (
	"context"
	"time"

	"github.com/interlock-go/interlock"
)

// A flag is the lease behind a seat.
type flag struct {
	lease    timedLease // nil while it is being taken
	draining [maxStores]bool
}

// A timedLease is a Lease of this module's engine.
type timedLease interface {
	interlock.Lease
	Deadline() time.Time
}

// tendSeat moves use/j on voter v one step toward what rules 2 and 7 ask for.
func (f *fleet) tendSeat(v *store, j int, now time.Time) {
	st := f.seats[v.index][j]
	if st == nil {
		if term := f.term; j == f.target && v.control.enrolled && v.up() {
			st = &seat{}
			f.seats[v.index][j] = st
			f.spawn(func() { f.takeSeat(term, v, j, st) })
		}
		return
	}
	if st.lease == nil {
		return
	}
	deadline, lost := st.lease.Deadline(), st.lease.Err() != nil
	if !lost {
		st.until = deadline.Add(f.timing().ttl / 5) // the engine's grace before it lets go
	} else if f.timing().live(st.until, now) {
		st.until = time.Time{} // it did not run out: the store has dropped it
	}
	if lost || j != f.target {
		if !f.needed(v.index, j, now) {
			f.seats[v.index][j] = nil
			f.spawn(func() { f.unlocked(func() { _ = st.lease.Unlock(f.running) }) })
		}
		return
	}
	for s := range f.stores {
		if term := f.term; s != j && !st.drained[s] && !st.draining[s] {
			st.draining[s] = true
			f.spawn(func() { f.drain(term, v, s, st) })
		}
	}
}

func (f *fleet) needed(voter, j int, now time.Time) bool {
	for _, c := range f.claims {
		if f.needs(c, voter, j, now) {
			return true
		}
	}
	return false
}

// takeSeat and drain leave a failure to the next review, so as not to spin on it.
func (f *fleet) takeSeat(term context.Context, v *store, j int, st *seat) {
	var lease interlock.Lease
	var err error
	f.unlocked(func() { lease, err = v.control.Lock(term, useKey(j), interlock.Shared()) })
	if err != nil {
		f.seats[v.index][j] = nil
		return
	}
	st.lease = lease.(timedLease)
	f.update()
}

func (f *fleet) drain(term context.Context, v *store, s int, st *seat) {
	ctx, cancel := context.WithCancel(term)
	defer cancel()
	var lease interlock.Lease
	var err error
	f.unlocked(func() {
		defer context.AfterFunc(st.lease.Context(), cancel)()
		lease, err = v.control.Lock(ctx, useKey(s))
	})
	if st.draining[s] = false; err != nil {
		return
	}
	st.drained[s] = true
	f.update()
	f.unlocked(func() { _ = lease.Unlock(ctx) })
}
