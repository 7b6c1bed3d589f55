package fallback

import (
	"context"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
)

// What a fleet keeps in each store. Processes of different versions meet here,
// so these names are a lasting format.
const (
	controlSuffix = ".fallback" // added to the store's namespace
	memberKey     = "member"    // held shared by every process, with its roster as the note
	idRegister    = "id"
)

func idMark(id int64) string           { return "id/" + strconv.FormatInt(id, 10) }
func useKey(store int) string          { return "use/" + strconv.Itoa(store) }
func vetoKey(store int) string         { return "veto/" + strconv.Itoa(store) }
func ceilingRegister(store int) string { return "ceil/" + strconv.Itoa(store) }

// A control is a Locker on one store's control namespace.
type control struct {
	interlock.Extended
	store             *controlStore
	enrolNow, liftNow alarm

	// Guarded by the ledger's mutex.
	answering bool                // the latest probe got through to it
	opponents [maxStores][]string // the other processes that veto each store, if it votes
	enrolment

	vetoes [maxStores]interlock.Lease // owned by the store's probe
}

// A controlStore is the driver under a control.
type controlStore struct {
	driver.Driver
	abandoned atomic.Bool
}

// Info asks for renewals as frequent as those of the keys that the flags back.
func (d *controlStore) Info() driver.Info {
	info := d.Driver.Info()
	info.Heartbeat = timing{info.TTL}.tick()
	return info
}

// Release leaves the flags to expire once the store is abandoned, so that a
// store that is down does not hold up Close.
func (d *controlStore) Release(ctx context.Context, refs []driver.Ref) ([]driver.Result, error) {
	if d.abandoned.Load() {
		return slices.Repeat([]driver.Result{{Status: driver.Released}}, len(refs)), nil
	}
	return d.Driver.Release(ctx, refs)
}

// Close leaves the driver open, for a Purge. It is closed with its store.
func (*controlStore) Close(context.Context) error { return nil }

func newControl(d driver.Driver, owner string) (*control, error) {
	c := &control{store: &controlStore{Driver: d}, enrolNow: newAlarm(), liftNow: newAlarm()}
	locker, err := interlock.New(c.store, interlock.WithLazyConnect(), interlock.WithOwner(owner))
	if err != nil {
		return nil, err
	}
	c.Extended = locker.(interlock.Extended)
	return c, nil
}

// leave gives up every flag.
func (c *control) leave(ctx context.Context, up bool) {
	c.store.abandoned.Store(!up)
	defer context.AfterFunc(ctx, func() { c.store.abandoned.Store(true) })()
	_ = c.Close() // what it could not release expires
}

// visit checks the store's id and, on a voter, trades vetoes (rule 5).
func (f *fleet) visit(ctx context.Context, s *store) (err error) {
	c := s.control
	id, mine := c.id, f.vetoes
	if !f.votersUp() {
		mine = vetoes{} // only some would see them, and the fleet would split over the target
	}
	var opponents [maxStores][]string
	f.unlocked(func() {
		if id, err = c.identify(ctx, id); err != nil || s.index < f.firstVoter() {
			return
		}
		for i := 0; i < f.count && err == nil; i++ {
			if err = c.veto(ctx, i, mine.against(i), f.process); err == nil {
				opponents[i], err = c.others(ctx, i, f.process)
			}
		}
	})
	c.id, c.opponents, c.answering = id, opponents, err == nil
	if err != nil {
		return err
	}
	return c.failure // a store that answers may yet refuse to grant, as after a restart
}

func (c *control) veto(ctx context.Context, store int, wanted bool, process string) (err error) {
	if held := c.vetoes[store]; held != nil && (!wanted || held.Err() != nil) {
		_ = held.Unlock(ctx) // it is retried in the background
		c.vetoes[store] = nil
	}
	if wanted && c.vetoes[store] == nil {
		c.vetoes[store], err = c.TryLock(ctx, vetoKey(store), interlock.Shared(), interlock.Note(process))
	}
	return err
}

func (c *control) others(ctx context.Context, store int, process string) (names []string, err error) {
	entries, err := c.List(ctx, vetoKey(store))
	for _, e := range entries {
		if e.Note != process {
			names = append(names, e.Note)
		}
	}
	return names, err
}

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

// openEra is rule 10.
func (f *fleet) openEra(e *era) {
	for f.era == e && f.running.Err() == nil {
		if f.setFloor(e) == nil && f.era == e {
			e.open = true
			f.activate(e.store)
			for _, v := range f.voters() {
				v.control.liftNow.ring()
			}
			f.update()
			return
		}
		pause, cancel := context.WithTimeout(f.running, f.timing().tick()/2)
		f.await(pause, func() bool { return f.era != e })
		cancel()
	}
}

func (f *fleet) setFloor(e *era) (err error) {
	if !e.store.control.enrolled {
		return errUnreached
	}
	e.floor, err = f.poll(f.running, f.mostVoters, func(ctx context.Context, v *store) (highest int64, _ error) {
		for s := range f.stores {
			if s != e.store.index && v.index >= f.firstVoter() {
				ceiling, err := v.control.Raise(ctx, ceilingRegister(s), 0)
				if err != nil {
					return 0, err
				}
				highest = max(highest, ceiling)
			}
		}
		return highest, nil
	})
	if err != nil {
		return err
	}
	var old int64
	err = f.bounded(f.running, func(ctx context.Context) (err error) {
		old, err = e.store.raise(ctx, driver.Floor, e.floor)
		return err
	})
	f.latest = max(f.latest, e.floor, old)
	return err
}

// liftCeiling keeps a voter's ceiling ahead of the tokens, so that rule 9 seldom
// makes a grant wait.
func (f *fleet) liftCeiling(ctx context.Context, v *store) {
	if f.era == nil || !f.era.open {
		return
	}
	j := f.era.store.index
	ceiling := min(max(time.Now().UnixMicro(), f.latest)+f.timing().ttl.Microseconds()/2, driver.MaxToken)
	if f.bounded(ctx, func(ctx context.Context) error {
		_, err := v.control.Raise(ctx, ceilingRegister(j), ceiling)
		return err
	}) == nil {
		f.ceilings[v.index][j] = max(f.ceilings[v.index][j], ceiling)
		f.update()
	}
}
