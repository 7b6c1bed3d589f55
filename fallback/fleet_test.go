package fallback_test

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/fallback"
)

func TestLeasesRideThroughASwitchAndBack(t *testing.T) {
	for _, stores := range []int{2, 3, 5} {
		for _, death := range []fault{refusing, blackhole, deaf, late} {
			t.Run(fmt.Sprintf("%d stores, fault %d", stores, death), func(t *testing.T) {
				inWorld(t, stores, func(t *testing.T, w *world) {
					w.ahead[0] = time.Hour
					a, b := w.open(w.url()), w.open(w.url())
					leases := []interlock.Lease{a.lock("held"), a.lock("read", interlock.Shared()), a.lock("read", interlock.Shared()), b.lock("read", interlock.Shared())}
					before := b.token("free")

					w.set(0, death)
					died := time.Now()
					after := a.lock("free")
					if took := time.Since(died); took > ttl/2 || after.Token() <= before {
						t.Errorf("granted %v after the death, with token %d after %d", took, after.Token(), before)
					}
					time.Sleep(2 * ttl)
					b.expectActive(1)
					b.expect("held", interlock.ErrBusy)
					must(t, after.Unlock(t.Context()))

					w.set(0, healthy)
					time.Sleep(ttl * 29 / 10)
					a.expectActive(1)
					time.Sleep(2 * ttl)
					a.expectActive(0)
					b.expect("held", interlock.ErrBusy)
					a.expect("read", interlock.ErrBusy)
					if left := w.entries(1, "interlock"); len(left) > 0 {
						t.Errorf("left in the second store: %v", left)
					}
					for _, lease := range leases {
						must(t, lease.Unlock(t.Context()))
					}
					want := []string{"from store 1 (sim) to store 2 (sim)", "from store 2 (sim) to store 1 (sim)"}
					if got := a.details(driver.EventSwitched); !slices.Equal(got, want) {
						t.Errorf("switches: %q", got)
					}
					a.Close()
					b.Close()
					for i := range stores {
						if left := append(w.entries(i, "interlock"), w.entries(i, "interlock.fallback")...); len(left) > 0 {
							t.Errorf("left in store %d: %v", i, left)
						}
					}
				})
			})
		}
	}
}

func TestThreeStoresOutliveAnyOne(t *testing.T) {
	inWorld(t, 3, func(t *testing.T, w *world) {
		a, b := w.open(w.url()), w.open(w.url())
		held := a.lock("held")
		for _, store := range []int{0, 1, 2, 1, 0} {
			w.set(store, blackhole)
			time.Sleep(2 * ttl)
			b.expect("held", interlock.ErrBusy)
			b.expect("free", nil)
			w.set(store, healthy)
			time.Sleep(ttl)
		}
		must(t, held.Unlock(t.Context()))
	})
}

func TestTwoStoresStopWithoutTheSecond(t *testing.T) {
	inWorld(t, 2, func(t *testing.T, w *world) {
		a := w.open(w.url())
		held := a.lock("held")
		w.set(1, blackhole)
		time.Sleep(ttl)
		if err := held.Unlock(t.Context()); !errors.Is(err, interlock.ErrLost) {
			t.Errorf("Unlock = %v", err)
		}
		a.expect("free", interlock.ErrUnavailable)
		if _, err := w.tryOpen(w.url()); !errors.Is(err, interlock.ErrUnavailable) {
			t.Errorf("Open = %v", err)
		}
		w.set(1, healthy)
		a.token("free")
		a.expectActive(0)
	})
}

func TestOneProcessThatLosesTheFirstStoreTakesTheFleetAlong(t *testing.T) {
	inWorld(t, 2, func(t *testing.T, w *world) {
		a, b := w.open(w.url()), w.open(w.url())
		held := a.lock("key")
		waiter := make(chan error)
		go func() {
			_, err := b.Lock(t.Context(), "key")
			waiter <- err
		}()
		time.Sleep(ttl / 10)
		b.set(0, blackhole)
		select {
		case err := <-waiter:
			t.Fatalf("Lock = %v while the key is held", err)
		case <-time.After(3 * ttl):
		}
		a.expectActive(1)
		must(t, held.Unlock(t.Context()))
		must(t, <-waiter)

		b.set(0, healthy)
		for range 10 {
			c := w.open(w.url())
			time.Sleep(ttl / 2)
			c.expect("key", interlock.ErrBusy)
			must(t, c.Close())
		}
		a.expectActive(0)
	})
}

func TestAFlappingStoreCausesOneSwitch(t *testing.T) {
	inWorld(t, 2, func(t *testing.T, w *world) {
		a := w.open(w.url())
		for range 6 {
			w.set(0, refusing)
			time.Sleep(ttl / 2)
			w.set(0, healthy)
			time.Sleep(2 * ttl)
		}
		if got := a.details(driver.EventSwitched); len(got) != 1 {
			t.Errorf("switches: %q", got)
		}
	})
}

func TestAProcessCutOffFromEverythingMovesNobody(t *testing.T) {
	for _, kind := range []fault{refusing, blackhole} {
		inWorld(t, 3, func(t *testing.T, w *world) {
			a, b := w.open(w.url()), w.open(w.url())
			for _, f := range []fault{kind, healthy} {
				for store := range w.stores {
					b.set(store, f)
				}
				time.Sleep(ttl * 3 / 10)
			}
			time.Sleep(5 * ttl)
			if got := a.details(driver.EventSwitched); len(got) > 0 {
				t.Errorf("switches: %q", got)
			}
		})
	}
}

func TestADeadStoreDoesNotWinBackTheFleet(t *testing.T) {
	inWorld(t, 2, func(_ *testing.T, w *world) {
		w.set(0, refusing)
		a := w.open(w.url())
		a.expect("key", nil)
		w.set(1, grantsNone) // opens its breaker
		a.expect("key", interlock.ErrUnavailable)
		a.expect("key", interlock.ErrUnavailable)
		time.Sleep(ttl / 4)
		w.set(1, healthy)
		a.expect("key", nil)
	})
}

func TestAStoreThatAnswersButGrantsNothingIsLeft(t *testing.T) {
	inWorld(t, 2, func(_ *testing.T, w *world) {
		a := w.open(w.url())
		w.set(0, grantsNone)
		a.token("key")
		a.expectActive(1)
	})
}

func TestAFleetStartsOnStoresThatCannotGrantYet(t *testing.T) {
	inWorld(t, 2, func(_ *testing.T, w *world) {
		w.set(0, warming)
		w.set(1, warming)
		a := w.open(w.url())
		a.expect("key", interlock.ErrUnavailable)
		w.set(1, healthy)
		a.token("key")
		a.expectActive(1)
	})
}

func TestALeaseThatCannotFollowEnds(t *testing.T) {
	inWorld(t, 2, func(t *testing.T, w *world) {
		a, b, c := w.open(w.url()), w.open(w.url()), w.open(w.url())
		held := a.lock("key")
		a.set(1, grantsNone)
		b.set(0, refusing)
		c.set(0, refusing)
		if _, err := b.Lock(t.Context(), "key", interlock.Wait(3*ttl)); err != nil || !errors.Is(held.Err(), interlock.ErrLost) {
			t.Errorf("Lock = %v, and the old lease has %v", err, held.Err())
		}
	})
}

func TestACrashedProcessDelaysASwitchByOneTTL(t *testing.T) {
	inWorld(t, 2, func(t *testing.T, w *world) {
		a, b := w.open(w.url()), w.open(w.url())
		a.lock("key")
		a.crash()
		w.set(0, refusing)
		_, err := b.Lock(t.Context(), "key", interlock.Wait(ttl*3/2))
		must(t, err)
	})
}

func TestManyLeasesRideThrough(t *testing.T) {
	inWorld(t, 2, func(t *testing.T, w *world) {
		a := w.open(w.url())
		leases := make([]interlock.Lease, 1000)
		for i := range leases {
			leases[i] = a.lock(fmt.Sprint(i))
		}
		w.set(0, blackhole)
		time.Sleep(ttl * 3 / 2)
		for _, lease := range leases {
			must(t, lease.Err())
		}
	})
}

// Drains go one at a time, so a fleet's size and its round trips share the time
// that a switch has.
func TestFiftyProcessesRideThrough(t *testing.T) {
	inWorld(t, 2, func(t *testing.T, w *world) {
		leases := make([]interlock.Lease, 50)
		for i := range leases {
			leases[i] = w.open(w.url()).lock(fmt.Sprint(i))
		}
		w.change(func() { w.latency = 40 * time.Millisecond })
		w.set(0, blackhole)
		time.Sleep(ttl)
		for _, lease := range leases {
			must(t, lease.Err())
		}
	})
}

func TestContentionAndCancellationTripNothing(t *testing.T) {
	inWorld(t, 2, func(t *testing.T, w *world) {
		a, b := w.open(w.url()), w.open(w.url())
		a.lock("key")
		for i := range 200 {
			if _, err := b.Lock(t.Context(), "key", interlock.Wait(time.Duration(i%4)*time.Millisecond)); err == nil {
				t.Fatal("two holders")
			}
		}
		if events := b.details(driver.EventBreaker); len(events) > 0 || b.status().Stores[0].Breaker != fallback.Closed {
			t.Errorf("the breaker went %q", events)
		}
	})
}

func TestRegistersSurviveASwitch(t *testing.T) {
	for stores := 2; stores <= 3; stores++ {
		inWorld(t, stores, func(t *testing.T, w *world) {
			a := w.open(w.url())
			expectRaise(t, a, 5, 0)
			w.set(0, refusing)
			time.Sleep(ttl)
			expectRaise(t, a, 9, 5)
			floor := time.Now().Add(time.Hour).UnixMicro()
			_, err := a.extended().Raise(t.Context(), driver.Floor, floor)
			must(t, err)
			w.set(0, healthy)
			time.Sleep(5 * ttl)
			if stores == 3 {
				w.set(1, blackhole)
			}
			a.expectActive(0)
			expectRaise(t, a, 0, 9)
			if token := a.token("key"); token <= floor {
				t.Errorf("token %d is not above the floor %d", token, floor)
			}
		})
	}
}

func expectRaise(t *testing.T, p *process, n, want int64) {
	t.Helper()
	if old, err := p.extended().Raise(t.Context(), "mark", n); old != want || err != nil {
		t.Fatalf("Raise(%d) = %d, %v; want %d", n, old, err, want)
	}
}

func TestOneOfManyRaisesComesFirst(t *testing.T) {
	inWorld(t, 3, func(t *testing.T, w *world) {
		fleet := []*process{w.open(w.url()), w.open(w.url()), w.open(w.url())}
		for n := int64(1); n < 50; n++ {
			var first atomic.Int32
			var calls sync.WaitGroup
			for _, p := range fleet {
				calls.Go(func() {
					if old, err := p.extended().Raise(t.Context(), "mark", n); err == nil && old < n {
						first.Add(1)
					}
				})
			}
			if calls.Wait(); first.Load() != 1 {
				t.Fatalf("%d calls came first", first.Load())
			}
		}
	})
}

func TestBreakFindsALeaseThatRodeThrough(t *testing.T) {
	inWorld(t, 2, func(t *testing.T, w *world) {
		a, operator := w.open(w.url()), w.open(w.url())
		held := a.lock("key")
		w.set(0, refusing)
		time.Sleep(ttl)
		must(t, interlock.Break(t.Context(), operator.Locker, "key", held.Token()))
		time.Sleep(ttl / 3)
		if !errors.Is(held.Err(), interlock.ErrLost) {
			t.Errorf("the holder has %v", held.Err())
		}
	})
}

func TestUnlockReportsALossThatOnlyTheWrapperHasSeen(t *testing.T) {
	inWorld(t, 2, func(t *testing.T, w *world) {
		a := w.open(w.url())
		for i := range time.Duration(100) {
			held := a.lock("key")
			w.stores[0].Lose("key")
			time.Sleep(i * ttl / 700)
			if err := held.Unlock(t.Context()); !errors.Is(err, interlock.ErrLost) {
				t.Fatalf("Unlock = %v", err)
			}
		}
	})
}

func TestASlowStoreIsNotADeadOne(t *testing.T) {
	inWorld(t, 3, func(t *testing.T, w *world) {
		a := w.open(w.url())
		held := a.lock("key")
		w.change(func() { w.latency = ttl / 8 })
		time.Sleep(10 * ttl)
		if got := a.details(driver.EventSwitched); len(got) > 0 || a.status().Stores[0].Err != nil {
			t.Errorf("switches: %q, status %+v", got, a.status())
		}
		must(t, held.Unlock(t.Context()))
	})
}

func TestCloseDoesNotWaitForADeadStore(t *testing.T) {
	inWorld(t, 3, func(t *testing.T, w *world) {
		a := w.open(w.url())
		a.lock("key")
		w.set(0, blackhole)
		time.Sleep(ttl / 2)
		began := time.Now()
		if err := a.Close(); err != nil || time.Since(began) > ttl/4 {
			t.Errorf("Close = %v after %v", err, time.Since(began))
		}
	})
}

func TestControlLayout(t *testing.T) {
	inWorld(t, 2, func(t *testing.T, w *world) {
		w.set(0, refusing)
		w.open("fallback:// @0?namespace=a @1?namespace=b/c")
		time.Sleep(ttl)
		var got []string
		id, process := regexp.MustCompile(`[1-9]\d{3,}`), regexp.MustCompile(`"process":"\w+"`)
		control := w.stores[1].Driver(&driver.Config{Namespace: "b/c.fallback"})
		registers := []string{"id", "ceil/1"}
		for _, e := range w.entries(1, "b/c.fallback") {
			note := process.ReplaceAllString(e.Note, `"process":P`)
			if got = append(got, fmt.Sprint(e.Key, " ", e.Shared, " ", id.ReplaceAllString(note, "N"))); e.Key == "member" {
				registers = append(registers, "id/"+id.FindString(e.Note))
			}
		}
		want := []string{
			`member true {"here":1,"stores":[{"backend":"sim","namespace":"a","id":0},{"backend":"sim","namespace":"b/c","id":N}]}`,
			`use/1 true `,
			`veto true {"process":P,"against":[0]}`,
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q\nwant %q", got, want)
		}
		for _, name := range registers {
			if n, _ := control.Raise(t.Context(), name, 0); n == 0 {
				t.Errorf("register %s is not set", name)
			}
		}
	})
}
