package redis_test

import (
	"context"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"

	"github.com/interlock-go/interlock/internal/testserver"
)

const (
	ttl      = 2 * time.Second
	password = "correct-horse-battery"
)

func TestMain(m *testing.M) {
	logging.Disable() // the clients that tests bring are talkative
	goleak.VerifyTestMain(m)
}

func start(t *testing.T, args ...string) *testserver.Redis {
	t.Helper()
	server, err := testserver.StartRedis(args...)
	testserver.Must(t, err)
	t.Cleanup(func() { _ = server.Close() })
	return server
}

func startCluster(t *testing.T) testserver.RedisCluster {
	t.Helper()
	cluster, err := testserver.StartRedisCluster(3)
	testserver.Must(t, err)
	t.Cleanup(func() { _ = cluster.Close() })
	return cluster
}

func do(t *testing.T, server *testserver.Redis, command ...string) string {
	t.Helper()
	reply, err := server.Do(command...)
	if err != nil {
		t.Fatalf("%s: %v", command, err)
	}
	return reply
}

// patient is a context for steps that should succeed, however busy the machine.
func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	t.Cleanup(cancel)
	return ctx
}
