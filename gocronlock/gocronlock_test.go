package gocronlock_test

import (
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-co-op/gocron/v2"
	"go.uber.org/goleak"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/gocronlock"
	"github.com/interlock-go/interlock/internal/bubble"
	"github.com/interlock-go/interlock/memory"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A fleet is real schedulers on one store, each with the same job, in a synctest bubble.
type fleet struct {
	*testing.T
	store memory.Store
	work  time.Duration

	mu      sync.Mutex
	runs    []int // which scheduler made each
	running int
}

func (f *fleet) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fleet) locker() interlock.Locker {
	l, err := memory.New(&f.store)
	f.must(err)
	f.Cleanup(func() { _ = l.Close() })
	return l
}

// schedule starts a scheduler that has the job due a minute from now, and every minute after.
func (f *fleet) schedule(id int, option gocron.SchedulerOption) {
	s, err := gocron.NewScheduler(option, gocron.WithStopTimeout(time.Hour))
	f.must(err)
	f.Cleanup(func() { _ = s.Shutdown() })
	_, err = s.NewJob(gocron.DurationJob(time.Minute), gocron.NewTask(f.job, id), gocron.WithName("job"))
	f.must(err)
	s.Start()
}

func (f *fleet) job(id int) {
	f.mu.Lock()
	f.runs = append(f.runs, id)
	if f.running++; f.running > 1 {
		f.Error("the job overlaps itself")
	}
	f.mu.Unlock()
	time.Sleep(f.work)
	f.mu.Lock()
	f.running--
	f.mu.Unlock()
}

func (f *fleet) runsAfter(d time.Duration) []int {
	time.Sleep(d)
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.runs)
}

func TestLockerRunsEachPeriodOnce(t *testing.T) {
	for _, c := range []struct {
		skew, work time.Duration
		runs       int
	}{
		{0, 50 * time.Millisecond, 4},
		{2 * time.Second, 50 * time.Millisecond, 4},
		{2 * time.Second, 90 * time.Second, 2},
	} {
		bubble.Test(t, func(t *testing.T) {
			f := &fleet{T: t, work: c.work}
			for id := range 3 {
				l, err := gocronlock.NewLocker(f.locker(), time.Minute)
				f.must(err)
				f.schedule(id, gocron.WithDistributedLocker(l))
				time.Sleep(c.skew)
			}
			if runs := f.runsAfter(4*time.Minute + 30*time.Second); len(runs) != c.runs {
				t.Errorf("%+v: the job ran on %v", c, runs)
			}
		})
	}
}

func TestElectorHandsOverAfterALossOrClose(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		f := &fleet{T: t}
		var electors []*gocronlock.Elector
		for id := range 2 {
			e := gocronlock.NewElector(f.locker(), "leader")
			t.Cleanup(func() { f.must(e.Close()) })
			f.schedule(id, gocron.WithDistributedElector(e))
			electors = append(electors, e)
			synctest.Wait()
		}
		time.Sleep(150 * time.Second)
		f.store.Lose("leader")
		time.Sleep(time.Minute)
		f.must(electors[1].Close())
		if runs := f.runsAfter(time.Minute); !slices.Equal(runs, []int{0, 0, 1, 0}) {
			t.Errorf("the job ran on %v", runs)
		}
	})
}

func TestBadArgumentsAreReported(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		l := (&fleet{T: t}).locker()
		if _, err := gocronlock.NewLocker(l, 0); !errors.Is(err, interlock.ErrConfig) {
			t.Errorf("with no period: %v", err)
		}
		e := gocronlock.NewElector(l, "")
		synctest.Wait()
		for _, err := range []error{e.IsLeader(t.Context()), e.Close()} {
			if !errors.Is(err, interlock.ErrInvalidKey) {
				t.Errorf("with no key: %v", err)
			}
		}
	})
}
