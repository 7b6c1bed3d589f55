package etcd

import (
	"context"
	"fmt"
	"testing"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/conformance"
	"github.com/interlock-go/interlock/internal/testserver"
)

// It runs alone, since the suite counts goroutines, and as a user with the least rights.
func TestConformance(t *testing.T) {
	server := ownServer(t, testserver.EtcdOptions{Flags: append(quickElections, cheapLogins)})
	requireLogin(t, siteAt(t, server.Addr).client(), "/locks/")
	openAt := func(ctx context.Context, addr, password, params string) (interlock.Locker, error) {
		return interlock.Open(ctx, fmt.Sprintf("etcd://%s:%s@%s?namespace=locks&ttl=2s%s", user, password, addr, params))
	}
	conformance.Run(t, conformance.Harness{
		Open: func(ctx context.Context) (interlock.Locker, error) { return openAt(ctx, server.Addr, password, "") },
		OpenVia: func(ctx context.Context, route func(string) string) (interlock.Locker, error) {
			return openAt(ctx, route(server.Addr), password, "")
		},
		OpenStrict: func(ctx context.Context) (interlock.Locker, error) {
			return openAt(ctx, server.Addr, password, "&order=strict")
		},
		OpenDenied: func(ctx context.Context) (interlock.Locker, error) {
			return openAt(ctx, server.Addr, wrongPassword, "")
		},
		Password: wrongPassword,
		Restart:  func(context.Context) error { return server.Restart() },
		Scratch:  true,
	})
}
