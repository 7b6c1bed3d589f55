package fallback

import (
	"cmp"
	"context"
	"encoding/json"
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
	vetoKey       = "veto"      // held shared by those that veto, with a ballot as the note
	idRegister    = "id"
)

func idMark(id int64) string           { return "id/" + strconv.FormatInt(id, 10) }
func useKey(store int) string          { return "use/" + strconv.Itoa(store) }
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

	// Owned by the store's probe.
	veto   interlock.Lease
	ballot string // its note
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

// A ballot is one process's vetoes (rule 5).
type ballot struct {
	Process string `json:"process"`
	Against []int  `json:"against"`
}

// visit sees to the store's id and, on a voter, trades vetoes.
func (f *fleet) visit(ctx context.Context, s *store) (err error) {
	c, mine := s.control, ballot{Process: f.process}
	for i := range f.stores {
		// Without a majority only some would see it, and the fleet would split over the target.
		if f.vetoes.against(i) && f.votersUp() {
			mine.Against = append(mine.Against, i)
		}
	}
	step := func(io func(context.Context) error) {
		if err == nil {
			err = f.probeStep(ctx, s, io)
		}
	}
	id := c.id
	if !c.showing() {
		step(func(ctx context.Context) (err error) { id, err = c.identify(ctx, id); return err })
	}
	var opponents [maxStores][]string
	if s.index >= f.firstVoter() {
		step(func(ctx context.Context) error { return c.cast(ctx, mine) })
		step(func(ctx context.Context) (err error) { opponents, err = c.tally(ctx, f.process); return err })
	}
	c.id, c.opponents, c.answering = id, opponents, err == nil
	return cmp.Or(err, c.failure) // a store that answers may yet refuse to grant, as after a restart
}

// cast shows the new ballot before it withdraws the old, so that no veto blinks.
func (c *control) cast(ctx context.Context, b ballot) (err error) {
	old, note := c.veto, asNote(b)
	if old != nil && old.Err() == nil && note == c.ballot {
		return nil
	}
	c.veto, c.ballot = nil, note
	if len(b.Against) > 0 {
		c.veto, err = c.TryLock(ctx, vetoKey, interlock.Shared(), interlock.Note(note))
	}
	if old != nil {
		_ = old.Unlock(ctx) // it is retried in the background
	}
	return err
}

// tally returns the other processes that veto each store.
func (c *control) tally(ctx context.Context, self string) (opponents [maxStores][]string, err error) {
	entries, err := c.List(ctx, vetoKey)
	for _, e := range entries {
		var b ballot
		_ = json.Unmarshal([]byte(e.Note), &b) // a spoilt ballot vetoes nothing
		for i := range opponents {
			if b.Process != self && slices.Contains(b.Against, i) {
				opponents[i] = append(opponents[i], b.Process)
			}
		}
	}
	return opponents, err
}

func asNote[T ballot | roster](value T) string {
	text, _ := json.Marshal(value) // these have only strings and numbers
	return string(text)
}
