package fallback

import (
	"cmp"
	"context"
	"fmt"
	"slices"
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

// An era is an unbroken stretch of rule 4.
type era struct {
	store *store
	until time.Time
	floor int64 // from rule 10
	open  bool  // once the floor is set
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

func (f *fleet) start() {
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
	if err := f.survey(ctx); err != nil {
		return err
	}
	if !f.mostVoters(func(v int) bool { return f.stores[v].control.answering }) {
		return f.noMajority()
	}
	for _, s := range f.stores {
		s.control.enrolNow.ring()
	}
	if !f.await(ctx, f.vetted) {
		return ctx.Err()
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

// copyKeys is rule 6. It only tries for each key: nobody else may be waiting there.
func (f *fleet) copyKeys(ctx context.Context, s *store) {
	if s.index != f.target {
		return
	}
	uncopied := func(c *claim) bool {
		return c.heldUntil(s.index).IsZero() && f.timing().live(c.promised, time.Now()) && f.backed(c, f.timing(), time.Now()).After(time.Now())
	}
	var pending []*claim
	for _, c := range f.claims {
		if uncopied(c) {
			pending = append(pending, c)
		}
	}
	began, term, complete := time.Now(), f.term, true
	for len(pending) > 0 && term.Err() == nil {
		var batch []*claim
		batch, pending = nextCopies(pending, s.batchSize(), uncopied)
		ctx, cancel := context.WithTimeout(ctx, f.timing().patience())
		results := f.ask(ctx, s, batch)
		cancel()
		complete = complete && !slices.ContainsFunc(results, func(r driver.Result) bool { return r.Status != driver.Granted })
		if len(results) > 0 && !slices.ContainsFunc(results, func(r driver.Result) bool { return !failed(r) }) {
			break
		}
	}
	if complete || term != f.term {
		f.copyFailing = time.Time{}
	} else if f.copyFailing.IsZero() {
		f.copyFailing = began
	}
	f.update()
}

// nextCopies takes a batch of distinct keys from the front of pending.
func nextCopies(pending []*claim, size int, wanted func(*claim) bool) (batch, rest []*claim) {
	keys := map[string]bool{}
	for ; len(pending) > 0 && len(batch) < size && !keys[pending[0].Key]; pending = pending[1:] {
		if c := pending[0]; wanted(c) {
			c.Queue, c.Tokens, keys[c.Key] = false, 1, true
			batch = append(batch, c)
		}
	}
	return batch, pending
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
	now := time.Now()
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
		results[i] = f.answer(c, e.store, results[i], now)
	}
	return results, nil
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
