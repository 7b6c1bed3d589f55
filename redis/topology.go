package redis

import (
	"context"
	"errors"
	"sync"

	goredis "github.com/redis/go-redis/v9"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/redisnode"
)

// A topology knows which server has which key.
type topology interface {
	// primaries returns every server that takes writes. It is the first call, and
	// may take as long as ctx allows.
	primaries(ctx context.Context) ([]*primary, error)
	// primaryOf returns the server that has a Redis key.
	primaryOf(ctx context.Context, key string) (*primary, error)
	// reroute is told of a failed call. It returns the server to which the call
	// was redirected, if any.
	reroute(ctx context.Context, err error) *primary
	close() error
}

// single is the topology of one server.
type single struct{ *primary }

func (s single) primaries(context.Context) ([]*primary, error)       { return []*primary{s.primary}, nil }
func (s single) primaryOf(context.Context, string) (*primary, error) { return s.primary, nil }
func (single) reroute(context.Context, error) *primary               { return nil }
func (s single) close() error                                        { return s.Close() }

// failoverAddr is what go-redis gives as the address of a client that asks sentinels.
const failoverAddr = "FailoverClient"

// failover is the topology of a user's client that finds the primary itself.
type failover struct {
	single
	unusedKey string
}

// reroute has the client leave a demoted server, which it does when a write is refused.
func (f failover) reroute(ctx context.Context, err error) *primary {
	if errors.Is(err, errFailingOver) {
		_ = f.Delete(ctx, f.unusedKey) // meant to fail
	}
	return nil
}

func borrowClient(client *goredis.Client, s settings) topology {
	server := single{&primary{Node: redisnode.Borrow(client, s.Settings)}}
	if server.Addr() != failoverAddr {
		return server
	}
	return failover{server, redisnode.NewLayout(s.namespace, false).Register(driver.NewID())}
}

// A runner makes calls on one server.
type runner func(ctx context.Context, p *primary, calls []*redisnode.Call)

// run is the runner of calls that need no acknowledgement.
func (s *store) run(ctx context.Context, p *primary, calls []*redisnode.Call) {
	p.Run(ctx, s.inboxOf(p).Name, calls)
}

// dispatch makes each call on its server, and follows one redirection.
func (s *store) dispatch(ctx context.Context, run runner, calls ...*redisnode.Call) {
	spread(ctx, run, calls, func(c *redisnode.Call) *primary {
		p, err := s.topology.primaryOf(ctx, c.Route())
		if err != nil {
			c.Err = redisnode.Refusal(err)
		}
		return p
	})
	spread(ctx, run, calls, func(c *redisnode.Call) *primary {
		if c.Err == nil {
			return nil
		}
		return s.topology.reroute(ctx, c.Err)
	})
}

// spread makes one round trip to each server at once, and skips calls that have none.
func spread(ctx context.Context, run runner, calls []*redisnode.Call, route func(*redisnode.Call) *primary) {
	if len(calls) == 1 {
		if p := route(calls[0]); p != nil {
			run(ctx, p, calls)
		}
		return
	}
	shares := map[*primary][]*redisnode.Call{}
	for _, c := range calls {
		if p := route(c); p != nil {
			shares[p] = append(shares[p], c)
		}
	}
	var trips sync.WaitGroup
	for p, share := range shares {
		trips.Go(func() { run(ctx, p, share) })
	}
	trips.Wait()
}
