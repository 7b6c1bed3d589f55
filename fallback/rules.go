package fallback

import (
	"cmp"
	"slices"
	"time"
)

// This file holds the protocol's decisions. Nothing in it does I/O, takes a lock
// or reads the clock. The rules are numbered as in the package comment.
//
// A time "until" is the earliest moment at which a store could drop what it
// describes, as in driver.Result.Expires. The zero time means not held.

// timing derives every interval from the wrapper's TTL.
type timing struct{ ttl time.Duration }

// tick is the time between probes, and between renewals.
func (t timing) tick() time.Duration { return t.ttl / 10 }

// patience bounds one round trip, and how long a store may fail before it is shunned.
func (t timing) patience() time.Duration { return t.ttl / 5 }

// probation is how long a vetoed store must be well before the veto is lifted.
func (t timing) probation() time.Duration { return 3 * t.ttl }

// straggling is how long a lease that cannot follow a switch may hold the fleet up.
func (t timing) straggling() time.Duration { return 2 * t.ttl }

// live reports whether a holder could still rely on until. Like the engine, it
// also asks the wall clock, since the monotonic one can stop with the host.
func (t timing) live(until, now time.Time) bool {
	deadline := until.Add(-t.ttl / 4)
	return now.Before(deadline) && !now.Round(0).After(deadline.Round(0))
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// A footing is what this process has in the fleet's agreement.
type footing struct {
	count    int // of stores
	target   int
	targeted time.Time                   // since when
	seats    [maxStores][maxStores]*seat // by voter, then by store
	ceilings [maxStores][maxStores]int64 // as each voter has confirmed them
}

// A seat is use/j on one voter, and the drains made under it (rule 2).
type seat struct {
	until   time.Time
	drained [maxStores]bool
	flag    // how it is held, which the rules ignore
}

// firstVoter is rule 1: the voters are this store and those after it.
func (f *footing) firstVoter() int {
	if f.count == 2 {
		return 1
	}
	return 0
}

func (f *footing) majority() int { return (f.count-f.firstVoter())/2 + 1 }

// agreed returns the highest value that a majority of the voters reach.
func agreed[T any](f *footing, compare func(T, T) int, value func(voter int) T) T {
	values := make([]T, 0, maxStores)
	for v := f.firstVoter(); v < f.count; v++ {
		values = append(values, value(v))
	}
	slices.SortFunc(values, compare)
	return values[len(values)-f.majority()]
}

// mostVoters reports whether is holds for a majority of the voters.
func (f *footing) mostVoters(is func(voter int) bool) bool {
	n := 0
	for v := f.firstVoter(); v < f.count; v++ {
		if is(v) {
			n++
		}
	}
	return n >= f.majority()
}

// backing is rule 3 on one voter: until when it backs c by way of store j.
func (f *footing) backing(c *claim, voter, j int) time.Time {
	return f.backingOf(c.heldUntil, voter, j)
}

func (f *footing) backingOf(keyUntil func(store int) time.Time, voter, j int) time.Time {
	seat := f.seats[voter][j]
	if seat == nil {
		return time.Time{}
	}
	until := seat.until
	for s := range f.count {
		if s == j || !seat.drained[s] {
			until = earlier(until, keyUntil(s))
		}
	}
	return until
}

// backed is rule 3: until when a majority backs c. Once the target can carry c
// on a voter, older seats there no longer count, so that they cease to be needed.
func (f *footing) backed(c *claim, t timing, now time.Time) time.Time {
	return agreed(f, time.Time.Compare, func(voter int) time.Time {
		until := f.backing(c, voter, f.target)
		if t.live(until, now) || now.Sub(f.targeted) > t.straggling() {
			return until
		}
		for j := range f.count {
			until = later(until, f.backing(c, voter, j))
		}
		return until
	})
}

// entered is rule 4: until when a majority has the target with every drain done.
func (f *footing) entered() time.Time {
	return agreed(f, time.Time.Compare, func(voter int) time.Time {
		seat := f.seats[voter][f.target]
		for s := range f.count {
			if seat == nil || s != f.target && !seat.drained[s] {
				return time.Time{}
			}
		}
		return seat.until
	})
}

// needs is rules 7 and 8: whether c's promise rests on use/j on this voter. A
// promise runs on for TTL/4 after its lease is lost, or until it is unlocked.
func (f *footing) needs(c *claim, voter, j int, now time.Time) bool {
	owed := earlier(c.promised, f.backingOf(c.owedUntil, voter, j))
	return owed.After(now) && (j == f.target || f.backing(c, voter, f.target).Before(owed))
}

// ceiling is rule 9: the highest token that may be handed out from store j.
func (f *footing) ceiling(j int) int64 {
	return agreed(f, cmp.Compare, func(voter int) int64 { return f.ceilings[voter][j] })
}

// health is what the probes have found out about a store.
type health struct {
	err      error     // of the latest probe
	answered time.Time // when one last succeeded
	since    time.Time // when the present run of successes began; zero if there is none
}

func (h *health) record(err error, now time.Time) {
	if h.err = err; err != nil {
		h.since = time.Time{}
		return
	}
	if h.answered = now; h.since.IsZero() {
		h.since = now
	}
}

func (h *health) up() bool { return !h.since.IsZero() }

// silent reports whether the store has failed for long enough to be shunned. It
// takes a failure: time alone could be this process's own pause.
func (h *health) silent(t timing, now time.Time) bool {
	return h.err != nil && now.Sub(h.answered) >= t.patience()
}

// steady reports whether the store has been answering all the while that a
// silent one has not.
func (h *health) steady(t timing, now time.Time) bool {
	return h.up() && now.Sub(h.since) >= t.patience() && now.Sub(h.answered) < t.patience()
}

// A complaint is what rule 5 knows about one store.
type complaint struct {
	health
	troubled bool // its breaker is open, or copies into it keep failing
}

// vetoes holds, for each store that this process vetoes, when it last gave cause.
type vetoes [maxStores]time.Time

func (v *vetoes) against(store int) bool { return !v[store].IsZero() }

// revise is the first half of rule 5.
func (v *vetoes) revise(f *footing, stores []complaint, t timing, now time.Time) {
	// When the voters fail too, the fault is more likely this process's own link.
	credible := f.mostVoters(func(voter int) bool { return stores[voter].steady(t, now) })
	for i, s := range stores {
		switch ailing := s.troubled || s.silent(t, now); {
		case ailing && (credible || s.answered.IsZero()), v.against(i) && (ailing || !s.up()):
			v[i] = now
		case now.Sub(v[i]) >= t.probation():
			v[i] = time.Time{}
		}
	}
	// To veto every store would say nothing, and let a dead one win the tie.
	if !slices.ContainsFunc(v[:len(stores)], time.Time.IsZero) {
		for i, s := range stores {
			if s.up() {
				v[i] = time.Time{}
			}
		}
	}
}

// elect is the second half of rule 5. It is given, for each store, the
// processes that veto it, which several voters may have named.
func elect(opponents [][]string) int {
	counts := make([]int, len(opponents))
	for i, names := range opponents {
		slices.Sort(names)
		counts[i] = len(slices.Compact(names))
	}
	return slices.Index(counts, slices.Min(counts))
}
