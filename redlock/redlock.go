// Package redlock keeps locks on a majority of independent Redis servers, 6.2 or
// later.
//
//	redlock://user:password@host1:6379,host2:6379,host3:6379/0
//
// Exclusion survives the loss of any minority of the servers, and restarts of any
// number. It assumes that no server's clock jumps forward while it has a lock.
// Lockers are served roughly in the order of their own clocks, so the backend is
// not Fair, though nobody starves.
//
// Each server runs the scripts of package redis. A call goes to all of them at
// once, and returns when a majority agrees.
package redlock

import (
	"context"
	"fmt"
	"slices"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/redisnode"
)

func init() { driver.Register("redlock", open) }

// New returns a Locker over one client for each server. It never closes or
// reconfigures them, and keeps its own deadlines whatever their timeouts and retries.
func New(ctx context.Context, clients []*goredis.Client, opts ...interlock.Option) (interlock.Locker, error) {
	return interlock.Connect(ctx, func(cfg *driver.Config) (driver.Driver, error) {
		if len(clients) == 0 || slices.Contains(clients, nil) {
			return nil, fmt.Errorf("%w: give a Redis client for each server, none of them nil", driver.ErrConfig)
		}
		settings, err := redisnode.ReadSettings(cfg)
		if err != nil {
			return nil, err
		}
		nodes := make([]*redisnode.Node, len(clients))
		for i, client := range clients {
			nodes[i] = redisnode.Borrow(client, settings)
		}
		return newStore(nodes, cfg.Namespace, settings), nil
	}, opts...)
}

// WithRestartWait sets how long a server must have been up before it votes. It
// has to outlast every TTL in the namespace. The default is 11s; zero suits only
// tests, and servers that sync every write to disk.
func WithRestartWait(d time.Duration) interlock.Option {
	return interlock.WithParam("restart_wait", d.String())
}

// WithEvictionAllowed accepts servers that evict keys when they are full, and with
// them the risk of two holders.
func WithEvictionAllowed() interlock.Option { return interlock.WithParam("eviction", "allow") }

func open(u *driver.URL, cfg *driver.Config) (driver.Driver, error) {
	network, err := u.Network(&cfg.Params, redisnode.DefaultPort)
	if err != nil {
		return nil, err
	}
	db, err := redisnode.ParseDatabase(u.Path)
	if err != nil {
		return nil, err
	}
	settings, err := redisnode.ReadSettings(cfg)
	if err != nil {
		return nil, err
	}
	for i, addr := range network.Addrs {
		if slices.Contains(network.Addrs[:i], addr) {
			return nil, errSameServer(addr, addr)
		}
	}
	nodes := make([]*redisnode.Node, len(network.Addrs))
	for i, addr := range network.Addrs {
		nodes[i] = redisnode.Dial(redisnode.ClientOptions(addr, network, db, settings))
	}
	return newStore(nodes, cfg.Namespace, settings), nil
}

func errSameServer(a, b string) error {
	return fmt.Errorf("%w: %s and %s are the same server, which would vote twice; list each server once", driver.ErrUnsupported, a, b)
}
