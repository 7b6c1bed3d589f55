package redlock_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/conformance"
	"github.com/interlock-go/interlock/internal/keyname"
	rt "github.com/interlock-go/interlock/internal/redisnode/redistest"
	"github.com/interlock-go/interlock/internal/testserver"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	servers := start(t, 3, "--appendonly", "yes", "--appendfsync", "no") // enough to outlive a kill
	conformance.Run(t, harness(servers))
}

func TestConformanceWithAStalledMinority(t *testing.T) {
	t.Parallel()
	servers := start(t, 5)
	h := harness(servers)
	servers[0].Kill()
	testserver.Must(t, servers[3].Pause())
	h.Lose, h.Restart, h.OpenVia = harness(testserver.RedisGroup{servers[1], servers[2], servers[4]}).Lose, nil, nil
	conformance.Run(t, h)
}

func harness(servers testserver.RedisGroup) conformance.Harness {
	url := urlOf(servers.Addrs()...)
	each := func(step func(*testserver.Redis) error) (err error) {
		for _, server := range servers {
			err = errors.Join(err, step(server))
		}
		return err
	}
	return conformance.Harness{
		Open:       rt.Opener(url),
		OpenStrict: rt.Opener(url + "&order=strict"),
		OpenDenied: rt.Opener(strings.Replace(url, "://", "://nobody:"+rt.Password+"@", 1)),
		Password:   rt.Password,
		OpenVia: func(ctx context.Context, route func(string) string) (interlock.Locker, error) {
			addrs := servers.Addrs()
			for i := range addrs {
				addrs[i] = route(addrs[i])
			}
			return interlock.Open(ctx, urlOf(addrs...))
		},
		Lose: func(_ context.Context, key string) error {
			return each(func(server *testserver.Redis) error {
				_, err := server.Do("DEL", "interlock:"+keyname.Escape(key))
				return err
			})
		},
		Restart: func(context.Context) error { return each((*testserver.Redis).Restart) },
		Scratch: true,
	}
}
