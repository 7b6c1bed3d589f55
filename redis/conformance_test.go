package redis_test

import (
	"context"
	"net"
	"testing"

	goredis "github.com/redis/go-redis/v9"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/conformance"
	"github.com/interlock-go/interlock/internal/keyname"
	"github.com/interlock-go/interlock/internal/testserver"
	"github.com/interlock-go/interlock/redis"
)

func opener(url string) func(context.Context) (interlock.Locker, error) {
	return func(ctx context.Context) (interlock.Locker, error) { return interlock.Open(ctx, url) }
}

func TestConformance(t *testing.T) {
	t.Parallel()
	server := start(t, "--appendonly", "yes", "--appendfsync", "no") // enough to outlive a kill
	const params = "?restart_wait=0s&ttl=2s"
	conformance.Run(t, conformance.Harness{
		Open:       opener("redis://" + server.Addr + params),
		OpenStrict: opener("redis://" + server.Addr + params + "&order=strict"),
		OpenDenied: opener("redis://nobody:" + password + "@" + server.Addr + params),
		Password:   password,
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
	group, err := testserver.StartRedisSentinel()
	testserver.Must(t, err)
	t.Cleanup(func() { _ = group.Close() })
	for _, sentinel := range group.Sentinels { // a busy machine must not cause a failover
		do(t, sentinel, "SENTINEL", "SET", testserver.SentinelMaster, "down-after-milliseconds", "60000")
	}
	url := group.URL() + "&ttl=2s"
	conformance.Run(t, conformance.Harness{
		Open:       opener(url),
		OpenStrict: opener(url + "&order=strict"),
		OpenDenied: opener(url + "&sentinel_user=nobody&sentinel_password=" + password),
		Password:   password,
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
	cluster := startCluster(t)
	url := cluster.URL() + "&ttl=2s"
	conformance.Run(t, conformance.Harness{
		Open:       opener(url),
		OpenStrict: opener(url + "&order=strict"),
		OpenDenied: opener("redis+cluster://nobody:" + password + "@" + cluster.Addrs()[0]),
		Password:   password,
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
