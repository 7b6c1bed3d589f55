package redis

import (
	"context"
	"errors"
	"slices"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/redisnode"
)

var errFailingOver = errors.New("the server that the sentinels name is not the primary now")

func (s *store) Ping(ctx context.Context) error {
	_, err := fromPrimaries(ctx, s, func(p *primary) ([]struct{}, error) {
		info, err := p.Info(ctx)
		if err != nil {
			return nil, err
		}
		if _, fixed := s.topology.(single); !fixed && info.IsReplica() {
			s.topology.reroute(ctx, errFailingOver)
			return nil, errFailingOver
		}
		p.count(info)
		return nil, info.Check(s.Settings, s.scripts.Layout)
	})
	return err
}

func (s *store) List(ctx context.Context, key string) ([]driver.Entry, error) {
	return fromPrimaries(ctx, s, func(p *primary) ([]driver.Entry, error) {
		if key != "" {
			if owner, err := s.topology.primaryOf(ctx, s.scripts.Lock(key)); owner != p {
				return nil, err
			}
		}
		listed, err := p.List(ctx, s.scripts, key)
		if err != nil {
			s.topology.reroute(ctx, err)
		}
		entries := make([]driver.Entry, len(listed))
		for i := range listed {
			entries[i] = listed[i].Entry
		}
		return entries, err
	})
}

// raisesAtOnce keeps each round trip short when a cluster's floors are raised.
const raisesAtOnce = 2048

func (s *store) Raise(ctx context.Context, name string, n int64) (int64, error) {
	keys := []string{s.scripts.Register(name)}
	if name == driver.Floor {
		keys = s.scripts.Floors()
	}
	return redisnode.Interruptible(ctx, s.crew, func() (old int64, err error) {
		for keys := range slices.Chunk(keys, raisesAtOnce) {
			calls := make([]*redisnode.Call, len(keys))
			for i, key := range keys {
				calls[i] = new(redisnode.Raise(key, n))
			}
			s.dispatch(ctx, s.run, calls...)
			for _, c := range calls {
				if c.Err != nil {
					return 0, c.Err
				}
				old = max(old, c.Old())
			}
		}
		return old, nil
	})
}

func (s *store) Purge(ctx context.Context) error {
	_, err := fromPrimaries(ctx, s, func(p *primary) ([]struct{}, error) { return nil, p.Purge(ctx, s.scripts.Layout) })
	return err
}

// fromPrimaries joins what each primary has to say.
func fromPrimaries[T any](ctx context.Context, s *store, ask func(*primary) ([]T, error)) ([]T, error) {
	return redisnode.Interruptible(ctx, s.crew, func() ([]T, error) {
		primaries, err := s.topology.primaries(ctx)
		if err != nil {
			return nil, err
		}
		var all []T
		for _, p := range primaries {
			some, err := ask(p)
			if err != nil {
				return nil, err
			}
			all = append(all, some...)
		}
		return all, nil
	})
}
