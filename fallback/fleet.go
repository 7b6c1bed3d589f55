package fallback

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/interlock-go/interlock/driver"
)

var errLowToken = fmt.Errorf("%w: it granted a token that another store may have passed", driver.ErrUnavailable)

// fleet is the driver that changes store together with every other process.
type fleet struct {
	*ledger
	footing
	process string // names this process in its vetoes

	admitted bool // it has passed rule 1, and so may take part
	vetoes   vetoes
	term     context.Context // ends when the target changes
	endTerm  context.CancelFunc
	era      *era  // nil while rule 4 does not hold
	latest   int64 // the highest token seen

	copyNow     [maxStores]alarm
	copyFailing time.Time // since when copies into the target have failed
}

func newFleet(l *ledger) *fleet {
	f := &fleet{ledger: l, footing: footing{count: len(l.stores)}, process: driver.NewID()}
	for i := range l.stores {
		f.copyNow[i] = newAlarm()
	}
	return f
}

func (f *fleet) voters() []*store { return f.stores[f.firstVoter():] }

func (f *fleet) votersUp() bool { return f.mostVoters(func(v int) bool { return f.stores[v].up() }) }

func (f *fleet) addTasks() {
	for _, s := range f.stores {
		f.every(s.control.enrolNow, func(ctx context.Context) { f.enrol(ctx, s) })
		f.every(f.copyNow[s.index], func(ctx context.Context) { f.copyKeys(ctx, s) })
	}
	for _, v := range f.voters() {
		f.every(v.control.liftNow, func(ctx context.Context) { f.liftCeiling(ctx, v) })
	}
}

// Ping needs a majority of the voters, and no store that objects to this process.
func (f *fleet) Ping(ctx context.Context) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	answering := func(v int) bool { return f.stores[v].control.answering }
	if err := f.survey(ctx, func() bool { return f.mostVoters(answering) }); err != nil {
		return err
	}
	for _, s := range f.stores {
		s.control.enrolNow.ring()
	}
	if !f.await(ctx, f.vetted) {
		return fmt.Errorf("comparing stores with the rest of the fleet: %w", ctx.Err())
	}
	if err := f.objection(); err != nil {
		return err
	}
	f.admitted = true
	f.update()
	// So that a TryLock can follow at once. A switch that takes longer is no reason to fail.
	ctx, cancel := context.WithTimeout(ctx, f.timing().patience())
	defer cancel()
	_, _ = f.awaitEra(ctx)
	return nil
}

func (f *fleet) noMajority() error {
	return fmt.Errorf("too few of the stores that vote answer: %w", cmp.Or(f.outages(), errUnreached))
}

// review applies the rules to the present state. It starts I/O but never waits for it.
func (f *fleet) review(now time.Time) {
	if !f.admitted {
		return
	}
	f.aim(now)
	for _, v := range f.voters() {
		for j := range f.stores {
			f.tendSeat(v, j, now)
		}
	}
	f.tendEra(now)
}

// aim applies rule 5, and starts rule 6 if the target has changed.
func (f *fleet) aim(now time.Time) {
	t := f.timing()
	complaints := make([]complaint, len(f.stores), maxStores)
	for i, s := range f.stores {
		stuck := i == f.target && !f.copyFailing.IsZero() && now.Sub(f.copyFailing) >= t.patience()
		complaints[i] = complaint{s.health, stuck || s.breaker.state() == Open}
	}
	before := f.vetoes
	f.vetoes.revise(&f.footing, complaints, t, now)

	opponents := make([][]string, len(f.stores), maxStores)
	for i := range f.stores {
		if f.vetoes.against(i) {
			opponents[i] = append(opponents[i], f.process)
		}
		for _, v := range f.voters() {
			opponents[i] = append(opponents[i], v.control.opponents[i]...)
			if f.vetoes.against(i) != before.against(i) {
				v.probeNow.ring()
			}
		}
	}
	target := elect(opponents)
	if f.term != nil && (target == f.target || !f.votersUp()) {
		return
	}
	if f.term != nil {
		f.endTerm()
	}
	f.term, f.endTerm = context.WithCancel(f.running)
	f.target, f.targeted, f.copyFailing = target, now, time.Time{}
	f.copyNow[target].ring()
}

// uphold is rule 3. Within an era it comes down to the key in the one store, and
// then the second half of rule 7 applies.
func (f *fleet) uphold(c *claim, now time.Time) time.Time {
	e := f.era
	if e == nil || c.heldUntil(e.store.index).IsZero() {
		return f.backed(c, f.timing(), now)
	}
	until := earlier(e.until, c.heldUntil(e.store.index))
	for _, s := range f.stores {
		if s != e.store && !until.Before(c.promised) {
			f.discard(c, s)
		}
	}
	return until
}

func (f *fleet) serves(s *store, c *claim) bool {
	if c == nil {
		return s.index == f.active
	}
	return s.index == f.target || f.era == nil && c.entries[f.target] == nil
}

func (f *fleet) Acquire(ctx context.Context, reqs []driver.Request) ([]driver.Result, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	e, err := f.awaitEra(ctx)
	if err != nil {
		return refuse(len(reqs), err), nil
	}
	claims := f.open(reqs)
	for _, c := range claims {
		c.MinToken = max(c.MinToken, e.floor+1)
	}
	results := f.ask(ctx, e.store, claims)
	var top int64
	for _, r := range results {
		if r.Status == driver.Granted {
			top = max(top, lastToken(r))
		}
	}
	covered := f.awaitCeiling(ctx, e, top)
	for i, c := range claims {
		switch r := results[i]; {
		case r.Status != driver.Granted:
		case !covered:
			f.abandon(c)
			results[i] = refusal(errSwitching)
		case r.Token <= e.floor:
			f.abandon(c)
			results[i] = refusal(e.store.blame(errLowToken))
		}
	}
	return f.answer(claims, e.store, results), nil
}

// Raise keeps a register on a majority of the voters. It works within one era,
// so that every concurrent call has the same store to put it in order.
func (f *fleet) Raise(ctx context.Context, name string, n int64) (int64, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	e, err := f.awaitEra(ctx)
	if err != nil {
		return 0, err
	}
	old, err := f.raise(ctx, f.mostVoters, name, n)
	if name != driver.Floor {
		n = 0 // only the floor has to reach a store that is down now, by way of the ceiling
	}
	if err == nil && !f.awaitCeiling(ctx, e, n) {
		err = errSwitching
	}
	return old, err
}
