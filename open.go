package interlock

import (
	"context"
	"errors"
	"fmt"

	"github.com/interlock-go/interlock/driver"
)

// Open returns a Locker for the store at url, such as "redis://localhost?ttl=5s".
// Unless the URL says connect=lazy, it first checks, within ctx, that the store
// answers and is safe to lock on.
func Open(ctx context.Context, url string, opts ...Option) (Locker, error) {
	u, err := driver.ParseURL(url)
	if err != nil {
		return nil, fmt.Errorf("interlock: %w", err)
	}
	return Connect(ctx, func(cfg *driver.Config) (driver.Driver, error) { return driver.Open(u, cfg) }, opts...)
}

// New returns a Locker over a store of one's own, and checks it as Open does.
// The TTL and the namespace are the driver's. The Locker closes d, as does a
// failure to reach the store.
func New(d driver.Driver, opts ...Option) (Locker, error) {
	return Connect(context.Background(), func(*driver.Config) (driver.Driver, error) { return d, nil }, opts...)
}

// Connect is New for a driver that is built from the options. Backends use it
// for their constructors.
func Connect(ctx context.Context, build func(*driver.Config) (driver.Driver, error), opts ...Option) (Locker, error) {
	cfg := driver.NewConfig()
	for _, opt := range opts {
		opt(cfg)
	}
	if err := cfg.Resolve(); err != nil {
		return nil, fmt.Errorf("interlock: %w", err)
	}
	d, err := build(cfg)
	if err != nil {
		return nil, fmt.Errorf("interlock: %w", err)
	}
	e := newEngine(d, cfg)
	if err := e.admit(ctx); err != nil {
		e.kill()
		_ = e.closeStore(driver.MinTTL) // the reason for refusing it matters more
		return nil, fmt.Errorf("interlock: open %s: %w", d.Info().Backend, err)
	}
	e.start()
	return e, nil
}

// admit checks the configuration and, unless that is put off, the store.
func (e *engine) admit(ctx context.Context) error {
	if ttl := e.ttl(); ttl < driver.MinTTL {
		return fmt.Errorf("%w: the driver's TTL is %v; the least is %v", ErrConfig, ttl, driver.MinTTL)
	}
	known := e.Guarantees()
	known.Durable = true // only the store itself can say, so connect checks it
	if err := errors.Join(e.cfg.Params.Err(), e.checkTraits(known)); err != nil || e.cfg.Lazy {
		return err
	}
	return e.call(ctx, func(context.Context) error { return nil })
}

// connect makes sure that the store has passed its checks once.
func (e *engine) connect(ctx context.Context) error {
	if e.connected.Load() {
		return nil
	}
	select {
	case e.connecting <- struct{}{}:
		defer func() { <-e.connecting }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if e.connected.Load() {
		return nil
	}
	if err := e.store.Ping(ctx); err != nil {
		return err
	}
	if err := e.checkTraits(e.Guarantees()); err != nil {
		return err
	}
	e.connected.Store(true)
	close(e.firstContact)
	return nil
}

func (e *engine) checkTraits(g Guarantees) error {
	if e.cfg.Strict && !g.Fair {
		return fmt.Errorf("%w: %s keeps no arrival order; remove order=strict or choose a fair backend", ErrUnsupported, g.Backend)
	}
	for _, trait := range e.cfg.Require {
		if !g.Has(trait) {
			return fmt.Errorf("%w: require=%s, which this %s store does not guarantee; choose one that does", ErrUnsupported, trait, g.Backend)
		}
	}
	return nil
}
