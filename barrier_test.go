package interlock_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/interlock-go/interlock"
)

func (w *world) barrier(l interlock.Locker, parties int) *interlock.Barrier {
	b, err := interlock.NewBarrier(l, "step", parties)
	w.expect(err)
	return b
}

func (w *world) arrive(l interlock.Locker, parties int) <-chan error {
	return inBackground(func() error { return w.barrier(l, parties).Wait(w.Context()) })
}

func (w *world) stillWaiting(parties ...<-chan error) {
	w.Helper()
	time.Sleep(2 * ttl)
	for _, party := range parties {
		if len(party) > 0 {
			w.Fatalf("a party left the barrier early, with the error %v", <-party)
		}
	}
}

func TestBarrierKeepsRoundsApart(t *testing.T) {
	for _, parties := range []int{1, 2, 9} {
		inWorld(t, func(w *world) {
			lockers := w.fleet(3)
			var arrived [10]atomic.Int32
			w.inParallel(parties, func(i int) error {
				b := w.barrier(lockers[i%3], parties)
				for round := range arrived {
					time.Sleep(time.Duration(i*round%4) * 30 * time.Millisecond)
					arrived[round].Add(1)
					if err := b.Wait(w.Context()); err != nil {
						return err
					}
					if n := int(arrived[round].Load()); n != parties {
						return fmt.Errorf("round %d ended with %d of %d parties", round, n, parties)
					}
				}
				return nil
			})
			w.nothingHeld()
		})
	}
}

func TestBarrierLetsACrowdThroughInWholeRounds(t *testing.T) {
	inWorld(t, func(w *world) {
		lockers := w.fleet(2)
		ctx, cancel := context.WithTimeout(w.Context(), 5*ttl)
		defer cancel()
		var passed atomic.Int32
		w.inParallel(14, func(i int) error {
			if w.barrier(lockers[i%2], 3).Wait(ctx) == nil {
				passed.Add(1)
			}
			return nil
		})
		if passed.Load() != 12 {
			w.Errorf("%d of 14 passed a barrier for 3", passed.Load())
		}
		w.nothingHeld()
	})
}

// Seats are picked at random, so the runs have the host crash in some and a
// guest in others.
func TestCrashedPartyDoesNotCount(t *testing.T) {
	for range 20 {
		inWorld(t, func(w *world) {
			crashing, link := w.locker()
			crashed := w.arrive(crashing, 3)
			link.always(fate{dropRequest: true})
			lockers := w.fleet(3)
			second, third := w.arrive(lockers[0], 3), w.arrive(lockers[1], 3)
			w.stillWaiting(second, third)
			w.expect(<-crashed, interlock.ErrLost)

			w.expect(<-w.arrive(lockers[2], 3))
			w.expect(<-second)
			w.expect(<-third)
			w.nothingHeld()
		})
	}
}

func TestPartyThatGaveUpDoesNotCount(t *testing.T) {
	inWorld(t, func(w *world) {
		l, _ := w.locker()
		ctx, cancel := context.WithTimeout(w.Context(), time.Second)
		defer cancel()
		w.expect(w.barrier(l, 2).Wait(ctx), context.DeadlineExceeded)
		first := w.arrive(l, 2)
		w.stillWaiting(first)
		w.expect(<-w.arrive(l, 3), interlock.ErrMismatch)
		w.expect(<-w.arrive(l, 2))
		w.expect(<-first)
	})
}

// lateTokens lists holders without their tokens at first, as a store does whose
// holders write them after the grant.
type lateTokens struct{ interlock.Extended }

func (l lateTokens) List(ctx context.Context, key string) ([]interlock.Entry, error) {
	entries, err := l.Extended.List(ctx, key)
	for i, e := range entries {
		if time.Since(e.Since) < time.Second {
			entries[i].Token = 0
		}
	}
	return entries, err
}

func TestBarrierWaitsForTokensThatShowLate(t *testing.T) {
	inWorld(t, func(w *world) {
		lockers := w.fleet(3)
		w.inParallel(len(lockers), func(i int) error {
			return w.barrier(lateTokens{lockers[i].(interlock.Extended)}, len(lockers)).Wait(w.Context())
		})
		w.nothingHeld()
	})
}
