package main

import (
	"context"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/interlock-go/interlock/internal/testserver"
	"github.com/interlock-go/interlock/memory"
)

func startRedis(t *testing.T) *testserver.Redis {
	server, err := testserver.StartRedis()
	testserver.Must(t, err)
	t.Cleanup(func() { _ = server.Close() })
	return server
}

func TestRun(t *testing.T) {
	server := startRedis(t)
	t.Setenv("REDIS_URL", "redis://"+server.Addr)
	t.Setenv("INTERLOCK_URL", server.URL())
	if err := run(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func TestValueBuiltFromAnOldSourceIsNotPublished(t *testing.T) {
	locker, err := memory.New(&memory.Store{})
	if err != nil {
		t.Fatal(err)
	}
	defer locker.Close()
	c := &cache{redis: redis.NewClient(&redis.Options{Addr: startRedis(t).Addr}), locker: locker, key: key}
	defer c.redis.Close()
	c.build = func(ctx context.Context) (string, error) {
		c.build = func(context.Context) (string, error) { return "new", nil }
		return "old", c.invalidate(ctx)
	}
	if value, err := c.get(t.Context()); value != "new" {
		t.Errorf("got %q, %v", value, err)
	}
}
