// Package memory keeps locks in the process. It excludes nothing outside it.
//
// It is also the test double for the other backends: a [Store] can lose a lock
// or go down on demand, and works in a testing/synctest bubble.
//
// The URL is memory://name, and the same name is the same store.
package memory

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
)

func init() {
	driver.Register("memory", func(u *driver.URL, cfg *driver.Config) (driver.Driver, error) {
		return Named(strings.Join(u.Hosts, ",") + u.Path).Driver(cfg), cfg.Params.Err()
	})
}

// New returns a Locker on s.
func New(s *Store, opts ...interlock.Option) (interlock.Locker, error) {
	return interlock.Connect(context.Background(), func(cfg *driver.Config) (driver.Driver, error) {
		return s.Driver(cfg), nil
	}, opts...)
}

// Driver returns a new client of s, for a test to wrap.
func (s *Store) Driver(cfg *driver.Config) driver.Driver {
	return &client{store: s, namespace: cfg.Namespace, ttl: cfg.TTL}
}

var errDown = errors.New("the memory store is set down")

type client struct {
	store     *Store
	namespace string
	ttl       time.Duration
	mail      driver.Mailboxes
}

func (c *client) Info() driver.Info {
	return driver.Info{Guarantees: driver.Guarantees{Backend: "memory", TTL: c.ttl, Fair: true}}
}

// visit runs f on the client's namespace, unless the store is down.
func (c *client) visit(f func(ns *namespace, now time.Time)) error {
	c.store.mu.Lock()
	defer c.store.mu.Unlock()
	if c.store.down {
		return errDown
	}
	f(c.store.namespace(c.namespace), time.Now())
	return nil
}

// each answers a batch, item by item.
func each[T any](c *client, items []T, answer func(*namespace, T, time.Time) driver.Result) ([]driver.Result, error) {
	results := make([]driver.Result, len(items))
	err := c.visit(func(ns *namespace, now time.Time) {
		for i, item := range items {
			results[i] = answer(ns, item, now)
		}
	})
	if err != nil {
		return slices.Repeat([]driver.Result{{Status: driver.Refused, Err: err}}, len(items)), nil
	}
	return results, nil
}

func (c *client) Ping(context.Context) error { return c.visit(func(*namespace, time.Time) {}) }

func (c *client) Acquire(_ context.Context, reqs []driver.Request) ([]driver.Result, error) {
	return each(c, reqs, func(ns *namespace, req driver.Request, now time.Time) driver.Result {
		return ns.acquire(c, req, now)
	})
}

func (c *client) Wait(ctx context.Context, ref driver.Ref) driver.Result {
	return c.mail.Wait(ctx, ref)
}

func (c *client) Renew(_ context.Context, refs []driver.Ref) ([]driver.Result, error) {
	if err := c.visit((*namespace).sweep); err != nil {
		return nil, err
	}
	return each(c, refs, func(ns *namespace, ref driver.Ref, now time.Time) driver.Result {
		e := ns.find(ref, now)
		if e == nil {
			return driver.Result{Status: driver.Gone}
		}
		e.expires = now.Add(c.ttl)
		return e.result()
	})
}

func (c *client) Release(_ context.Context, refs []driver.Ref) ([]driver.Result, error) {
	return each(c, refs, func(ns *namespace, ref driver.Ref, now time.Time) driver.Result {
		e := ns.find(ref, now)
		if e == nil {
			return driver.Result{Status: driver.Gone}
		}
		ns.remove(e)
		ns.promote(e.queue, now)
		return driver.Result{Status: driver.Released}
	})
}

func (c *client) Label(_ context.Context, labels []driver.Label) error {
	return c.visit(func(ns *namespace, now time.Time) {
		for _, label := range labels {
			if e := ns.find(label.Ref, now); e != nil {
				e.Token, e.Note = label.Token, label.Note
			}
		}
	})
}

func (c *client) List(_ context.Context, key string) (entries []driver.Entry, err error) {
	err = c.visit(func(ns *namespace, now time.Time) {
		keys := []string{key}
		if key == "" {
			keys = slices.Sorted(maps.Keys(ns.queues))
		}
		for _, key := range keys {
			q := ns.queues[key]
			if q == nil {
				continue
			}
			ns.promote(q, now)
			for _, e := range slices.AppendSeq(slices.Collect(q.holders.All()), q.waiters.All()) {
				if now.Before(e.expires) {
					entries = append(entries, e.Entry)
				}
			}
		}
	})
	return entries, err
}

func (c *client) Raise(_ context.Context, name string, n int64) (old int64, err error) {
	err = c.visit(func(ns *namespace, _ time.Time) {
		if name == driver.Floor {
			old, ns.floor = max(ns.floor, ns.highest), max(ns.floor, n)
		} else if old = ns.registers[name]; n > old {
			ns.registers[name] = n
		}
	})
	return old, err
}

func (c *client) Purge(context.Context) error {
	if c.namespace == "" {
		return driver.ErrPurgeAll
	}
	return c.visit(func(*namespace, time.Time) { delete(c.store.namespaces, c.namespace) })
}

func (c *client) Close(context.Context) error { return nil }
