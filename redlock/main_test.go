package redlock_test

import (
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/interlock-go/interlock/internal/faultproxy"
	rt "github.com/interlock-go/interlock/internal/redisnode/redistest"
	"github.com/interlock-go/interlock/internal/testserver"
)

const ttl = 2 * time.Second

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func start(t *testing.T, n int, args ...string) testserver.RedisGroup {
	t.Helper()
	return rt.Keep(testserver.StartRedlock(n, args...))(t).RedisGroup
}

func urlWith(params string, addrs ...string) string {
	return "redlock://" + strings.Join(addrs, ",") + "?" + params
}

func urlOf(addrs ...string) string { return urlWith("restart_wait=0s&ttl=2s", addrs...) }

// slowURL has so long a TTL that neither expiry nor a timeout can pass a test.
func slowURL(addrs ...string) string { return urlWith("restart_wait=0s&ttl=1h", addrs...) }

// proxied puts a faulty link before each server.
func proxied(t *testing.T, servers testserver.RedisGroup) (links []*faultproxy.Proxy, addrs []string) {
	t.Helper()
	for _, server := range servers {
		link, err := faultproxy.New(server.Addr)
		testserver.Must(t, err)
		t.Cleanup(link.Close)
		links, addrs = append(links, link), append(addrs, link.Addr())
	}
	return links, addrs
}

// awaitLocks waits until so many of the servers have anything of the key "k".
func awaitLocks(t *testing.T, want int, servers ...*testserver.Redis) {
	t.Helper()
	rt.Eventually(t, "the right servers have the key", func() bool {
		have := 0
		for _, server := range servers {
			if rt.Do(t, server, "KEYS", "interlock:k*") != "" {
				have++
			}
		}
		return have == want
	})
}
