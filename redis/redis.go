// Package redis keeps locks in Redis 6.2 or later: on one server, under Sentinel
// or in a Cluster.
//
//	redis://user:password@host:6379/0
//	rediss://host:6379
//	redis+sentinel://sentinel1,sentinel2,sentinel3/master-name/0
//	redis+cluster://node1:6379,node2:6379
//
// Exclusion survives a restart, because a server that has just started grants
// nothing until the locks that it may have forgotten have expired. It is not
// guaranteed through a failover or a flush, though tokens keep rising. Package
// redlock outlives the loss of a server.
//
// A free lock is taken with SET NX PX, so other clients that do the same are
// excluded too. Waiters queue in the server, and a release sends the next one its
// grant.
package redis

import (
	"context"
	"fmt"
	"strconv"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/redisnode"
)

// New returns a Locker over a *redis.Client, which may be a failover client, or
// a *redis.ClusterClient. It never closes or reconfigures the client, and keeps
// its own deadlines whatever the client's timeouts and retries.
func New(ctx context.Context, client goredis.UniversalClient, opts ...interlock.Option) (interlock.Locker, error) {
	return interlock.Connect(ctx, func(cfg *driver.Config) (driver.Driver, error) {
		s, err := readSettings(cfg)
		if err != nil {
			return nil, err
		}
		switch client := client.(type) {
		case *goredis.Client:
			if client != nil {
				return newStore(s, borrowClient(client, s)), nil
			}
		case *goredis.ClusterClient:
			if client != nil {
				return newStore(s, borrowCluster(client, s.Settings)), nil
			}
		case *goredis.Ring:
			return nil, fmt.Errorf("%w: a Ring moves keys to another shard when one is slow, so two clients could hold one lock; use a Client, a ClusterClient or package redlock", driver.ErrUnsupported)
		case nil:
		default:
			return nil, fmt.Errorf("%w: a %T may not always reach the same server; use a *redis.Client or a *redis.ClusterClient", driver.ErrUnsupported, client)
		}
		return nil, fmt.Errorf("%w: the Redis client is nil", driver.ErrConfig)
	}, opts...)
}

// WithRestartWait sets how long a server must have been up before it grants. It
// has to outlast every TTL in the namespace. The default is 11s; zero suits only
// tests, and servers that sync every write to disk.
func WithRestartWait(d time.Duration) interlock.Option {
	return interlock.WithParam("restart_wait", d.String())
}

// WithReplicas makes each grant wait for n replicas to acknowledge it. By default
// it waits for those that are connected.
func WithReplicas(n int) interlock.Option { return interlock.WithParam("replicas", strconv.Itoa(n)) }

// WithEvictionAllowed accepts a server that evicts keys when it is full, and with
// it the risk of two holders.
func WithEvictionAllowed() interlock.Option { return interlock.WithParam("eviction", "allow") }

type settings struct {
	redisnode.Settings
	namespace string
	replicas  int // or connectedReplicas
}

const connectedReplicas = -1

func readSettings(cfg *driver.Config) (settings, error) {
	replicas := cfg.Params.Int("replicas", connectedReplicas)
	common, err := redisnode.ReadSettings(cfg)
	return settings{Settings: common, namespace: cfg.Namespace, replicas: int(replicas)}, err
}
