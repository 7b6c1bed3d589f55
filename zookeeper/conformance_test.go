package zookeeper

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/conformance"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/testserver"
)

const (
	login         = "app:s3cret-word"
	wrongPassword = "not-the-w0rd"
)

func harness(addrs []string, ttl time.Duration) conformance.Harness {
	query := "?ttl=" + ttl.String() + "&namespace=" + driver.NewID()
	opener := func(login string, addrs []string, params string) func(context.Context) (interlock.Locker, error) {
		return func(ctx context.Context) (interlock.Locker, error) {
			return interlock.Open(ctx, "zookeeper://"+login+"@"+strings.Join(addrs, ",")+query+params)
		}
	}
	return conformance.Harness{
		Open:       opener(login, addrs, ""),
		OpenStrict: opener(login, addrs, "&order=strict"),
		OpenDenied: opener("app:"+wrongPassword, addrs, ""),
		Password:   wrongPassword,
		OpenVia: func(ctx context.Context, route func(string) string) (interlock.Locker, error) {
			routed := make([]string, len(addrs))
			for i, addr := range addrs {
				routed[i] = route(addr)
			}
			return opener(login, routed, "")(ctx)
		},
		Scratch: true,
	}
}

func TestConformance(t *testing.T) {
	server, err := testserver.StartZooKeeper(testserver.ZooKeeperOptions{})
	testserver.Must(t, err)
	defer server.Close()
	h := harness([]string{server.Addr}, ttl)
	h.Restart = func(context.Context) error { return server.Restart() }
	conformance.Run(t, h)
}

func TestConformanceOnAnEnsemble(t *testing.T) {
	ensemble, err := testserver.StartZooKeeperEnsemble(testserver.ZooKeeperOptions{})
	testserver.Must(t, err)
	defer ensemble.Close()
	// After an outage an ensemble's client has TTL/8 to reconnect, against 3/8 alone.
	conformance.Run(t, harness(ensemble.Addrs(), 3*time.Second))
}
