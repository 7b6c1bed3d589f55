package interlock

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/interlock-go/interlock/internal/sleep"
)

// What the recipes have in common. They use only Locker and Extended, so they
// work on every store and through every wrapper.

// MaxParts is the most keys in a LockAll, permits in a Semaphore, or parties in
// a Barrier.
const MaxParts = 1000

// A key longer than longestStem keeps its first keptOfStem bytes and a hash.
const (
	longestStem = 448
	keptOfStem  = 416
)

// derive names a key or register that belongs to key. The name is a lasting
// format. It begins as key does, so that routing by prefix keeps them together.
func derive(key, role string) string {
	if len(key) > longestStem {
		sum := sha256.Sum256([]byte(key))
		key = fmt.Sprintf("%s~%x", key[:keptOfStem], sum[:16])
	}
	return key + "~~" + role
}

// deriveNth names one of a numbered series.
func deriveNth(key, role string, i int) string { return derive(key, fmt.Sprint(role, ".", i)) }

func checkSize(what string, n, most int) error {
	if n < 1 || n > most {
		return fmt.Errorf("interlock: %w: %s is %d; use 1 to %d", ErrConfig, what, n, most)
	}
	return nil
}

func extended(l Locker) (Extended, error) {
	x, ok := l.(Extended)
	if !ok {
		return nil, fmt.Errorf("interlock: %w: %T does not implement interlock.Extended", ErrUnsupported, l)
	}
	return x, nil
}

// extendedFor checks the two arguments that most recipes start with.
func extendedFor(l Locker, key string) (Extended, error) {
	if err := checkKey(key); err != nil {
		return nil, err
	}
	return extended(l)
}

// exclusiveConfig sums the options of a recipe that a read lock would defeat.
func exclusiveConfig(recipe string, opts []LockOption) (LockConfig, error) {
	cfg := NewLockConfig(opts...)
	err := cfg.check()
	if cfg.Shared {
		err = fmt.Errorf("%w: it cannot be Shared", ErrConfig)
	}
	if err != nil {
		return cfg, fmt.Errorf("interlock: %s: %w", recipe, err)
	}
	return cfg, nil
}

// withConfig passes c on whole.
func withConfig(c LockConfig) LockOption { return func(to *LockConfig) { *to = c } }

// boundWait moves c's Wait into a context, so that it covers several calls together.
func (c *LockConfig) boundWait(ctx context.Context) (context.Context, context.CancelFunc) {
	wait := c.Wait
	if c.Wait = 0; wait > 0 {
		return context.WithTimeout(ctx, wait)
	}
	return ctx, func() {}
}

// together runs f for 0 to n-1 at once, which lets the engine batch their calls.
func together(n int, f func(i int)) {
	var calls sync.WaitGroup
	for i := 1; i < n; i++ {
		calls.Go(func() { f(i) })
	}
	if n > 0 {
		f(0)
	}
	calls.Wait()
}

// unlockAll frees the leases that are not nil, and returns the gravest error.
func unlockAll(leases ...Lease) error {
	errs := make([]error, len(leases))
	together(len(leases), func(i int) {
		if leases[i] != nil {
			errs[i] = leases[i].Unlock(context.Background())
		}
	})
	var gravest error
	for _, err := range errs {
		if gravest == nil || errors.Is(err, ErrLost) && !errors.Is(gravest, ErrLost) {
			gravest = err
		}
	}
	return gravest
}

// discard frees leases that no work ran under. What the store does not confirm
// is retried in the background, so there is nothing to report.
func discard(leases ...Lease) { _ = unlockAll(leases...) }

// pollGap is the pause after a recipe's nth look at a key: about a millisecond
// at first, and soon slowestAsk.
func pollGap(looks int) time.Duration { return growingGap(looks + 10) }

// rideOut repeats call through an outage until ctx ends, unless it is only to try.
func rideOut(ctx context.Context, try bool, call func() error) error {
	for failures := 0; ; failures++ {
		err := call()
		if try || !errors.Is(err, ErrUnavailable) || ctx.Err() != nil {
			return err
		}
		if !sleep.For(ctx, pollGap(failures)) {
			return fmt.Errorf("%w (%w)", ctx.Err(), err)
		}
	}
}

// promptly gives one call no longer than a TryLock would get. Running out of
// that time is an outage, and not the end of the caller's context.
func promptly(ctx context.Context, l Locker, call func(context.Context) error) error {
	bounded, cancel := context.WithTimeout(ctx, patience(l.Guarantees().TTL))
	defer cancel()
	err := call(bounded)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return storeError(err)
	}
	return err
}

// holders lists the entries that hold key.
func holders(ctx context.Context, l Extended, key string) ([]Entry, error) {
	entries, err := l.List(ctx, key)
	return slices.DeleteFunc(entries, func(e Entry) bool { return !e.Held }), err
}

// cutShort names the cause of a wait that ran out just after one of its locks was
// granted. The next call had no time for an answer, but the store is not down:
// the time went on contention.
func cutShort(ctx context.Context, l Locker, granted time.Time, err error) error {
	if ctx.Err() != nil && errors.Is(err, ErrUnavailable) && time.Since(granted) < roundTripLimit(l.Guarantees().TTL) {
		return fmt.Errorf("interlock: %w (%w)", ctx.Err(), ErrBusy)
	}
	return err
}

// passing reports whether waiting could get past err.
func passing(err error) bool { return errors.Is(err, ErrBusy) || errors.Is(err, ErrUnavailable) }

// recurs reports whether a hold that ended before it was handed out would end so
// again: its MaxHold is shorter than the taking of it.
func recurs(cause error) bool { return errors.Is(cause, errHeldTooLong) }
