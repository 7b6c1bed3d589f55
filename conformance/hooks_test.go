package conformance_test

import (
	"context"
	"slices"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
)

type batchFunc[T any] = func(context.Context, []T) ([]driver.Result, error)

// A hookedDriver replaces the methods whose hooks are set.
type hookedDriver struct {
	driver.Driver
	acquire        batchFunc[driver.Request]
	renew, release batchFunc[driver.Ref]
	wait           func(context.Context, driver.Ref) driver.Result
	raise          func(context.Context, string, int64) (int64, error)
	noLabels       bool
}

func (d *hookedDriver) Acquire(ctx context.Context, reqs []driver.Request) ([]driver.Result, error) {
	if d.acquire != nil {
		return d.acquire(ctx, reqs)
	}
	return d.Driver.Acquire(ctx, reqs)
}

func (d *hookedDriver) Wait(ctx context.Context, ref driver.Ref) driver.Result {
	if d.wait != nil {
		return d.wait(ctx, ref)
	}
	return d.Driver.Wait(ctx, ref)
}

func (d *hookedDriver) Renew(ctx context.Context, refs []driver.Ref) ([]driver.Result, error) {
	if d.renew != nil {
		return d.renew(ctx, refs)
	}
	return d.Driver.Renew(ctx, refs)
}

func (d *hookedDriver) Release(ctx context.Context, refs []driver.Ref) ([]driver.Result, error) {
	if d.release != nil {
		return d.release(ctx, refs)
	}
	return d.Driver.Release(ctx, refs)
}

func (d *hookedDriver) Raise(ctx context.Context, name string, n int64) (int64, error) {
	if d.raise != nil {
		return d.raise(ctx, name, n)
	}
	return d.Driver.Raise(ctx, name, n)
}

func (d *hookedDriver) Label(ctx context.Context, labels []driver.Label) error {
	if d.noLabels {
		return nil
	}
	return d.Driver.(driver.Labeler).Label(ctx, labels)
}

// inDriver plants a fault by setting hooks, which can call the sound driver.
func inDriver(set func(h *hookedDriver, sound driver.Driver)) build {
	return build{driver: func(d driver.Driver) driver.Driver {
		h := &hookedDriver{Driver: d}
		set(h, d)
		return h
	}}
}

// onRequest lets edit see or change each request on its way to the store.
func onRequest(edit func(*driver.Request)) func(driver.Driver) driver.Driver {
	return inDriver(func(h *hookedDriver, sound driver.Driver) {
		h.acquire = func(ctx context.Context, reqs []driver.Request) ([]driver.Result, error) {
			reqs = slices.Clone(reqs)
			for i := range reqs {
				edit(&reqs[i])
			}
			return sound.Acquire(ctx, reqs)
		}
	}).driver
}

// editing changes each of call's results.
func editing[T any](call batchFunc[T], edit func(T, *driver.Result)) batchFunc[T] {
	return func(ctx context.Context, items []T) ([]driver.Result, error) {
		results, err := call(ctx, items)
		for i := range results {
			edit(items[i], &results[i])
		}
		return results, err
	}
}

// A request is one call to Lock or TryLock.
type request struct {
	interlock.LockConfig
	ctx   context.Context
	key   string
	sound interlock.Locker
}

// send passes r to the sound Locker.
func (r request) send() (interlock.Lease, error) {
	return r.sound.Lock(r.ctx, r.key, func(c *interlock.LockConfig) { *c = r.LockConfig })
}

// A hookedLocker is not Extended, so the suite has to catch it without that.
type hookedLocker struct {
	interlock.Locker
	lock  func(request) (interlock.Lease, error)
	close func() error
}

func (l *hookedLocker) Lock(ctx context.Context, key string, opts ...interlock.LockOption) (interlock.Lease, error) {
	return l.lock(request{interlock.NewLockConfig(opts...), ctx, key, l.Locker})
}

func (l *hookedLocker) TryLock(ctx context.Context, key string, opts ...interlock.LockOption) (interlock.Lease, error) {
	return l.Lock(ctx, key, append(slices.Clip(opts), interlock.Wait(0))...)
}

func (l *hookedLocker) Close() error { return l.close() }

func inLocker(set func(*hookedLocker)) build {
	return build{locker: func(l interlock.Locker) interlock.Locker {
		h := &hookedLocker{Locker: l, lock: request.send, close: l.Close}
		set(h)
		return h
	}}
}

func inLock(lock func(request) (interlock.Lease, error)) build {
	return inLocker(func(l *hookedLocker) { l.lock = lock })
}

func inRequest(edit func(*request)) build {
	return inLock(func(r request) (interlock.Lease, error) {
		edit(&r)
		return r.send()
	})
}

// inKey has the store see another key than the caller does.
func inKey(edit func(string) string) build {
	return inLock(func(r request) (interlock.Lease, error) {
		key := r.key
		r.key = edit(key)
		lease, err := r.send()
		if err != nil {
			return nil, err
		}
		h := hook(lease)
		h.key = key
		return h, nil
	})
}

func inError(edit func(error) error) build {
	return inLock(func(r request) (interlock.Lease, error) {
		lease, err := r.send()
		if err != nil {
			return nil, edit(err)
		}
		return lease, nil
	})
}

type hookedLease struct {
	interlock.Lease
	key    string
	token  int64
	ctx    context.Context
	unlock func(context.Context) error
}

func hook(l interlock.Lease) *hookedLease {
	return &hookedLease{l, l.Key(), l.Token(), l.Context(), l.Unlock}
}

func (l *hookedLease) Key() string                      { return l.key }
func (l *hookedLease) Token() int64                     { return l.token }
func (l *hookedLease) Context() context.Context         { return l.ctx }
func (l *hookedLease) Unlock(ctx context.Context) error { return l.unlock(ctx) }

func inLease(set func(*hookedLease, request)) build {
	return inLock(func(r request) (interlock.Lease, error) {
		lease, err := r.send()
		if err != nil {
			return nil, err
		}
		h := hook(lease)
		set(h, r)
		return h, nil
	})
}

func inUnlock(unlock func(ctx context.Context, sound interlock.Lease) error) build {
	return inLease(func(l *hookedLease, _ request) {
		l.unlock = func(ctx context.Context) error { return unlock(ctx, l.Lease) }
	})
}
