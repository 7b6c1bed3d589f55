package interlock

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/interlock-go/interlock/internal/sleep"
)

// plausibleSkew is how far ahead of this clock a mark can be without being reported.
const plausibleSkew = 24 * time.Hour

// OncePer runs fn under key, as [Do] does, unless some process has started it in
// the present period already. It reports whether fn ran here.
//
// Periods are those of [time.Time.Truncate] on this machine's clock: hours start
// on the hour and days at midnight UTC. See [OnceAt] for the rest.
func OncePer(ctx context.Context, l Locker, key string, period time.Duration, fn func(context.Context, Lease) error, opts ...LockOption) (ran bool, err error) {
	if period < time.Millisecond {
		return false, fmt.Errorf("interlock: %w: the period is %v; use 1ms or more", ErrConfig, period)
	}
	return OnceAt(ctx, l, key, time.Now().Truncate(period), fn, opts...)
}

// OnceAt runs fn under key, as [Do] does, unless some process has started the run
// that was due at that time, or a later one. It reports whether fn ran here.
//
// The mark is in the store before fn starts, so a run happens at most once: one
// that fails or crashes is not repeated. Those who lose the race return without
// waiting for fn. If an earlier run still holds key, the call waits as opts allow.
func OnceAt(ctx context.Context, l Locker, key string, due time.Time, fn func(context.Context, Lease) error, opts ...LockOption) (ran bool, err error) {
	x, err := extendedFor(l, key)
	if err != nil {
		return false, err
	}
	cfg, err := exclusiveConfig("once", withScope(opts))
	if err != nil {
		return false, err
	}
	if due.UnixMicro() <= 0 || time.Until(due) > plausibleSkew {
		return false, &keyError{"once", key, fmt.Errorf("%w: the run is due at %v; use a time from 1970 to a day from now", ErrConfig, due.UTC())}
	}
	run := onceRun{x, key, derive(key, "once"), due.UnixMicro()}
	lease, err := run.win(ctx, cfg)
	if lease == nil {
		return false, err
	}
	return true, runHeld(ctx, lease, func(ctx context.Context) error { return fn(ctx, lease) })
}

// A onceRun is one process's bid for one run.
type onceRun struct {
	locker Extended
	key    string
	mark   string // names both the register and the lock that guards it
	due    int64
}

// errBidLapsed means that a bid lost its guard before it wrote anything.
var errBidLapsed = errors.New("the bid has lapsed")

// win returns the lease on the key, or nil if the run is not this process's.
func (r onceRun) win(ctx context.Context, cfg LockConfig) (Lease, error) {
	wait, cancel := cfg.boundWait(ctx)
	defer cancel()
	for {
		if lease, err := r.bid(ctx, wait, cfg); !errors.Is(err, errBidLapsed) {
			return lease, err
		}
	}
}

// bid is one attempt to win. wait bounds all of it but the writing of the mark.
//
// The register alone would decide the race, but for a lost reply: the mark is
// then there, and nobody knows whose it is. Whoever saw it missing under the
// guard knows.
func (r onceRun) bid(ctx, wait context.Context, cfg LockConfig) (Lease, error) {
	if marked, err := r.marked(wait, cfg); marked || err != nil {
		return nil, err
	}
	var bound []LockOption
	if cfg.Try { // a rival keeps the guard for a moment only, and may yet fail
		bound = append(bound, Wait(patience(r.locker.Guarantees().TTL)))
	}
	guard, err := r.locker.Lock(wait, r.mark, bound...)
	if err != nil {
		return nil, err
	}
	defer discard(guard)
	granted := time.Now()
	if marked, err := r.marked(wait, cfg); marked || err != nil {
		return nil, cutShort(wait, r.locker, granted, err)
	}
	lease, err := r.locker.Lock(wait, r.key, withConfig(cfg))
	if err != nil {
		return nil, cutShort(wait, r.locker, granted, err)
	}
	if guard.Err() != nil { // a mark written now would spend the run with nobody to start it
		discard(lease)
		return nil, errBidLapsed
	}
	if won, err := r.writeMark(ctx, guard); !won {
		discard(lease)
		return nil, err
	}
	return lease, nil
}

// marked reports whether this run or a later one has started.
func (r onceRun) marked(ctx context.Context, cfg LockConfig) (bool, error) {
	var mark int64
	err := rideOut(ctx, cfg.Try, func() (err error) {
		mark, err = r.locker.Raise(ctx, r.mark, 0)
		return err
	})
	if at := time.UnixMicro(mark); time.Until(at) > plausibleSkew {
		err = &keyError{"once", r.key, fmt.Errorf("%w: its last run is marked %v, which is in the future; fix the clock that is wrong, or use another key",
			ErrConfig, at.UTC())}
	}
	return mark >= r.due, err
}

// writeMark reports whether the mark was written, and is this process's own.
func (r onceRun) writeMark(ctx context.Context, guard Lease) (bool, error) {
	for failures := 0; ; failures++ {
		var old int64
		err := promptly(ctx, r.locker, func(ctx context.Context) (err error) {
			old, err = r.locker.Raise(ctx, r.mark, r.due)
			return err
		})
		switch {
		case err == nil && old >= r.due && failures == 0, err == nil && old > r.due:
			return false, nil
		case guard.Err() != nil:
			err = guard.Err()
		case err == nil:
			return true, nil
		case errors.Is(err, ErrUnavailable) && sleep.For(ctx, pollGap(failures)):
			continue
		case !errors.Is(err, ctx.Err()):
			err = errors.Join(err, ctx.Err())
		}
		return false, &keyError{"once", r.key, fmt.Errorf("the run may be marked but has not started: %w", err)}
	}
}
