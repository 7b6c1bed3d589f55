package fallback_test

import (
	"context"
	"crypto/rand"
	"strings"
	"testing"

	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/conformance"
	_ "github.com/interlock-go/interlock/etcd"
	"github.com/interlock-go/interlock/internal/testserver"
	_ "github.com/interlock-go/interlock/redis"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A server is a store's URL with ADDR in place of its address.
type server struct{ url, addr string }

func startRedis(tb testing.TB) (*testserver.Redis, server) {
	r, err := testserver.StartRedis()
	testserver.Must(tb, err)
	tb.Cleanup(func() { r.Close() })
	return r, server{"redis://ADDR?restart_wait=0s", r.Addr}
}

func startEtcd(tb testing.TB) server {
	e, err := testserver.StartEtcd(testserver.EtcdOptions{})
	testserver.Must(tb, err)
	tb.Cleanup(func() { e.Close() })
	return server{"etcd://ADDR", e.Addr}
}

func join(wrapper string, route func(string) string, servers ...server) string {
	for _, s := range servers {
		wrapper += " " + strings.Replace(s.url, "ADDR", route(s.addr), 1)
	}
	return wrapper
}

func direct(addr string) string { return addr }

func TestConformance(t *testing.T) {
	t.Parallel()
	_, a := startRedis(t)
	_, b := startRedis(t)
	_, c := startRedis(t)
	etcd := startEtcd(t)
	stopped, down := startRedis(t)
	stopped.Kill()

	// The suite mostly waits, so several run together whatever -parallel is.
	var suites errgroup.Group
	suites.SetLimit(2)
	for _, tt := range []struct {
		name, wrapper string
		servers       []server
	}{
		{"Two", "fallback://?", []server{a, etcd}},
		{"TwoFirstDown", "fallback://?", []server{down, b}},
		{"Three", "fallback://?", []server{a, b, c}},
		{"ThreeFirstDown", "fallback://?", []server{down, b, c}},
		{"One", "fallback://?", []server{c}},
		{"Overlap", "fallback://?overlap=allow&", []server{a, b}},
		{"Both", "both://?", []server{b, c}},
	} {
		test := func(t *testing.T) {
			wrapper := tt.wrapper + "ttl=2s&namespace=" + rand.Text()
			via := func(ctx context.Context, route func(string) string) (interlock.Locker, error) {
				return interlock.Open(ctx, join(wrapper, route, tt.servers...))
			}
			h := conformance.Harness{
				Open: func(ctx context.Context) (interlock.Locker, error) { return via(ctx, direct) },
				OpenStrict: func(ctx context.Context) (interlock.Locker, error) {
					return interlock.Open(ctx, join(wrapper, direct, tt.servers...), interlock.WithStrictOrder())
				},
				OpenVia: via, Scratch: true, FailsFast: len(tt.servers) == 1,
			}
			if tt.name == "Overlap" {
				h.OpenVia = nil
			}
			conformance.Run(t, h)
		}
		suites.Go(func() error {
			t.Run(tt.name, test)
			return nil
		})
	}
	must(t, suites.Wait())
}
