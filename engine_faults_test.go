package interlock_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
)

func TestShortOutageLosesNoLease(t *testing.T) {
	for start := time.Duration(0); start < ttl/2; start += ttl / 64 {
		inWorld(t, func(w *world) {
			l, link := w.locker()
			lease := w.hold(l, "k")
			time.Sleep(start)
			link.always(fate{dropRequest: true})
			time.Sleep(ttl/4 - 1)
			link.set(nil)
			time.Sleep(2 * ttl)
			w.expect(lease.Err())
		})
	}
}

func TestFailedRenewalIsRepeatedBeforeTheNextBeat(t *testing.T) {
	inWorld(t, func(w *world) {
		l, link := w.locker()
		w.hold(l, "k")
		link.once("renew", fate{dropRequest: true, reset: true})
		time.Sleep(ttl/4 + ttl/20)
		if got := link.count("renew"); got != 2 {
			w.Errorf("%d renewals, want the one that failed and one more", got)
		}
	})
}

func TestALongOutagePilesUpOnlySoMuch(t *testing.T) {
	const limit = 250_000 // for TryLock, and twice that for Lock
	inWorld(t, func(w *world) {
		l, link := w.locker()
		w.free(w.hold(l, "k"))
		interlock.AddBacklog(l, limit-1)
		link.always(fate{dropRequest: true, reset: true})
		reachesStore := func(lock func(context.Context, string, ...interlock.LockOption) (interlock.Lease, error)) bool {
			before := link.count("acquire")
			_, err := lock(w.Context(), "k", interlock.Wait(ttl/10))
			w.expect(err, interlock.ErrUnavailable)
			time.Sleep(ttl / 10)
			return link.count("acquire") > before
		}
		if !reachesStore(l.TryLock) || reachesStore(l.TryLock) || !reachesStore(l.Lock) {
			w.Error("want one more TryLock to be sent, and then only Lock")
		}
		if interlock.AddBacklog(l, limit); reachesStore(l.Lock) {
			w.Error("Lock has no limit")
		}

		interlock.AddBacklog(l, -limit)
		link.set(nil)
		time.Sleep(ttl / 4)
		w.free(w.hold(l, "k"))
	})
}

// A garbler gives its own answers in place of a sound driver's.
type garbler struct {
	driver.Driver
	answers []driver.Result
}

func (g garbler) Acquire(ctx context.Context, reqs []driver.Request) ([]driver.Result, error) {
	_, err := g.Driver.Acquire(ctx, reqs)
	return slices.Clone(g.answers), err
}

func TestSenselessAnswerGrantsNothingAndLeavesNothing(t *testing.T) {
	for name, answers := range map[string][]driver.Result{
		"no answer":     {},
		"not a grant":   {{Status: driver.Released}},
		"no token":      {{Status: driver.Granted}},
		"token too big": {{Status: driver.Granted, Token: driver.MaxToken}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				l, err := interlock.New(garbler{w.client(), answers})
				w.expect(err)
				defer l.Close()
				_, err = l.TryLock(w.Context(), "k")
				w.expect(err, interlock.ErrUnavailable)
				if synctest.Wait(); len(w.entries("k")) > 0 {
					w.Errorf("the store keeps %+v", w.entries("k"))
				}
			})
		})
	}
}

func TestLeaseClockStartsBeforeTheRequest(t *testing.T) {
	inWorld(t, func(w *world) {
		l, link := w.locker()
		link.once("acquire", fate{back: ttl / 6})
		sent := time.Now()
		lease := w.hold(l, "k")
		link.always(fate{dropRequest: true})
		<-lease.Context().Done()
		if got := time.Since(sent); got != ttl*3/4 {
			w.Errorf("told after %v, want %v", got, ttl*3/4)
		}
	})
}

func TestAcquireThatArrivesAfterItsCleanUpIsRemoved(t *testing.T) {
	inWorld(t, func(w *world) {
		l, link := w.locker()
		link.once("acquire", fate{there: ttl})
		_, err := l.Lock(w.Context(), "k", interlock.Wait(ttl/10))
		w.expect(err, context.DeadlineExceeded, interlock.ErrUnavailable)
		link.drain()
		time.Sleep(ttl / 7)
		w.expectEmptyStore()
	})
}

func TestUnlockRidesOutALostReply(t *testing.T) {
	inWorld(t, func(w *world) {
		l, link := w.locker()
		lease := w.hold(l, "k")
		link.once("release", fate{dropReply: true})
		w.expect(lease.Unlock(w.Context()))
	})
}

func TestDeniedReleaseIsMadeOnceRightsReturn(t *testing.T) {
	inWorld(t, func(w *world) {
		l, link := w.locker()
		lease := w.hold(l, "k")
		link.always(fate{denied: true})
		w.expect(lease.Unlock(w.Context()), interlock.ErrDenied)
		time.Sleep(ttl / 3)
		link.set(nil)
		time.Sleep(ttl / 7)
		w.expectEmptyStore()
	})
}

func TestUnlockNoticesABrokenLock(t *testing.T) {
	inWorld(t, func(w *world) {
		l, _ := w.locker()
		lease := w.hold(l, "k")
		w.store.Lose("k")
		w.expect(lease.Unlock(w.Context()), interlock.ErrLost)
	})
}

func TestGoroutinesExcludeEachOtherEvenIfTheStoreForgets(t *testing.T) {
	inWorld(t, func(w *world) {
		l, _ := w.locker()
		first, second := w.hold(l, "k"), w.queue(l, "k")
		time.Sleep(100 * time.Millisecond)
		w.store.Lose("k")
		w.granted(second)
		w.expect(first.Err(), interlock.ErrLost)
	})
}

func TestTryLockTellsAnOutageFromAHolder(t *testing.T) {
	inWorld(t, func(w *world) {
		l, link := w.locker()
		link.always(fate{dropRequest: true})
		for _, c := range []*call{w.queue(l, "k", interlock.Wait(0)), w.queue(l, "k", interlock.Wait(0))} {
			<-c.done
			w.expect(c.err, interlock.ErrUnavailable)
			if errors.Is(c.err, interlock.ErrBusy) || errors.Is(c.err, context.DeadlineExceeded) {
				w.Errorf("%v matches more than ErrUnavailable", c.err)
			}
		}
	})
}
