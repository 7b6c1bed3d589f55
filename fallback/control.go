package fallback

import (
	"context"
	"slices"
	"strconv"
	"sync/atomic"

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
	step := func(io func(context.Context) error) {
		if err == nil {
			err = f.probeStep(ctx, s, io)
		}
	}
	step(func(ctx context.Context) (err error) { id, err = c.identify(ctx, id); return err })
	var opponents [maxStores][]string
	for i := 0; i < f.count && s.index >= f.firstVoter(); i++ {
		step(func(ctx context.Context) (err error) {
			if err = c.veto(ctx, i, mine.against(i), f.process); err == nil {
				opponents[i], err = c.others(ctx, i, f.process)
			}
			return err
		})
	}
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
