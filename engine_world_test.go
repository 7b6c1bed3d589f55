package interlock_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/bubble"
	"github.com/interlock-go/interlock/memory"
)

const ttl = 2 * time.Second

// A world is one store and its clients, in a synctest bubble.
type world struct {
	*testing.T
	store   memory.Store
	lockers []interlock.Locker
	links   []*link
}

func newWorld(t *testing.T) *world {
	w := &world{T: t}
	t.Cleanup(func() {
		for i, l := range w.lockers {
			w.links[i].set(nil)
			_ = l.Close() // tests that care have checked already
			w.links[i].drain()
		}
	})
	return w
}

func inWorld(t *testing.T, test func(w *world)) {
	t.Helper()
	bubble.Test(t, func(t *testing.T) { test(newWorld(t)) })
}

func (w *world) client() driver.Driver { return w.store.Driver(&driver.Config{TTL: ttl}) }

func (w *world) locker(opts ...interlock.Option) (interlock.Locker, *link) {
	w.Helper()
	link := newLink(w.client())
	l, err := interlock.New(link, opts...)
	w.expect(err)
	w.lockers, w.links = append(w.lockers, l), append(w.links, link)
	return l, link
}

func (w *world) entries(key string) []driver.Entry {
	w.Helper()
	entries, err := w.client().List(context.Background(), key)
	w.expect(err)
	return entries
}

func (w *world) expectEmptyStore() {
	w.Helper()
	if left := w.entries(""); len(left) > 0 {
		w.Fatalf("the store still has %+v", left)
	}
}

// expect stops the test unless err matches all of kinds or, with none, is nil.
func (w *world) expect(err error, kinds ...error) {
	w.Helper()
	if len(kinds) == 0 && err != nil {
		w.Fatal(err)
	}
	for _, kind := range kinds {
		if !errors.Is(err, kind) {
			w.Fatalf("got %v, want an error that matches %q", err, kind)
		}
	}
}

func (w *world) hold(l interlock.Locker, key string, opts ...interlock.LockOption) interlock.Lease {
	w.Helper()
	lease, err := l.TryLock(context.Background(), key, opts...)
	w.expect(err)
	return lease
}

func (w *world) free(lease interlock.Lease) {
	w.Helper()
	w.expect(lease.Unlock(context.Background()))
	synctest.Wait()
}

// A call is a Lock running in the background.
type call struct {
	cancel context.CancelFunc
	done   chan struct{}
	lease  interlock.Lease
	err    error
}

// queue starts a Lock, and returns once it is blocked or answered.
func (w *world) queue(l interlock.Locker, key string, opts ...interlock.LockOption) *call {
	ctx, cancel := context.WithCancel(w.Context())
	c := &call{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(c.done)
		c.lease, c.err = l.Lock(ctx, key, opts...)
	}()
	synctest.Wait()
	return c
}

func (c *call) answered() bool {
	synctest.Wait()
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// granted returns the call's lease, allowing a moment for the spacing of asks.
func (w *world) granted(c *call) interlock.Lease {
	w.Helper()
	select {
	case <-c.done:
	case <-time.After(5 * time.Millisecond):
		w.Fatal("the call is still waiting")
	}
	w.expect(c.err)
	return c.lease
}
