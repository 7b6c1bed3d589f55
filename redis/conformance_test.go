package redis_test

import (
	"context"
	"errors"
	"net"
	"sync"
	"testing"

	goredis "github.com/redis/go-redis/v9"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/conformance"
	"github.com/interlock-go/interlock/internal/keyname"
	rt "github.com/interlock-go/interlock/internal/redisnode/redistest"
	"github.com/interlock-go/interlock/internal/testserver"
	"github.com/interlock-go/interlock/redis"
)

var outlivesAKill = []string{"--appendonly", "yes", "--appendfsync", "no"}

// The suites mostly wait, so they run together whatever -parallel is.
func TestConformance(t *testing.T) {
	t.Parallel()
	var suites sync.WaitGroup
	for name, suite := range map[string]func(*testing.T){"Single": conformAlone, "Sentinel": conformUnderSentinel, "Cluster": conformOnCluster} {
		suites.Go(func() { t.Run(name, suite) })
	}
	suites.Wait()
}

func conformAlone(t *testing.T) {
	server := rt.Start(t, outlivesAKill...)
	const params = "?restart_wait=0s&ttl=2s"
	conformance.Run(t, conformance.Harness{
		Open:       rt.Opener("redis://" + server.Addr + params),
		OpenStrict: rt.Opener("redis://" + server.Addr + params + "&order=strict"),
		OpenDenied: rt.Opener("redis://nobody:" + rt.Password + "@" + server.Addr + params),
		Password:   rt.Password,
		OpenVia: func(ctx context.Context, route func(string) string) (interlock.Locker, error) {
			return interlock.Open(ctx, "redis://"+route(server.Addr)+params)
		},
		Lose: func(_ context.Context, key string) error {
			_, err := server.Do("DEL", "interlock:"+keyname.Escape(key))
			return err
		},
		Restart: func(context.Context) error { return server.Restart() },
		Scratch: true,
	})
}

// The faulty network is reached through go-redis clients with default settings,
// which ignore deadlines and repeat commands.
func conformUnderSentinel(t *testing.T) {
	group := rt.Keep(testserver.StartRedisSentinel(outlivesAKill...))(t)
	for _, sentinel := range group.Sentinels { // a busy machine must not cause a failover
		rt.Do(t, sentinel, "SENTINEL", "SET", testserver.SentinelMaster, "down-after-milliseconds", "60000")
	}
	url := group.URL() + "&ttl=2s"
	conformance.Run(t, conformance.Harness{
		Open:       rt.Opener(url),
		OpenStrict: rt.Opener(url + "&order=strict"),
		OpenDenied: rt.Opener(url + "&sentinel_user=nobody&sentinel_password=" + rt.Password),
		Password:   rt.Password,
		OpenVia: func(ctx context.Context, route func(string) string) (interlock.Locker, error) {
			return borrowing(ctx, t, goredis.NewFailoverClient(&goredis.FailoverOptions{
				MasterName: testserver.SentinelMaster, SentinelAddrs: group.Sentinels.Addrs(), Dialer: dialVia(route),
			}))
		},
		Restart: func(context.Context) error { return group.Servers[0].Restart() },
		Scratch: true,
	})
}

func conformOnCluster(t *testing.T) {
	cluster := rt.Keep(testserver.StartRedisCluster(3, outlivesAKill...))(t)
	url := cluster.URL() + "&ttl=2s"
	conformance.Run(t, conformance.Harness{
		Open:       rt.Opener(url),
		OpenStrict: rt.Opener(url + "&order=strict"),
		OpenDenied: rt.Opener("redis+cluster://nobody:" + rt.Password + "@" + cluster.Addrs()[0]),
		Password:   rt.Password,
		OpenVia: func(ctx context.Context, route func(string) string) (interlock.Locker, error) {
			return borrowing(ctx, t, goredis.NewClusterClient(&goredis.ClusterOptions{Addrs: cluster.Addrs(), Dialer: dialVia(route)}))
		},
		Restart: func(context.Context) (err error) {
			for _, node := range cluster.RedisGroup {
				err = errors.Join(err, node.Restart())
			}
			for _, node := range cluster.RedisGroup {
				err = errors.Join(err, node.Await("cluster_state:ok", "CLUSTER", "INFO"))
			}
			return err
		},
		Scratch: true,
	})
}

func dialVia(route func(string) string) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, route(addr))
	}
}

// borrowing returns a Locker over a client that lasts as long as the test.
func borrowing(ctx context.Context, t *testing.T, client goredis.UniversalClient) (interlock.Locker, error) {
	return redis.New(ctx, rt.Keep(client, nil)(t), interlock.WithTTL(ttl), redis.WithRestartWait(0))
}
