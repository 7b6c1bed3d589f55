package interlock_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/interlock-go/interlock"
)

// A countedJob takes 50 ms.
type countedJob struct{ runs atomic.Int32 }

func (j *countedJob) run(context.Context, interlock.Lease) error {
	j.runs.Add(1)
	time.Sleep(50 * time.Millisecond)
	return nil
}

func (w *world) ranTimes(job *countedJob, want int32) {
	w.Helper()
	if runs := job.runs.Load(); runs != want {
		w.Fatalf("the job ran %d times, want %d", runs, want)
	}
}

func TestTenMachinesWithSkewedClocksRunOnce(t *testing.T) {
	for _, skew := range []time.Duration{0, 10 * time.Millisecond, 3 * time.Second} {
		inWorld(t, func(w *world) {
			lockers, job := w.fleet(10), &countedJob{}
			for period := range int32(2) {
				w.inParallel(len(lockers), func(i int) error {
					time.Sleep(time.Duration(i) * skew)
					began := time.Now()
					ran, err := interlock.OncePer(w.Context(), lockers[i], "job", time.Minute, job.run, interlock.Wait(0))
					if !ran && time.Since(began) > 10*time.Millisecond {
						w.Errorf("a loser took %v to skip", time.Since(began))
					}
					return err
				})
				w.ranTimes(job, period+1)
				time.Sleep(time.Until(time.Now().Truncate(time.Minute).Add(time.Minute)))
			}
			w.nothingHeld()
		})
	}
}

func TestRunIsMarkedBeforeItStartsAndNotRepeated(t *testing.T) {
	inWorld(t, func(w *world) {
		lockers, job, errJob := w.fleet(2), &countedJob{}, errors.New("job failed")
		ran, err := interlock.OncePer(w.Context(), lockers[0], "job", time.Hour, func(context.Context, interlock.Lease) error {
			w.expect(errorOf(interlock.OncePer(w.Context(), lockers[1], "job", time.Hour, job.run)))
			return errJob
		})
		if w.expect(err, errJob); !ran {
			w.Error("a job that failed is reported as not run")
		}
		w.expect(errorOf(interlock.OnceAt(w.Context(), lockers[1], "job", time.Now().Add(-time.Hour), job.run)))
		w.ranTimes(job, 0)
	})
}

func TestBusyKeyLeavesThePeriodOpen(t *testing.T) {
	inWorld(t, func(w *world) {
		lockers, job := w.fleet(2), &countedJob{}
		earlier := w.hold(lockers[0], "job")
		w.expect(errorOf(interlock.OncePer(w.Context(), lockers[1], "job", time.Hour, job.run, interlock.Wait(0))), interlock.ErrBusy)
		w.free(earlier)
		w.expect(errorOf(interlock.OncePer(w.Context(), lockers[1], "job", time.Hour, job.run)))
		w.ranTimes(job, 1)
	})
}

func TestLostRequestOrReplyStillRunsOnce(t *testing.T) {
	for _, arrives := range []bool{true, false} {
		inWorld(t, func(w *world) {
			job := &countedJob{}
			var lockers []interlock.Locker
			for range 5 {
				l, tap := w.tapped()
				tap.raise = func(write func() (int64, error)) (int64, error) {
					if tap.raise = nil; arrives {
						_, _ = write()
					}
					return 0, errReset
				}
				lockers = append(lockers, l)
			}
			w.inParallel(len(lockers), func(i int) error {
				return errorOf(interlock.OncePer(w.Context(), lockers[i], "job", time.Hour, job.run))
			})
			w.ranTimes(job, 1)
		})
	}
}

// The first machine's write is held up until another has taken over and run.
func TestWriterThatLostItsGuardDoesNotRun(t *testing.T) {
	inWorld(t, func(w *world) {
		job := &countedJob{}
		slow, tap := w.tapped()
		tap.raise = func(func() (int64, error)) (int64, error) {
			tap.raise = nil
			w.store.Lose("job")
			w.store.Lose("job~~once")
			w.expect(errorOf(interlock.OncePer(w.Context(), w.fleet(1)[0], "job", time.Hour, job.run)))
			time.Sleep(ttl / 3)
			return 0, errReset
		}
		w.expect(errorOf(interlock.OncePer(w.Context(), slow, "job", time.Hour, job.run)), interlock.ErrLost)
		w.ranTimes(job, 1)
	})
}

func TestGuardLostDuringTheWaitDoesNotCostTheRun(t *testing.T) {
	inWorld(t, func(w *world) {
		lockers, job := w.fleet(2), &countedJob{}
		earlier := w.hold(lockers[0], "job")
		result := inBackground(func() error {
			return errorOf(interlock.OncePer(w.Context(), lockers[1], "job", time.Hour, job.run))
		})
		if !w.store.Lose("job~~once") {
			w.Fatal("the waiter holds no guard")
		}
		time.Sleep(ttl / 2)
		w.free(earlier)
		w.expect(<-result)
		w.ranTimes(job, 1)
		w.nothingHeld()
	})
}

func TestMarkFromAWrongClockIsReported(t *testing.T) {
	inWorld(t, func(w *world) {
		w.expect(errorOf(w.client().Raise(w.Context(), "job~~once", time.Now().AddDate(1, 0, 0).UnixMicro())))
		w.expect(errorOf(interlock.OncePer(w.Context(), w.fleet(1)[0], "job", time.Hour, doNothing)), interlock.ErrConfig)
	})
}
