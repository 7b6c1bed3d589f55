package interlock_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/interlock-go/interlock"
)

func (w *world) holdAll(l interlock.Locker, keys []string, opts ...interlock.LockOption) *interlock.Leases {
	w.Helper()
	all, err := interlock.LockAll(w.Context(), l, keys, opts...)
	w.expect(err)
	return all
}

func TestLockAllSortsKeysAndGivesEachItsToken(t *testing.T) {
	inWorld(t, func(w *world) {
		keys := []string{"b", "a", "b"}
		all := w.holdAll(w.fleet(1)[0], keys)
		if !slices.Equal(all.Keys(), []string{"a", "b"}) || keys[0] != "b" || all.Token("c") != 0 {
			w.Errorf("holds %q, and the argument is now %q", all.Keys(), keys)
		}
		for _, e := range w.entries("") {
			if all.Token(e.Key) != e.Token {
				w.Errorf("the token of %q is %d, but %d in the store", e.Key, all.Token(e.Key), e.Token)
			}
		}
		w.expect(all.Unlock(w.Context()))
		w.expect(all.Err(), interlock.ErrReleased)
		w.nothingHeld()
	})
}

func TestLockAllInAnyOrderExcludesAndNeverDeadlocks(t *testing.T) {
	inWorld(t, func(w *world) {
		lockers := w.fleet(4)
		var inside [8]atomic.Int32
		w.inParallel(12, func(i int) error {
			rng := rand.New(rand.NewPCG(1, uint64(i)))
			for range 20 {
				var keys []string
				picks := rng.Perm(len(inside))[:2+rng.IntN(5)]
				for _, pick := range picks {
					keys = append(keys, fmt.Sprint(pick))
				}
				err := interlock.DoAll(w.Context(), lockers[i%4], keys, func(context.Context, *interlock.Leases) error {
					for _, pick := range picks {
						defer inside[pick].Add(-1)
						if inside[pick].Add(1) > 1 {
							return fmt.Errorf("key %d has two holders", pick)
						}
					}
					time.Sleep(time.Millisecond)
					return nil
				}, interlock.Wait(ttl))
				if err != nil {
					return err
				}
			}
			return nil
		})
		w.nothingHeld()
	})
}

func TestLockAllThatFailsHoldsNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		lockers := w.fleet(2)
		blocker := w.hold(lockers[0], "b")
		for _, wait := range []time.Duration{0, time.Second} {
			_, err := interlock.LockAll(w.Context(), lockers[1], []string{"a", "b", "c"}, interlock.Wait(wait))
			w.expect(err, interlock.ErrBusy)
			w.free(w.hold(lockers[0], "a"))
			w.free(w.hold(lockers[0], "c"))
		}
		w.free(blocker)
		w.nothingHeld()
	})
}

func TestLockAllContextCarriesEveryKey(t *testing.T) {
	inWorld(t, func(w *world) {
		l, _ := w.locker()
		keys := []string{"a", "b", "c"}
		w.expect(interlock.DoAll(w.hold(l, "outer").Context(), l, keys, func(ctx context.Context, all *interlock.Leases) error {
			for _, key := range append(keys, "outer") {
				w.expect(errorOf(l.TryLock(ctx, key)), interlock.ErrDeadlock)
			}
			w.expect(errorOf(interlock.LockAll(ctx, l, []string{"0", "b"})), interlock.ErrDeadlock)
			return interlock.DoAll(ctx, l, []string{"0", "a"}, func(_ context.Context, inner *interlock.Leases) error {
				if inner.Token("a") != all.Token("a") {
					w.Error("a nested hold has a token of its own")
				}
				return nil
			}, interlock.Reentrant())
		}))
	})
}

func TestLossOfOneKeyEndsAllAndLaterFreesTheRest(t *testing.T) {
	inWorld(t, func(w *world) {
		all := w.holdAll(w.fleet(1)[0], []string{"a", "b", "c"})
		w.store.Lose("a")
		<-all.Context().Done()
		w.expect(context.Cause(all.Context()), interlock.ErrLost)
		if time.Sleep(ttl / 5); len(w.entries("")) != 2 {
			w.Fatal("the other keys were freed before their holder had time to stop")
		}
		time.Sleep(ttl / 10)
		w.nothingHeld()
		w.expect(all.Unlock(w.Context()), interlock.ErrLost)
	})
}

func TestLockAllOutlastsALossAndMaxHoldWhileItWaits(t *testing.T) {
	inWorld(t, func(w *world) {
		lockers := w.fleet(2)
		blocker := w.hold(lockers[0], "b")
		time.AfterFunc(ttl, func() { w.store.Lose("a") })
		time.AfterFunc(2*ttl, func() { _ = blocker.Unlock(w.Context()) })
		all := w.holdAll(lockers[1], []string{"a", "b"}, interlock.MaxHold(time.Second))
		began := time.Now()
		if <-all.Context().Done(); time.Since(began) != time.Second {
			w.Errorf("MaxHold of 1s ended the hold after %v", time.Since(began))
		}
		w.expect(all.Err(), interlock.ErrLost)
	})
}

func TestFreeKeysShareRoundTrips(t *testing.T) {
	inWorld(t, func(w *world) {
		l, link := w.locker()
		link.always(fate{there: time.Millisecond})
		began := time.Now()
		w.expect(w.holdAll(l, w.shards("k", 100).Keys()).Unlock(w.Context()))
		if trips := time.Since(began) / time.Millisecond; trips > 4 {
			w.Errorf("100 keys took %d round trips to lock and unlock", trips)
		}
	})
}

func TestContendedKeysCostInProportion(t *testing.T) {
	inWorld(t, func(w *world) {
		const n = 100
		other, _ := w.locker()
		l, tap := w.tapped()
		keys := slices.Sorted(slices.Values(w.shards("k", n).Keys()))
		for i, key := range keys {
			lease := w.hold(other, key)
			time.AfterFunc(time.Duration(i+1)*time.Millisecond, func() { _ = lease.Unlock(w.Context()) })
		}
		w.holdAll(l, keys)
		if _, total := tap.take(); total > 5*n {
			w.Errorf("%d keys took %d requests", n, total)
		}
	})
}
