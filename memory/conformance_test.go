package memory_test

import (
	"context"
	"crypto/rand"
	"testing"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/conformance"
	"github.com/interlock-go/interlock/memory"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	name := rand.Text()
	store, url := memory.Named(name), "memory://"+name+"?ttl=2s"
	conformance.Run(t, conformance.Harness{
		Open:       func(ctx context.Context) (interlock.Locker, error) { return interlock.Open(ctx, url) },
		OpenStrict: func(ctx context.Context) (interlock.Locker, error) { return interlock.Open(ctx, url+"&order=strict") },
		Lose: func(_ context.Context, key string) error {
			store.Lose(key)
			return nil
		},
		Outage: func() func() {
			store.SetDown(true)
			return func() { store.SetDown(false) }
		},
		Scratch: true,
	})
}
