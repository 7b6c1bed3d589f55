package fallback_test

import (
	"context"
	"crypto/rand"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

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
	_, a := startRedis(t)
	_, b := startRedis(t)
	_, c := startRedis(t)
	etcd := startEtcd(t)
	stopped, down := startRedis(t)
	stopped.Kill()

	// The suite opens about a hundred Lockers, and each member of a fleet probes
	// every TTL/10. Under -race two such suites at once need more than two cores, so
	// those run one after another, beside the others.
	var fleets, others []func()
	for _, tt := range []struct {
		name, wrapper string
		servers       []server
		lane          *[]func()
	}{
		{"Two", "fallback://?", []server{a, etcd}, &fleets},
		{"TwoFirstDown", "fallback://?", []server{down, b}, &others},
		{"Three", "fallback://?", []server{a, b, c}, &fleets},
		{"ThreeFirstDown", "fallback://?", []server{down, b, c}, &fleets},
		{"One", "fallback://?", []server{c}, &others},
		{"Overlap", "fallback://?overlap=allow&", []server{a, b}, &others},
		{"Both", "both://?", []server{b, c}, &others},
	} {
		test := func(t *testing.T) {
			wrapper := tt.wrapper + "ttl=3s&namespace=" + rand.Text()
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
		*tt.lane = append(*tt.lane, func() { t.Run(tt.name, test) })
	}
	var lanes sync.WaitGroup
	for _, lane := range [][]func(){fleets, others} {
		lanes.Go(func() {
			for _, run := range lane {
				run()
			}
		})
	}
	lanes.Wait()
}
