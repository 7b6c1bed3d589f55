package interlock_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
)

func TestTurnPassesTheKeyWithoutRoundTrips(t *testing.T) {
	inWorld(t, func(w *world) {
		l, link := w.locker()
		first := w.hold(l, "k")
		var calls []*call
		for range 10 {
			calls = append(calls, w.queue(l, "k"))
		}
		w.free(first)
		token := first.Token()
		for _, c := range calls {
			lease := w.granted(c)
			if lease.Token() <= token {
				w.Errorf("token %d follows %d", lease.Token(), token)
			}
			token = lease.Token()
			w.free(lease)
		}
		if got := link.count("acquire") + link.count("release"); got != 4 {
			w.Errorf("eleven leases took %d round trips, want 4", got)
		}
	})
}

func TestTurnYieldsToAnotherLocker(t *testing.T) {
	for name, tc := range map[string]struct {
		holdFor time.Duration
		served  int
	}{
		"before a latecomer":  {0, 2},
		"when its time is up": {time.Second, 1},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				a, _ := w.locker()
				b, _ := w.locker()
				opening := w.hold(a, "k")
				calls := []*call{w.queue(a, "k"), w.queue(a, "k")}
				w.free(opening)
				rival := w.queue(b, "k")
				calls = append(calls, w.queue(a, "k"))
				time.Sleep(tc.holdFor)
				for _, c := range calls[:tc.served] {
					w.free(w.granted(c))
				}
				w.free(w.granted(rival))
				w.granted(calls[tc.served])
			})
		})
	}
}

func TestLongHoldDoesNotCostLocalWaitersTheirPlace(t *testing.T) {
	inWorld(t, func(w *world) {
		a, _ := w.locker()
		b, _ := w.locker()
		lease, early := w.hold(a, "k"), w.queue(a, "k")
		time.Sleep(time.Second)
		w.queue(b, "k")
		w.free(lease)
		w.granted(early)
	})
}

func TestCancelledHeadPassesItsPlaceOn(t *testing.T) {
	inWorld(t, func(w *world) {
		a, _ := w.locker()
		b, _ := w.locker()
		c, _ := w.locker()
		lease := w.hold(a, "k")
		head, _, heir := w.queue(b, "k"), w.queue(c, "k"), w.queue(b, "k")
		head.cancel()
		<-head.done
		w.expect(head.err, context.Canceled, interlock.ErrBusy)
		w.free(lease)
		w.granted(heir)
	})
}

func TestConcurrentCallsShareRoundTrips(t *testing.T) {
	inWorld(t, func(w *world) {
		l, link := w.locker()
		link.always(fate{back: time.Millisecond})
		var callers sync.WaitGroup
		for i := range 200 {
			callers.Go(func() {
				if err := interlock.Do(context.Background(), l, strconv.Itoa(i), doNothing); err != nil {
					w.Error(err)
				}
			})
		}
		callers.Wait()
		if got := link.count("acquire") + link.count("release"); got > 20 {
			w.Errorf("200 keys took %d round trips", got)
		}
	})
}

func doNothing(context.Context, interlock.Lease) error { return nil }

func TestReaderIsNotRefusedForAWritersTry(t *testing.T) {
	inWorld(t, func(w *world) {
		a, _ := w.locker()
		b, link := w.locker()
		w.hold(a, "k", interlock.Shared())
		link.always(fate{back: time.Millisecond})
		writer, reader := w.queue(b, "k", interlock.Wait(0)), w.queue(b, "k", interlock.Wait(0), interlock.Shared())
		w.granted(reader)
		<-writer.done
		w.expect(writer.err, interlock.ErrBusy)
	})
}

func TestReaderDoesNotFollowAnotherPastAWriter(t *testing.T) {
	inWorld(t, func(w *world) {
		a, _ := w.locker()
		b, _ := w.locker()
		c, _ := w.locker()
		lease := w.hold(a, "k")
		early, writer, late := w.queue(b, "k", interlock.Shared()), w.queue(c, "k"), w.queue(b, "k", interlock.Shared())
		w.free(lease)
		w.free(w.granted(early))
		if late.answered() {
			w.Fatal("a reader overtook a waiting writer")
		}
		w.free(w.granted(writer))
		w.granted(late)
	})
}

func TestStrictOrderSurvivesALostEntry(t *testing.T) {
	inWorld(t, func(w *world) {
		a, _ := w.locker()
		b, _ := w.locker(interlock.WithStrictOrder())
		lease := w.hold(a, "k")
		first, second := w.queue(b, "k"), w.queue(b, "k")
		_, err := w.client().Release(w.Context(), []driver.Ref{w.entries("k")[1].Ref})
		w.expect(err)
		w.free(lease)
		w.free(w.granted(first))
		w.granted(second)
	})
}

func TestACrowdOfUnlocksKeepsItsBound(t *testing.T) {
	inWorld(t, func(w *world) {
		l, link := w.locker()
		var leases []interlock.Lease
		for i := range 1500 {
			leases = append(leases, w.hold(l, strconv.Itoa(i)))
		}
		link.always(fate{dropRequest: true})
		var callers sync.WaitGroup
		for _, lease := range leases {
			time.Sleep(100 * time.Microsecond)
			callers.Go(func() {
				began := time.Now()
				if err := lease.Unlock(w.Context()); !errors.Is(err, interlock.ErrUnavailable) || time.Since(began) > ttl/2 {
					w.Errorf("Unlock returned %v after %v", err, time.Since(began))
				}
			})
		}
		callers.Wait()
	})
}

func TestManyWaitersAskSeldom(t *testing.T) {
	for name, opts := range map[string][]interlock.Option{"turns": nil, "strict": {interlock.WithStrictOrder()}} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				a, _ := w.locker()
				b, link := w.locker(opts...)
				w.hold(a, "k")
				for range 300 {
					w.queue(b, "k")
				}
				time.Sleep(ttl)
				before := link.count("acquire") + link.count("renew")
				time.Sleep(time.Second)
				if got := link.count("acquire") + link.count("renew") - before; got >= 50 {
					w.Errorf("%d requests in a second", got)
				}
			})
		})
	}
}

func TestWaitersPastTheLimitAreRefused(t *testing.T) {
	inWorld(t, func(w *world) {
		l, _ := w.locker(interlock.WithMaxWaiters(2))
		w.hold(l, "k")
		first, _, third := w.queue(l, "k"), w.queue(l, "k"), w.queue(l, "k")
		<-third.done
		w.expect(third.err, interlock.ErrOverloaded, interlock.ErrUnavailable)
		first.cancel()
		synctest.Wait()
		w.hold(l, "other")
	})
}

func TestMaxHoldEndsNestedLeasesToo(t *testing.T) {
	inWorld(t, func(w *world) {
		l, _ := w.locker()
		outer := w.hold(l, "k", interlock.MaxHold(time.Second))
		inner, err := l.Lock(outer.Context(), "k", interlock.Reentrant())
		w.expect(err)
		next := w.queue(l, "k")
		time.Sleep(time.Second + ttl/5)
		w.expect(context.Cause(inner.Context()), interlock.ErrLost)
		if next.answered() {
			w.Fatal("the key was freed within the holder's grace")
		}
		time.Sleep(ttl / 20)
		w.granted(next)
	})
}

func TestNestedLeaseKeepsTheKey(t *testing.T) {
	inWorld(t, func(w *world) {
		l, _ := w.locker()
		outer := w.hold(l, "k")
		inner, err := l.Lock(outer.Context(), "k", interlock.Reentrant())
		w.expect(err)
		w.free(outer)
		_, err = l.TryLock(w.Context(), "k")
		w.expect(err, interlock.ErrBusy)
		w.free(inner)
		w.hold(l, "k")
	})
}

func TestStoreLearnsOfALeaseThatOutlastsItsTurn(t *testing.T) {
	inWorld(t, func(w *world) {
		l, _ := w.locker()
		opening := w.hold(l, "k")
		first, second := w.queue(l, "k", interlock.Note("first")), w.queue(l, "k", interlock.Note("second"))
		w.free(opening)
		w.free(w.granted(first))
		time.Sleep(100 * time.Millisecond)
		if got := w.entries("k")[0]; got.Token != w.granted(second).Token() || got.Note != "second" {
			w.Errorf("the store shows %+v", got)
		}
	})
}

func TestCloseWaitsForDo(t *testing.T) {
	for windDown, want := range map[time.Duration][]error{ttl / 4: nil, ttl: {interlock.ErrUnavailable}} {
		inWorld(t, func(w *world) {
			l, _ := w.locker()
			done := make(chan error)
			go func() {
				done <- interlock.Do(context.Background(), l, "k", func(ctx context.Context, _ interlock.Lease) error {
					<-ctx.Done()
					time.Sleep(min(windDown, ttl/2))
					if len(w.entries("k")) != 1 {
						return errors.New("the key was released under running work")
					}
					time.Sleep(windDown - min(windDown, ttl/2))
					return nil
				})
			}()
			synctest.Wait()
			began := time.Now()
			w.expect(l.Close(), want...)
			if took := time.Since(began); took > ttl/2 {
				w.Errorf("Close took %v", took)
			}
			if err := <-done; (want != nil) != (err != nil) || err != nil && !errors.Is(err, interlock.ErrLost) {
				w.Errorf("Do returned %v", err)
			}
		})
	}
}

func TestLazyLockerConnectsAtFirstUse(t *testing.T) {
	inWorld(t, func(w *world) {
		w.store.SetDown(true)
		_, err := interlock.New(w.client())
		w.expect(err, interlock.ErrUnavailable)
		l, _ := w.locker(interlock.WithLazyConnect())
		c := w.queue(l, "k")
		time.Sleep(3 * ttl)
		w.store.SetDown(false)
		<-c.done
		time.Sleep(3 * ttl)
		w.expect(w.granted(c).Err())

		picky, _ := w.locker(interlock.WithLazyConnect(), interlock.Require(interlock.Durable))
		_, err = picky.Lock(w.Context(), "k")
		w.expect(err, interlock.ErrUnsupported)
	})
}

func TestEventsFollowALock(t *testing.T) {
	inWorld(t, func(w *world) {
		var mu sync.Mutex
		var seen []string
		l, _ := w.locker(interlock.WithObserver(func(_ context.Context, e driver.Event) {
			mu.Lock()
			defer mu.Unlock()
			if e.Key != "" {
				seen = append(seen, fmt.Sprint(e.Kind, " ", e.Duration))
			}
		}))
		lease := w.hold(l, "k")
		_, _ = l.Lock(w.Context(), "k", interlock.Wait(time.Second))
		w.free(lease)
		w.hold(l, "k", interlock.MaxHold(time.Second))
		time.Sleep(2 * time.Second)
		mu.Lock()
		defer mu.Unlock()
		want := "[lock requested 0s lock acquired 0s lock requested 0s lock not acquired 1s lock released 1s " +
			"lock requested 0s lock acquired 0s lock lost 1s]"
		if got := fmt.Sprint(seen); got != want {
			w.Errorf("got  %s\nwant %s", got, want)
		}
	})
}
