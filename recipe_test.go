package interlock_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
)

// fleet returns n Lockers.
func (w *world) fleet(n int) []interlock.Locker {
	lockers := make([]interlock.Locker, n)
	for i := range lockers {
		lockers[i], _ = w.locker()
	}
	return lockers
}

// inBackground runs f, and returns once it is blocked or done.
func inBackground(f func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	synctest.Wait()
	return result
}

// inParallel runs f for 0 to n-1, and wants no error.
func (w *world) inParallel(n int, f func(i int) error) {
	w.Helper()
	errs := make([]error, n)
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { errs[i] = f(i) })
	}
	all.Wait()
	w.expect(errors.Join(errs...))
}

func (w *world) nothingHeld() {
	w.Helper()
	synctest.Wait()
	w.expectEmptyStore()
}

// A tap is a driver that counts what is asked about each key, and can change
// what Raise does.
type tap struct {
	driver.Driver
	raise func(write func() (int64, error)) (int64, error) // for writes only

	mu    sync.Mutex
	asks  map[string]int
	total int
}

func (w *world) tapped() (interlock.Locker, *tap) {
	t := &tap{Driver: w.client(), asks: map[string]int{}}
	l, err := interlock.New(t)
	w.expect(err)
	w.Cleanup(func() { _ = l.Close() })
	return l, t
}

func (t *tap) note(key string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.asks[key]++
	t.total++
}

// take returns the counts since the last call: for the busiest key, and for all.
func (t *tap) take() (most, total int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, n := range t.asks {
		most = max(most, n)
	}
	total, t.total = t.total, 0
	clear(t.asks)
	return most, total
}

func (t *tap) Acquire(ctx context.Context, reqs []driver.Request) ([]driver.Result, error) {
	for _, req := range reqs {
		t.note(req.Key)
	}
	return t.Driver.Acquire(ctx, reqs)
}

func (t *tap) List(ctx context.Context, key string) ([]driver.Entry, error) {
	t.note(key)
	return t.Driver.List(ctx, key)
}

func (t *tap) Raise(ctx context.Context, name string, n int64) (int64, error) {
	write := func() (int64, error) { return t.Driver.Raise(ctx, name, n) }
	if t.raise == nil || n == 0 {
		return write()
	}
	return t.raise(write)
}

// plainLocker hides a Locker's Extended methods.
type plainLocker struct{ interlock.Locker }

func errorOf[T any](_ T, err error) error { return err }

func TestRecipesRefuseBadInput(t *testing.T) {
	inWorld(t, func(w *world) {
		l, _ := w.locker()
		ctx, plain, shared := w.Context(), plainLocker{l}, interlock.Shared()
		tooMany := w.shards("k", interlock.MaxParts+1).Keys()
		for want, errs := range map[error][]error{
			interlock.ErrConfig: {
				errorOf(interlock.LockAll(ctx, l, nil)),
				errorOf(interlock.LockAll(ctx, l, tooMany)),
				errorOf(interlock.LockAll(ctx, l, []string{"a", "b"}, interlock.MaxHold(-1))),
				errorOf(interlock.NewSemaphore(l, "k", 0)),
				errorOf(interlock.NewSemaphore(l, "k", interlock.MaxParts+1)),
				errorOf(w.semaphore(l, 2).Acquire(ctx, shared)),
				errorOf(interlock.NewBarrier(l, "k", 0)),
				errorOf(interlock.NewBarrier(l, "k", interlock.MaxParts+1)),
				errorOf(interlock.NewShards("k", 0)),
				errorOf(interlock.NewShards("k", interlock.MaxShards+1)),
				errorOf(interlock.OncePer(ctx, l, "k", 0, doNothing)),
				errorOf(interlock.OncePer(ctx, l, "k", time.Hour, doNothing, shared)),
				errorOf(interlock.OnceAt(ctx, l, "k", time.Time{}, doNothing)),
				errorOf(interlock.OnceAt(ctx, l, "k", time.Now().AddDate(1, 0, 0), doNothing)),
				interlock.Lead(ctx, l, "k", doNothing, shared),
				interlock.Break(ctx, l, "k", 0),
			},
			interlock.ErrInvalidKey: {
				errorOf(interlock.LockAll(ctx, l, []string{"a", strings.Repeat("z", 513)})),
				errorOf(interlock.NewSemaphore(l, "", 1)),
				errorOf(interlock.NewBarrier(l, "", 1)),
				errorOf(interlock.NewShards("", 1)),
				errorOf(interlock.OncePer(ctx, l, "", time.Hour, doNothing)),
				errorOf(interlock.Leader(ctx, l, "")),
				interlock.Break(ctx, l, "", 1),
			},
			interlock.ErrUnsupported: {
				errorOf(interlock.NewSemaphore(plain, "k", 1)),
				errorOf(interlock.NewBarrier(plain, "k", 1)),
				errorOf(interlock.OncePer(ctx, plain, "k", time.Hour, doNothing)),
				errorOf(interlock.Status(ctx, plain, "")),
				errorOf(interlock.Leader(ctx, plain, "k")),
				interlock.Break(ctx, plain, "k", 1),
			},
		} {
			for i, err := range errs {
				if !errors.Is(err, want) {
					w.Errorf("call %d: got %v, want %v", i, err, want)
				}
			}
		}
		w.nothingHeld()
	})
}

// What recipes store is a lasting format: old and new clients must agree on it.
func TestRecipesKeepTheirStoredFormat(t *testing.T) {
	inWorld(t, func(w *world) {
		l, _ := w.locker()
		long := strings.Repeat("x", driver.MaxKey)
		for key, stem := range map[string]string{
			"jobs":     "jobs",
			long[:448]: long[:448],
			long:       long[:416] + "~64164443bb63e338ef1cfdb12a57117c",
		} {
			sem, err := interlock.NewSemaphore(l, key, 1)
			w.expect(err)
			permit, err := sem.Acquire(w.Context(), interlock.Note("why"))
			w.expect(err)
			if note := w.entries(key)[0].Note; permit.Key() != stem+"~~permit.1" || note != "permit 1 of 1: why" {
				w.Errorf("the permit is %q, with the note %q", permit.Key(), note)
			}
			w.free(permit)

			w.expect(errorOf(interlock.OnceAt(w.Context(), l, key, time.Unix(900_000_000, 0), doNothing)))
			if mark, _ := w.client().Raise(w.Context(), stem+"~~once", 0); mark != 900_000_000_000_000 {
				w.Errorf("the mark is %d", mark)
			}
		}
	})
}

func TestWaitingRecipesAskSeldom(t *testing.T) {
	const waiters = 60
	for name, wait := range map[string]func(context.Context, *world, interlock.Locker) error{
		"semaphore": func(ctx context.Context, w *world, l interlock.Locker) error {
			return w.semaphore(l, 3).Do(ctx, func(ctx context.Context, _ interlock.Lease) error {
				<-ctx.Done()
				return ctx.Err()
			})
		},
		"barrier": func(ctx context.Context, w *world, l interlock.Locker) error {
			return w.barrier(l, waiters+1).Wait(ctx)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				l, tap := w.tapped()
				ctx, cancel := context.WithCancel(w.Context())
				var results []<-chan error
				for range waiters {
					results = append(results, inBackground(func() error { return wait(ctx, w, l) }))
				}
				time.Sleep(ttl)
				tap.take()
				time.Sleep(time.Second)
				if most, _ := tap.take(); most == 0 || most >= 50 {
					w.Errorf("one key was asked about %d times in a second", most)
				}
				cancel()
				for _, result := range results {
					w.expect(<-result, context.Canceled)
				}
				w.nothingHeld()
			})
		})
	}
}

// The second caller gets what the first gave up, a moment before its own time ends.
func TestWaitThatRunsOutBetweenStepsIsBusyAndNoOutage(t *testing.T) {
	for name, call := range map[string]func(*world, interlock.Locker, interlock.LockOption) error{
		"keys": func(w *world, l interlock.Locker, wait interlock.LockOption) error {
			return errorOf(interlock.LockAll(w.Context(), l, []string{"a", "job"}, wait))
		},
		"semaphore": func(w *world, l interlock.Locker, wait interlock.LockOption) error {
			return w.semaphore(l, 1).Do(w.Context(), doNothing, wait)
		},
		"once": func(w *world, l interlock.Locker, wait interlock.LockOption) error {
			return errorOf(interlock.OncePer(w.Context(), l, "job", time.Hour, doNothing, wait))
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				lockers := w.fleet(3)
				w.hold(lockers[0], "job")
				w.permit(lockers[0], 1)
				first := inBackground(func() error { return call(w, lockers[1], interlock.Wait(time.Second)) })
				w.links[2].always(fate{there: 10 * time.Millisecond})
				w.expect(call(w, lockers[2], interlock.Wait(time.Second+5*time.Millisecond)), interlock.ErrBusy, context.DeadlineExceeded)
				w.expect(<-first, interlock.ErrBusy)
			})
		})
	}
}

// slowLocker takes a moment to hand over each lease.
type slowLocker struct{ interlock.Extended }

func (l slowLocker) Lock(ctx context.Context, key string, opts ...interlock.LockOption) (interlock.Lease, error) {
	defer time.Sleep(10 * time.Millisecond)
	return l.Extended.Lock(ctx, key, opts...)
}

func TestMaxHoldShorterThanTheTakingIsNotRetried(t *testing.T) {
	inWorld(t, func(w *world) {
		l, brief := slowLocker{w.fleet(1)[0].(interlock.Extended)}, interlock.MaxHold(time.Millisecond)
		ctx, cancel := context.WithTimeout(w.Context(), ttl)
		defer cancel()
		w.expect(errorOf(w.semaphore(l, 1).Acquire(ctx, brief)), interlock.ErrLost)
		w.expect(errorOf(interlock.LockAll(ctx, l, []string{"a", "b"}, brief)), interlock.ErrLost)
		w.nothingHeld()
	})
}
