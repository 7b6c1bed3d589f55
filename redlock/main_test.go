package redlock_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/interlock-go/interlock/internal/testserver"
)

const (
	ttl      = 2 * time.Second
	password = "correct-horse-battery"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func start(t *testing.T, n int, args ...string) testserver.RedisGroup {
	t.Helper()
	group, err := testserver.StartRedlock(n, args...)
	testserver.Must(t, err)
	t.Cleanup(func() { _ = group.Close() })
	return group.RedisGroup
}

func urlOf(addrs ...string) string {
	return "redlock://" + strings.Join(addrs, ",") + "?restart_wait=0s&ttl=2s"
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
