package redis_test

import (
	"context"
	"net"
	"testing"

	goredis "github.com/redis/go-redis/v9"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/conformance"
	"github.com/interlock-go/interlock/internal/keyname"
	rt "github.com/interlock-go/interlock/internal/redisnode/redistest"
	"github.com/interlock-go/interlock/internal/testserver"
	"github.com/interlock-go/interlock/redis"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	server := rt.Start(t, "--appendonly", "yes", "--appendfsync", "no") // enough to outlive a kill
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
func TestConformanceUnderSentinel(t *testing.T) {
	t.Parallel()
	group := rt.Keep(testserver.StartRedisSentinel())(t)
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
			return owning(ctx, goredis.NewFailoverClient(&goredis.FailoverOptions{
				MasterName: testserver.SentinelMaster, SentinelAddrs: group.Sentinels.Addrs(), Dialer: dialVia(route),
			}))
		},
		Scratch: true,
	})
}

func TestConformanceOnCluster(t *testing.T) {
	t.Parallel()
	cluster := rt.Keep(testserver.StartRedisCluster(3))(t)
	url := cluster.URL() + "&ttl=2s"
	conformance.Run(t, conformance.Harness{
		Open:       rt.Opener(url),
		OpenStrict: rt.Opener(url + "&order=strict"),
		OpenDenied: rt.Opener("redis+cluster://nobody:" + rt.Password + "@" + cluster.Addrs()[0]),
		Password:   rt.Password,
		OpenVia: func(ctx context.Context, route func(string) string) (interlock.Locker, error) {
			return owning(ctx, goredis.NewClusterClient(&goredis.ClusterOptions{Addrs: cluster.Addrs(), Dialer: dialVia(route)}))
		},
		Scratch: true,
	})
}

func dialVia(route func(string) string) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, route(addr))
	}
}

// owning returns a Locker that takes client with it when it closes.
func owning(ctx context.Context, client goredis.UniversalClient) (interlock.Locker, error) {
	l, err := redis.New(ctx, client, interlock.WithTTL(ttl), redis.WithRestartWait(0))
	if err != nil {
		_ = client.Close()
		return nil, err
	}
	return owner{l, client}, nil
}

type owner struct {
	interlock.Locker
	client goredis.UniversalClient
}

func (o owner) Close() error {
	defer o.client.Close()
	return o.Locker.Close()
}
