package redis

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	goredis "github.com/redis/go-redis/v9"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/redisnode"
)

// A cluster takes only the map of slots from its client. Calls go straight to
// each node, as the client would repeat them, and could not put WAIT after them.
type cluster struct {
	client   *goredis.ClusterClient
	owned    bool
	settings redisnode.Settings

	mu    sync.Mutex
	known map[string]member // by address
}

type member struct {
	client  *goredis.Client
	primary *primary
}

func borrowCluster(client *goredis.ClusterClient, s redisnode.Settings) *cluster {
	return &cluster{client: client, settings: s, known: map[string]member{}}
}

func dialCluster(t target) *cluster {
	c := borrowCluster(goredis.NewClusterClient(&goredis.ClusterOptions{
		Addrs: t.Addrs,
		NewClient: func(node *goredis.Options) *goredis.Client {
			return goredis.NewClient(redisnode.ClientOptions(node.Addr, t.Network, 0, t.Settings))
		},
	}), t.Settings)
	c.owned = true
	return c
}

func (c *cluster) primaries(ctx context.Context) ([]*primary, error) {
	var mu sync.Mutex
	var all []*primary
	err := c.client.ForEachMaster(ctx, func(_ context.Context, client *goredis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		all = append(all, c.primaryFor(client))
		return nil
	})
	if goredis.HasErrorPrefix(err, "This instance has cluster support disabled") {
		return nil, fmt.Errorf("%w: the server is not part of a cluster; use redis://", driver.ErrUnsupported)
	}
	slices.SortFunc(all, func(a, b *primary) int { return strings.Compare(a.Addr(), b.Addr()) })
	return all, redisnode.Explain(err)
}

func (c *cluster) primaryOf(ctx context.Context, key string) (*primary, error) {
	client, err := c.client.MasterForKey(ctx, key)
	if err != nil {
		return nil, redisnode.Explain(err)
	}
	return c.primaryFor(client), nil
}

func (c *cluster) primaryFor(client *goredis.Client) *primary {
	addr := client.Options().Addr
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.known[addr].client != client {
		c.known[addr] = member{client, &primary{Node: redisnode.Borrow(client, c.settings)}}
	}
	return c.known[addr].primary
}

// reroute follows MOVED but not ASK: while a slot moves, a lock and its queue can
// be on different nodes, so the slot is out of service until it has arrived.
func (c *cluster) reroute(ctx context.Context, err error) *primary {
	c.client.ReloadState(ctx)
	addr, _ := goredis.IsMovedError(err)
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.known[addr].primary
}

func (c *cluster) close() error {
	if !c.owned {
		return nil
	}
	return c.client.Close()
}
