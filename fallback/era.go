package fallback

import (
	"context"
	"fmt"
	"time"

	"github.com/interlock-go/interlock/driver"
)

// An era is an unbroken stretch of rule 4.
type era struct {
	store *store
	until time.Time
	floor int64 // from rule 10
	open  bool  // once the floor is set
}

// tendEra is rule 4. An era that ran out unobserved, during a pause, is over
// even if the rule holds again now.
func (f *fleet) tendEra(now time.Time) {
	t, until := f.timing(), f.entered()
	if e := f.era; e != nil && (e.store.index != f.target || !t.live(e.until, now) || !t.live(until, now)) {
		f.era = nil
		f.abandonWaits()
	}
	if f.era != nil {
		f.era.until = until
	} else if t.live(until, now) {
		e := &era{store: f.stores[f.target], until: until}
		f.era = e
		f.spawn(func() { f.openEra(e) })
	}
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
	next, lead := max(time.Now().UnixMicro(), f.latest), f.timing().ttl.Microseconds()/2
	if f.ceilings[v.index][j] > next+lead/2 {
		return // spares the voter a write
	}
	ceiling := min(next+lead, driver.MaxToken)
	if f.bounded(ctx, func(ctx context.Context) error {
		_, err := v.control.Raise(ctx, ceilingRegister(j), ceiling)
		return err
	}) == nil {
		f.ceilings[v.index][j] = max(f.ceilings[v.index][j], ceiling)
		f.update()
	}
}

// lasts reports whether e is still the era.
func (f *fleet) lasts(e *era, now time.Time) bool {
	return e != nil && e == f.era && f.timing().live(e.until, now)
}

// awaitEra waits for rules 4 and 10, unless it is plain that they cannot be met.
func (f *fleet) awaitEra(ctx context.Context) (e *era, err error) {
	f.await(ctx, func() bool {
		switch err = f.objection(); {
		case err != nil:
		case f.lasts(f.era, time.Now()) && f.era.open:
			e = f.era
		case !f.votersUp():
			err = f.noMajority()
		}
		return e != nil || err != nil
	})
	if e == nil && err == nil {
		err = errSwitching
		if outages := f.outages(); outages != nil {
			err = fmt.Errorf("%w, after %v", err, outages) //nolint:errorlint // a spare store's error is not the caller's
		}
	}
	return e, err
}

// awaitCeiling is rule 9. It reports whether tokens up to top may be handed out.
func (f *fleet) awaitCeiling(ctx context.Context, e *era, top int64) bool {
	f.latest = max(f.latest, top)
	covered := func() bool { return f.ceiling(e.store.index) >= top }
	if !covered() {
		for _, v := range f.voters() {
			v.control.liftNow.ring()
		}
		f.await(ctx, func() bool { return f.era != e || covered() })
	}
	return covered() && f.lasts(e, time.Now())
}
