package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/redisnode"
	"github.com/interlock-go/interlock/internal/sleep"
)

// A sentinel follows the primary that its sentinels name. The failover client of
// go-redis would print to stderr, and believe the first sentinel to answer even
// if that one had missed a failover.
type sentinel struct {
	name     string
	target   target
	clients  []*goredis.SentinelClient
	answered chan struct{} // closed once most sentinels have answered, or all have been tried
	settle   func()

	mu      sync.Mutex
	views   []view
	current *primary
	closed  bool
}

// A view is one sentinel's last answer.
type view struct {
	addr  string
	epoch int64 // rises with each failover
	err   error
}

func newSentinel(name string, login driver.Network, t target) *sentinel {
	s := &sentinel{name: name, target: t, answered: make(chan struct{}), views: make([]view, len(login.Addrs))}
	s.settle = sync.OnceFunc(func() { close(s.answered) })
	for _, addr := range login.Addrs {
		s.clients = append(s.clients, goredis.NewSentinelClient(redisnode.ClientOptions(addr, login, 0, t.Settings)))
	}
	return s
}

// watch asks each sentinel often enough to find a new primary within a heartbeat.
func (s *sentinel) watch(crew *redisnode.Crew) {
	interval := min(max(s.target.TTL/20, redisnode.Poll), time.Second)
	for i, client := range s.clients {
		crew.Go(func(ctx context.Context) {
			for ctx.Err() == nil {
				s.record(i, s.ask(ctx, client))
				sleep.For(ctx, interval)
			}
		})
	}
}

func (s *sentinel) ask(ctx context.Context, client *goredis.SentinelClient) view {
	// The epoch comes first, so that an old address never has a new epoch.
	state, err := client.Master(ctx, s.name).Result()
	switch {
	case goredis.HasErrorPrefix(err, "No such master"):
		return view{err: fmt.Errorf("%w: the sentinel watches no primary named %q; SENTINEL MASTERS lists their names", driver.ErrConfig, s.name)}
	case goredis.HasErrorPrefix(err, "unknown command"):
		return view{err: fmt.Errorf("%w: the server is not a sentinel; list the sentinels, or use redis://", driver.ErrUnsupported)}
	case err != nil:
		return view{err: fmt.Errorf("sentinel: %w", redisnode.Explain(err))}
	}
	addr, err := client.GetMasterAddrByName(ctx, s.name).Result()
	if err != nil || len(addr) != 2 {
		return view{err: errors.Join(errors.New("the sentinel named no primary"), err)}
	}
	epoch, err := strconv.ParseInt(state["config-epoch"], 10, 64)
	return view{addr: net.JoinHostPort(addr[0], addr[1]), epoch: epoch, err: err}
}

// record follows the newest view. A sentinel that stops answering keeps its last
// one, or a stale sentinel could lead back to the old primary.
func (s *sentinel) record(i int, v view) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if v.err != nil {
		s.views[i].err = v.err
	} else {
		s.views[i] = v
	}
	newest := v.err == nil && !slices.ContainsFunc(s.views, func(other view) bool { return other.epoch > v.epoch })
	if newest && !s.closed && (s.current == nil || s.current.Addr() != v.addr) {
		if s.current != nil {
			_ = s.current.Close() // this ends the calls and the subscription that it has
		}
		s.current = s.target.dial(v.addr)
	}
	heard, tried := 0, 0
	for _, v := range s.views {
		if v.addr != "" {
			heard++
		}
		if v != (view{}) {
			tried++
		}
	}
	if heard > len(s.views)/2 || tried == len(s.views) {
		s.settle()
	}
}

func (s *sentinel) primaries(ctx context.Context) ([]*primary, error) {
	select {
	case <-s.answered:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	p, err := s.primaryOf(ctx, "")
	return []*primary{p}, err
}

func (s *sentinel) primaryOf(context.Context, string) (*primary, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != nil {
		return s.current, nil
	}
	for _, v := range s.views {
		if driver.IsPermanent(v.err) {
			return nil, v.err
		}
	}
	return nil, fmt.Errorf("no sentinel answers: %w", cmp.Or(s.views[0].err, goredis.ErrClosed))
}

func (*sentinel) reroute(context.Context, error) *primary { return nil }

func (s *sentinel) close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.settle()
	var errs []error
	for _, client := range s.clients {
		errs = append(errs, client.Close())
	}
	if s.current != nil {
		errs = append(errs, s.current.Close())
	}
	return errors.Join(errs...)
}
