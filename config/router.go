package config

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
)

// Open returns one Locker over all the routes, which is also an
// [interlock.Extended]. Routes with the same URL share a client, and opts apply
// to every one. Its Guarantees are the weakest of its stores'; a lease's are
// those of the store that granted it.
func (c *Config) Open(ctx context.Context, opts ...interlock.Option) (interlock.Locker, error) {
	r, err := newRouter(c)
	if err != nil {
		return nil, err
	}
	err = r.each(func(_ int, s *store) error {
		locker, err := interlock.Open(ctx, s.URL, append(slices.Clip(opts), interlock.Require(s.Require...))...)
		s.Extended, _ = locker.(interlock.Extended) // nil on failure
		return err
	})
	if err != nil {
		_ = r.Close() // the reason for failing matters more
		return nil, err
	}
	return r, nil
}

// A store is the client of one URL, under the first route that names it.
type store struct {
	Route
	interlock.Extended
}

// A router is a Locker that passes each call to the store of its key.
type router struct {
	stores   []*store
	byPrefix map[string]*store
	lengths  []int // of the prefixes, longest first
}

var _ interlock.Extended = (*router)(nil)

func newRouter(c *Config) (*router, error) {
	r := &router{byPrefix: map[string]*store{}}
	byURL := map[string]*store{}
	for _, route := range c.Stores() {
		byURL[route.URL] = &store{Route: route}
		r.stores = append(r.stores, byURL[route.URL])
	}
	for _, route := range c.Routes {
		if r.byPrefix[route.Prefix] != nil {
			return nil, fmt.Errorf("interlock: %w: %v is given twice; keep one", interlock.ErrConfig, route)
		}
		r.byPrefix[route.Prefix], r.lengths = byURL[route.URL], append(r.lengths, len(route.Prefix))
	}
	if r.byPrefix[""] == nil {
		return nil, fmt.Errorf("interlock: %w: there is no default backend; add a route with an empty prefix", interlock.ErrConfig)
	}
	slices.SortFunc(r.lengths, func(a, b int) int { return b - a })
	r.lengths = slices.Compact(r.lengths)
	return r, nil
}

func (r *router) storeOf(key string) (s *store) {
	for _, n := range r.lengths {
		if s = r.byPrefix[key[:min(n, len(key))]]; s != nil {
			break
		}
	}
	return s
}

// each runs f on all stores at once, so that their time limits do not add up.
func (r *router) each(f func(int, *store) error) error {
	errs := make([]error, len(r.stores))
	var calls sync.WaitGroup
	for i, s := range r.stores {
		calls.Go(func() {
			if err := f(i, s); err != nil {
				errs[i] = fmt.Errorf("%w (%v)", err, s.Route)
			}
		})
	}
	calls.Wait()
	return errors.Join(errs...)
}

func (r *router) Lock(ctx context.Context, key string, opts ...interlock.LockOption) (interlock.Lease, error) {
	return r.storeOf(key).Lock(ctx, key, opts...)
}

func (r *router) TryLock(ctx context.Context, key string, opts ...interlock.LockOption) (interlock.Lease, error) {
	return r.storeOf(key).TryLock(ctx, key, opts...)
}

func (r *router) Guarantees() interlock.Guarantees {
	weakest := r.stores[0].Guarantees()
	var backends []string
	for _, s := range r.stores {
		g := s.Guarantees()
		if !slices.Contains(backends, g.Backend) {
			backends = append(backends, g.Backend)
		}
		weakest.TTL = min(weakest.TTL, g.TTL)
		weakest.Fleet = weakest.Fleet && g.Fleet
		weakest.Durable = weakest.Durable && g.Durable
		weakest.Fair = weakest.Fair && g.Fair
	}
	weakest.Backend = strings.Join(backends, ",")
	return weakest
}

func (r *router) Close() error {
	return r.each(func(_ int, s *store) error {
		if s.Extended == nil {
			return nil
		}
		return s.Close()
	})
}

func (r *router) Ping(ctx context.Context) error {
	return r.each(func(_ int, s *store) error { return s.Ping(ctx) })
}

func (r *router) List(ctx context.Context, key string) ([]driver.Entry, error) {
	if key != "" {
		return r.storeOf(key).List(ctx, key)
	}
	lists := make([][]driver.Entry, len(r.stores))
	err := r.each(func(i int, s *store) error {
		entries, err := s.List(ctx, "")
		// Two URLs may lead to the same place.
		lists[i] = slices.DeleteFunc(entries, func(e driver.Entry) bool { return r.storeOf(e.Key) != s })
		return err
	})
	if err != nil {
		return nil, err
	}
	entries := slices.Concat(lists...)
	slices.SortStableFunc(entries, func(a, b driver.Entry) int { return cmp.Compare(a.Key, b.Key) })
	return entries, nil
}

func (r *router) Evict(ctx context.Context, ref driver.Ref) (bool, error) {
	return r.storeOf(ref.Key).Evict(ctx, ref)
}

// Raise routes a register by its name. The floor is every store's.
func (r *router) Raise(ctx context.Context, name string, n int64) (int64, error) {
	if name != driver.Floor {
		return r.storeOf(name).Raise(ctx, name, n)
	}
	floors := make([]int64, len(r.stores))
	err := r.each(func(i int, s *store) (err error) {
		floors[i], err = s.Raise(ctx, name, n)
		return err
	})
	return slices.Max(floors), err
}
