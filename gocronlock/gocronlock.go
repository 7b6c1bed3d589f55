// Package gocronlock lets several go-co-op/gocron/v2 schedulers share their jobs,
// each run happening on one of them.
//
// A [Locker] spreads runs over the schedulers, and an [Elector] gives them all to
// one. gocron cannot stop a job whose lock is lost, nor hand it a token: a job that
// needs either should call interlock.OncePer itself.
package gocronlock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-co-op/gocron/v2"

	"github.com/interlock-go/interlock"
)

// ErrAlreadyRun is why a Locker skips a job that has started in this period.
var ErrAlreadyRun = errors.New("the job has already run in this period")

// A Locker is a gocron.Locker. A job's name is its key, so give each job one.
type Locker struct {
	locker interlock.Locker
	period time.Duration
}

var _ gocron.Locker = (*Locker)(nil)

// NewLocker returns a Locker under which a job never overlaps itself, and starts
// at most once in each period. A lock alone would let a short job run again on a
// scheduler whose clock is a little behind.
//
// Use the shortest interval of the jobs, or give each job its own Locker with
// gocron.WithDistributedJobLocker. Periods are those of [interlock.OncePer].
func NewLocker(l interlock.Locker, period time.Duration) (*Locker, error) {
	if period < time.Millisecond {
		return nil, fmt.Errorf("gocronlock: %w: the period is %v; use the jobs' shortest interval", interlock.ErrConfig, period)
	}
	if _, ok := l.(interlock.Extended); !ok {
		return nil, fmt.Errorf("gocronlock: %w: %T does not implement interlock.Extended", interlock.ErrUnsupported, l)
	}
	return &Locker{l, period}, nil
}

// Lock returns interlock.ErrBusy if the job is running, and ErrAlreadyRun if it has run.
func (l *Locker) Lock(ctx context.Context, job string) (gocron.Lock, error) {
	due := time.Now().Truncate(l.period)
	lease, err := l.locker.TryLock(ctx, job, scoped)
	if err != nil {
		return nil, err
	}
	// The run is only marked here: gocron does the work once Lock has returned.
	mark := func(context.Context, interlock.Lease) error { return nil }
	first, err := interlock.OnceAt(lease.Context(), l.locker, job, due, mark, interlock.Reentrant(), interlock.Wait(0))
	if first && err == nil {
		return lease, nil
	}
	return nil, errors.Join(cmp.Or(err, ErrAlreadyRun), lease.Unlock(ctx))
}

// scoped has the Locker's Close wait for a running job, which gocron always unlocks.
func scoped(c *interlock.LockConfig) { c.Scoped = true }
