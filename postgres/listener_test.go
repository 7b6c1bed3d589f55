package postgres_test

import (
	"context"
	"testing"
	"time"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/leaserow/sqltest"
)

// A waiter stands in line below the engine, where nothing polls.
type waiter struct {
	sqltest.Site
	d   driver.Driver
	req driver.Request
}

func newWaiter(s sqltest.Site, shared bool) waiter {
	w := waiter{s, s.Driver(), driver.Request{Ref: driver.Ref{Key: "k", ID: driver.NewID()}, Shared: shared, Queue: true, Tokens: 2}}
	s.OK(w.d.Ping(s.Context()))
	return w
}

func (w waiter) ask() driver.Result {
	results, err := w.d.Acquire(w.Context(), []driver.Request{w.req})
	w.OK(err)
	return results[0]
}

// woken reports whether anything is posted within a moment.
func (w waiter) woken() bool {
	ctx, cancel := context.WithTimeout(w.Context(), 100*time.Millisecond)
	defer cancel()
	r := w.d.Wait(ctx, w.req.Ref)
	return r.Status == driver.Granted || ctx.Err() == nil
}

func (w waiter) listen() waiter {
	w.Eventually("the waiter has no need to poll", func() bool {
		r := w.ask()
		return r.Status == driver.Queued && r.Retry == 0 && !w.woken()
	})
	return w
}

func (w waiter) expectGrant() {
	w.T.Helper()
	pushed := w.d.Wait(w.Context(), w.req.Ref)
	if asked := w.ask(); pushed.Status != driver.Granted || pushed.Token != asked.Token || pushed.Tokens != 2 {
		w.T.Fatalf("Wait = %+v, and Acquire = %+v", pushed, asked)
	}
}

func (w waiter) release() {
	_, err := w.d.Release(w.Context(), []driver.Ref{w.req.Ref})
	w.OK(err)
}

func TestReleaseWakesExactlyTheNext(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	lease := s.Lock(s.Open(), "k")
	var line []waiter
	for _, mode := range "rrwrw" {
		line = append(line, newWaiter(s, mode == 'r').listen())
	}
	asleep := func(waiters ...waiter) {
		t.Helper()
		for _, w := range waiters {
			if w.woken() {
				t.Errorf("%s was woken out of turn", w.req.ID)
			}
		}
	}
	s.OK(lease.Unlock(s.Context()))
	line[0].expectGrant()
	line[1].expectGrant()
	line[0].release()
	asleep(line[2:]...)
	line[2].release() // the writer gives up, and the reader behind it joins the holder
	line[3].expectGrant()
	line[1].release()
	asleep(line[4])
	line[3].release()
	line[4].expectGrant()
}

func TestNoGrantIsPushedBelowTheFloor(t *testing.T) {
	t.Parallel()
	const floor = 1 << 52
	s := newSite(t)
	lease := s.Lock(s.Open(), "k")
	w := newWaiter(s, false).listen()
	_, err := w.d.Raise(s.Context(), driver.Floor, floor)
	s.OK(err)
	s.OK(lease.Unlock(s.Context()))
	ctx := s.Context()
	if pushed, asked := w.d.Wait(ctx, w.req.Ref), w.ask(); ctx.Err() != nil || pushed.Status == driver.Granted || asked.Token <= floor {
		t.Errorf("Wait = %+v, %v, and Acquire = %+v", pushed, ctx.Err(), asked)
	}
}

func TestListeningResumes(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	lease := s.Lock(s.Open(), "k")
	via, proxy := s.Proxied()
	w := newWaiter(via, false).listen()
	proxy.Reset()
	s.Eventually("the waiter is sent back to polling", w.woken)
	w.listen()
	s.OK(lease.Unlock(s.Context()))
	w.expectGrant()
}

func TestWaitersPollBehindAPooler(t *testing.T) {
	t.Parallel()
	s := pooledSite(t)
	s.Lock(s.Open(), "k")
	w := newWaiter(s, false)
	for range 5 {
		if r := w.ask(); r.Retry <= 0 || r.Retry > 50*time.Millisecond || w.woken() {
			t.Fatalf("Acquire = %+v; want a quick poll", r)
		}
	}
	sqltest.Contend(s, s.Open)
}
