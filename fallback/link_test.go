package fallback_test

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/interlock-go/interlock/driver"
)

// A link is one connection from a process to a store.
type link struct {
	driver.Driver
	world   *world
	process *process
	store   int
	control bool
}

var errRefused = errors.New("connection refused")

func (l *link) Info() driver.Info {
	info := l.Driver.Info()
	info.Backend, info.Fleet = "sim", true
	return info
}

func (l *link) fault() (f fault) {
	var wakes time.Time
	l.world.change(func() { wakes = l.process.wakes })
	time.Sleep(time.Until(wakes))
	l.world.change(func() {
		if f = max(l.world.faults[l.store], l.process.faults[l.store]); l.process.crashed {
			f = refusing
		}
	})
	return f
}

// trip makes call across the link.
func trip[T any](ctx context.Context, l *link, call func() (T, error)) (none T, _ error) {
	switch l.fault() {
	case refusing:
		return none, errRefused
	case denying:
		return none, driver.ErrDenied
	case blackhole:
	case deaf:
		_, _ = call()
	case late:
		delay := ttl/5 + l.world.upTo(ttl)
		l.world.pending.Go(func() {
			time.Sleep(delay)
			_, _ = call()
		})
	default:
		// One sleep, on the way out or on the way back, costs half as much as two.
		delay := l.world.upTo(l.world.latency)
		if delay%(2*time.Microsecond) == 0 {
			time.Sleep(delay)
			delay = 0
		}
		answer, err := call()
		time.Sleep(delay)
		l.fault()
		return answer, err
	}
	<-ctx.Done()
	return none, ctx.Err()
}

func (l *link) Ping(ctx context.Context) error {
	_, err := trip(ctx, l, func() (bool, error) { return true, l.Driver.Ping(ctx) })
	return err
}

func (l *link) Acquire(ctx context.Context, reqs []driver.Request) ([]driver.Result, error) {
	if f := l.fault(); f == warming || f == grantsNone && !l.control {
		return nil, errRefused
	}
	reqs = slices.Clone(reqs)
	l.world.change(func() {
		for i := range reqs {
			reqs[i].MinToken = max(reqs[i].MinToken, time.Now().Add(l.world.ahead[l.store]).UnixMicro())
		}
	})
	return trip(ctx, l, func() ([]driver.Result, error) { return l.Driver.Acquire(ctx, reqs) })
}

func (l *link) Wait(ctx context.Context, ref driver.Ref) driver.Result {
	pushed := l.Driver.Wait(ctx, ref)
	if l.fault() != healthy {
		<-ctx.Done()
		return driver.Result{}
	}
	return pushed
}

func (l *link) Renew(ctx context.Context, refs []driver.Ref) ([]driver.Result, error) {
	if len(refs) == 0 {
		return nil, nil
	}
	return trip(ctx, l, func() ([]driver.Result, error) { return l.Driver.Renew(ctx, refs) })
}

func (l *link) Release(ctx context.Context, refs []driver.Ref) ([]driver.Result, error) {
	return trip(ctx, l, func() ([]driver.Result, error) { return l.Driver.Release(ctx, refs) })
}

func (l *link) List(ctx context.Context, key string) ([]driver.Entry, error) {
	return trip(ctx, l, func() ([]driver.Entry, error) { return l.Driver.List(ctx, key) })
}

func (l *link) Raise(ctx context.Context, name string, n int64) (int64, error) {
	return trip(ctx, l, func() (int64, error) { return l.Driver.Raise(ctx, name, n) })
}

func (l *link) Label(ctx context.Context, labels []driver.Label) error {
	_, err := trip(ctx, l, func() (bool, error) { return true, l.Driver.(driver.Labeler).Label(ctx, labels) })
	return err
}
