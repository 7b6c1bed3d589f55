// Package etcd locks on an etcd cluster, under the scheme etcd://.
//
//	etcd://user:password@h1:2379,h2:2379,h3:2379?ttl=10s
//
// A Locker has one etcd lease. Each holder or waiter is an entry on that lease,
// under the key's prefix, and entries are served in the order of their create
// revisions. That is also how concurrency.Mutex and etcdctl lock queue, so they
// and a Locker exclude each other.
//
// Locks are fair and survive elections. The TTL is rounded up to whole seconds,
// and to the server's minimum. The cluster must compact its history, as any
// that takes writes must.
package etcd

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/semaphore"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
)

const (
	scheme      = "etcd"
	defaultPort = 2379
)

func init() {
	driver.Register(scheme, func(u *driver.URL, cfg *driver.Config) (driver.Driver, error) {
		network, err := readURL(u, cfg)
		if err != nil {
			return nil, err
		}
		return newStore(cfg, &conn{network: network})
	})
}

// New returns a Locker over client, which it never closes or reconfigures.
func New(ctx context.Context, client *clientv3.Client, opts ...interlock.Option) (interlock.Locker, error) {
	return interlock.Connect(ctx, func(cfg *driver.Config) (driver.Driver, error) {
		if client == nil || client.ActiveConnection() == nil {
			return nil, fmt.Errorf("%w: etcd.New needs a client from clientv3.New", driver.ErrConfig)
		}
		return newStore(cfg, &conn{Client: client, borrowed: true})
	}, opts...)
}

// AllowOutdated accepts servers before 3.4.31 and 3.5.13, on which a stalled
// leader can revoke live leases. In a URL it is outdated=allow.
func AllowOutdated() interlock.Option { return interlock.WithParam("outdated", "allow") }

func readURL(u *driver.URL, cfg *driver.Config) (driver.Network, error) {
	network, err := u.Network(&cfg.Params, defaultPort)
	switch {
	case err != nil:
		return driver.Network{}, err
	case u.Path != "":
		return driver.Network{}, fmt.Errorf("%w: an etcd URL has no path; give a prefix as namespace=", driver.ErrConfig)
	case (network.User == "") != (network.Password == ""):
		return driver.Network{}, fmt.Errorf("%w: an etcd login needs both a user and a password or password_file", driver.ErrConfig)
	}
	return network, nil
}

// A store is the driver.
type store struct {
	conn       *conn
	layout     layout
	askedTTL   int64 // in seconds
	anyVersion bool
	ttl        atomic.Int64 // as granted, in nanoseconds

	life       context.Context // ends at Close
	stop       context.CancelFunc
	background sync.WaitGroup
	labelsDue  chan struct{}

	refreshing *semaphore.Weighted // one lease grant or keep-alive at a time

	mu         sync.Mutex // also guards every session and attempt
	session    *session
	attempts   map[string]*attempt // by id
	unlabelled map[*attempt]struct{}
	watching   *watchStream
}

func newStore(cfg *driver.Config, c *conn) (driver.Driver, error) {
	outdated := cfg.Params.Choice("outdated", "refuse", "refuse", "allow")
	if err := cfg.Params.Err(); err != nil {
		return nil, err
	}
	s := &store{
		conn:       c,
		layout:     newLayout(cfg.Namespace),
		askedTTL:   int64((cfg.TTL + time.Second - 1) / time.Second),
		anyVersion: outdated == "allow",
		labelsDue:  make(chan struct{}, 1),
		refreshing: semaphore.NewWeighted(1),
		attempts:   map[string]*attempt{},
		unlabelled: map[*attempt]struct{}{},
	}
	s.ttl.Store(s.askedTTL * int64(time.Second))
	c.patience = min(s.grantedTTL()/40, time.Second/2)
	s.life, s.stop = context.WithCancel(context.Background())
	s.background.Go(s.keepHouse)
	return s, nil
}

func (s *store) grantedTTL() time.Duration { return time.Duration(s.ttl.Load()) }

// heartbeat leaves room, before a lease is given up at 3/4 TTL, for an outage of
// TTL/4 and then for one call that hangs for all of its TTL/5.
func (s *store) heartbeat() time.Duration { return s.grantedTTL() / 5 }

func (s *store) Info() driver.Info {
	return driver.Info{
		Guarantees: driver.Guarantees{Backend: scheme, TTL: s.grantedTTL(), Fleet: true, Durable: true, Fair: true},
		Heartbeat:  s.heartbeat(),
		MaxBatch:   txnsPerCall * itemsPerTxn,
	}
}

func (s *store) Ping(ctx context.Context) error {
	if err := s.refreshing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.refreshing.Release(1)
	if err := s.conn.dial(ctx); err != nil {
		return err
	}
	_, err := s.refresh(ctx)
	return err
}

// keepHouse does the writes that no caller waits for.
func (s *store) keepHouse() {
	sweep := time.NewTicker(s.grantedTTL() / 4)
	defer sweep.Stop()
	for {
		select {
		case <-s.life.Done():
			return
		case <-sweep.C:
			s.removeAbandoned()
		case <-s.labelsDue:
			s.labelKeptGrants()
		}
	}
}

// detached bounds a call that the driver makes of its own accord.
func (s *store) detached() (context.Context, context.CancelFunc) {
	return context.WithTimeout(s.life, s.heartbeat())
}

func (s *store) Close(ctx context.Context) error {
	s.mu.Lock()
	s.stop() // under the lock, so that nothing joins background afterwards
	s.mu.Unlock()
	s.background.Wait()
	s.revokeIfIdle(ctx)
	return s.conn.close()
}
