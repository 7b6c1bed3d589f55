package interlock

import (
	"context"
	"errors"
	"fmt"

	"github.com/interlock-go/interlock/driver"
)

var _ Extended = (*engine)(nil)

func (e *engine) Ping(ctx context.Context) error {
	if err := e.call(ctx, e.store.Ping); err != nil {
		return fmt.Errorf("interlock: ping: %w", err)
	}
	return nil
}

func (e *engine) List(ctx context.Context, key string) (entries []driver.Entry, err error) {
	if key != "" {
		if err := checkKey(key); err != nil {
			return nil, err
		}
	}
	err = e.callOn(ctx, "list", key, func(ctx context.Context) (err error) {
		entries, err = e.store.List(ctx, key)
		return err
	})
	return entries, err
}

func (e *engine) Evict(ctx context.Context, ref driver.Ref) (found bool, err error) {
	if err := checkKey(ref.Key); err != nil {
		return false, err
	}
	err = e.callOn(ctx, "evict", ref.Key, func(ctx context.Context) error {
		results, err := e.store.Release(ctx, []driver.Ref{ref})
		if err != nil {
			return err
		}
		found = results[0].Status == driver.Released
		return results[0].Err
	})
	return found, err
}

func (e *engine) Raise(ctx context.Context, name string, n int64) (old int64, err error) {
	if name != driver.Floor {
		if err := checkKey(name); err != nil {
			return 0, err
		}
	}
	if n < 0 || n > driver.MaxToken {
		return 0, &keyError{"raise", name, fmt.Errorf("%w: the value is %d; use 0 to 2^53-1", ErrConfig, n)}
	}
	err = e.callOn(ctx, "raise", name, func(ctx context.Context) (err error) {
		old, err = e.store.Raise(ctx, name, n)
		return err
	})
	return old, err
}

func (e *engine) callOn(ctx context.Context, op, key string, f func(context.Context) error) error {
	if err := e.call(ctx, f); err != nil {
		return &keyError{op, key, err}
	}
	return nil
}

// call runs f against the connected store, until ctx, adminLimit or Close ends it.
func (e *engine) call(ctx context.Context, f func(context.Context) error) error {
	e.mu.Lock()
	if e.closed {
		e.unlock()
		return ErrClosed
	}
	e.workers.Add(1)
	e.unlock()
	defer e.workers.Done()

	bounded, cancel := context.WithTimeout(ctx, adminLimit(e.ttl()))
	defer cancel()
	defer context.AfterFunc(e.open, cancel)()
	err := e.connect(bounded)
	if err == nil {
		err = f(bounded)
	}
	switch {
	case err == nil:
		return nil
	case e.open.Err() != nil:
		return ErrClosed
	case ctx.Err() != nil && errors.Is(storeError(err), ErrUnavailable):
		return fmt.Errorf("%w (%w)", ctx.Err(), storeError(err))
	default:
		return storeError(err)
	}
}
