package interlock_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/interlock-go/interlock"
)

func (w *world) semaphore(l interlock.Locker, limit int) *interlock.Semaphore {
	sem, err := interlock.NewSemaphore(l, "pool", limit)
	w.expect(err)
	return sem
}

func (w *world) permit(l interlock.Locker, limit int, opts ...interlock.LockOption) interlock.Lease {
	w.Helper()
	permit, err := w.semaphore(l, limit).Acquire(w.Context(), append(opts, interlock.Wait(0))...)
	w.expect(err)
	return permit
}

func TestSemaphoreIsNeverOverfullAndNeverIdle(t *testing.T) {
	for _, limit := range []int{1, 3, 20} {
		inWorld(t, func(w *world) {
			const rounds, work = 4, 300 * time.Millisecond
			lockers, began := w.fleet(4), time.Now()
			var inside atomic.Int32
			w.inParallel(rounds*limit, func(i int) error {
				return w.semaphore(lockers[i%4], limit).Do(w.Context(), func(context.Context, interlock.Lease) error {
					defer inside.Add(-1)
					if n := int(inside.Add(1)); n > limit {
						return fmt.Errorf("%d holders of %d permits", n, limit)
					}
					time.Sleep(work)
					return nil
				})
			})
			if took := time.Since(began); took > rounds*work+work/2 {
				w.Errorf("with %d permits, %d rounds of %v took %v", limit, rounds, work, took)
			}
			w.nothingHeld()
		})
	}
}

func TestTriesAtOnceGetEveryPermit(t *testing.T) {
	for _, processes := range []int{1, 30} {
		inWorld(t, func(w *world) {
			const limit = 30
			lockers, permits := w.fleet(processes), make([]interlock.Lease, limit)
			for _, link := range w.links {
				link.always(fate{there: time.Millisecond})
			}
			w.inParallel(limit, func(i int) (err error) {
				permits[i], err = w.semaphore(lockers[i%processes], limit).Acquire(w.Context(), interlock.Wait(0))
				return err
			})
			for _, permit := range permits {
				w.expect(errorOf(w.semaphore(lockers[0], limit).Acquire(w.Context(), interlock.Wait(0))), interlock.ErrBusy)
				w.free(permit)
				w.permit(lockers[0], limit)
			}
		})
	}
}

func TestSemaphoreRefusesAnotherLimitUntilItIsIdle(t *testing.T) {
	inWorld(t, func(w *world) {
		lockers := w.fleet(2)
		permit := w.permit(lockers[0], 2)
		for _, l := range lockers {
			for _, limit := range []int{1, 3} {
				w.expect(errorOf(w.semaphore(l, limit).Acquire(w.Context())), interlock.ErrMismatch, interlock.ErrConfig)
			}
		}
		w.free(permit)
		w.nothingHeld()
		w.permit(lockers[1], 3)
	})
}

func TestDisagreeingClientsThatRaceAreNotBothLetIn(t *testing.T) {
	inWorld(t, func(w *world) {
		lockers := w.fleet(2)
		var errs [2]error
		w.inParallel(2, func(i int) error {
			w.links[i].always(fate{there: time.Millisecond})
			_, errs[i] = w.semaphore(lockers[i], 100+i).Acquire(w.Context())
			return nil
		})
		w.expect(errors.Join(errs[:]...), interlock.ErrMismatch)
	})
}

func TestSemaphoreTellsItsErrorsApart(t *testing.T) {
	inWorld(t, func(w *world) {
		l, _ := w.locker()
		sem, permit := w.semaphore(l, 1), w.permit(l, 1)
		w.expect(errorOf(sem.Acquire(w.Context(), interlock.Wait(time.Second))), interlock.ErrBusy, context.DeadlineExceeded)
		w.expect(errorOf(sem.Acquire(permit.Context())), interlock.ErrDeadlock)
		w.free(permit)

		w.store.SetDown(true)
		w.expect(errorOf(sem.Acquire(w.Context(), interlock.Wait(0))), interlock.ErrUnavailable)
		time.AfterFunc(2*ttl, func() { w.store.SetDown(false) })
		w.expect(sem.Do(w.Context(), doNothing))

		w.permit(l, 1)
		waiter := inBackground(func() error { return sem.Do(w.Context(), doNothing) })
		w.expect(l.Close())
		w.expect(<-waiter, interlock.ErrClosed)
		w.nothingHeld()
	})
}

func TestHungPermitHolderIsEndedByMaxHold(t *testing.T) {
	inWorld(t, func(w *world) {
		lockers := w.fleet(2)
		hung := w.permit(lockers[0], 1, interlock.MaxHold(time.Second))
		began := time.Now()
		w.expect(w.semaphore(lockers[1], 1).Do(w.Context(), doNothing))
		w.expect(hung.Err(), interlock.ErrLost)
		if took := time.Since(began); took < time.Second+ttl/5 || took > time.Second+ttl/2 {
			w.Errorf("the permit was passed on after %v", took)
		}
	})
}

func TestExclusiveLockDrainsASemaphore(t *testing.T) {
	inWorld(t, func(w *world) {
		lockers := w.fleet(2)
		permit := w.permit(lockers[0], 2)
		drain := w.queue(lockers[1], "pool")
		w.expect(errorOf(w.semaphore(lockers[0], 2).Acquire(w.Context(), interlock.Wait(0))), interlock.ErrBusy)
		w.free(permit)
		w.free(w.granted(drain))
		w.nothingHeld()
	})
}

func TestCrowdDoesNotAskForEveryPermitEach(t *testing.T) {
	inWorld(t, func(w *world) {
		const limit = 100
		l, tap := w.tapped()
		w.inParallel(3*limit, func(int) error {
			return w.semaphore(l, limit).Do(w.Context(), func(context.Context, interlock.Lease) error {
				time.Sleep(100 * time.Millisecond)
				return nil
			})
		})
		if _, total := tap.take(); total > 3*limit*15 {
			w.Errorf("%d callers made %d requests", 3*limit, total)
		}
	})
}
