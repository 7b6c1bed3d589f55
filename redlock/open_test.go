package redlock_test

import (
	"strings"
	"testing"

	goredis "github.com/redis/go-redis/v9"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
	rt "github.com/interlock-go/interlock/internal/redisnode/redistest"
	"github.com/interlock-go/interlock/internal/testserver"
	"github.com/interlock-go/interlock/redlock"
)

func TestOneServerUnderTwoNamesIsRefused(t *testing.T) {
	t.Parallel()
	servers := start(t, 2)
	a, b := servers[0].Addr, servers[1].Addr
	_, alias := proxied(t, servers[:1])
	for _, url := range []string{slowURL(a, b, a), slowURL(a, alias[0]), slowURL(b, b)} {
		_, err := interlock.Open(rt.Patient(t), url)
		rt.WantError(t, err, interlock.ErrUnsupported, "same server")
	}
	var databases []*goredis.Client
	for db := range 3 {
		databases = append(databases, rt.Keep(goredis.NewClient(&goredis.Options{Addr: a, DB: db}), nil)(t))
	}
	_, err := redlock.New(rt.Patient(t), databases)
	rt.WantError(t, err, interlock.ErrUnsupported, "same server")
	if verdict := rt.Review(t, slowURL(a, b, alias[0]))[alias[0]+" run_id"]; verdict != driver.Unsafe {
		t.Errorf("the review calls the second name %q", verdict)
	}
}

func TestSecondNameThatWasDownAtOpenNeverVotes(t *testing.T) {
	t.Parallel()
	servers := start(t, 2)
	links, alias := proxied(t, servers[:1])
	links[0].Refuse()
	l := rt.Open(t, urlOf(servers[0].Addr, servers[1].Addr, alias[0]))
	links[0].Heal()
	servers[1].Kill()
	rt.Eventually(t, "the second name is found out", func() bool {
		_, err := l.TryLock(t.Context(), "k")
		rt.WantError(t, err, interlock.ErrUnavailable, "")
		return strings.Contains(err.Error(), "same server")
	})
}

func TestBadInput(t *testing.T) {
	t.Parallel()
	servers := start(t, 2)
	evicting := rt.Start(t, "--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru")
	replica := rt.Keep(testserver.StartRedisReplica(servers[0].Addr))(t)
	for _, c := range []struct {
		url, fix string
		kind     error
	}{
		{slowURL(servers[1].Addr, evicting.Addr), "noeviction", interlock.ErrUnsupported},
		{slowURL(servers[1].Addr, replica.Addr), "replica", interlock.ErrUnsupported},
		{urlWith("ttl=1m", servers.Addrs()...), "restart_wait=1m1s", interlock.ErrConfig},
		{urlWith("replicas=1", servers.Addrs()...), "unknown parameter", interlock.ErrConfig},
		{urlWith("require=durable", servers.Addrs()...), "durable", interlock.ErrUnsupported},
		{"redlock://" + servers[0].Addr + "/x", "database number", interlock.ErrConfig},
		{"redlock://", "no host", interlock.ErrConfig},
	} {
		_, err := interlock.Open(rt.Patient(t), c.url)
		rt.WantError(t, err, c.kind, c.fix)
	}
	for _, clients := range [][]*goredis.Client{nil, {nil}} {
		_, err := redlock.New(t.Context(), clients)
		rt.WantError(t, err, interlock.ErrConfig, "client")
	}
}

func TestLoginAndTLS(t *testing.T) {
	t.Parallel()
	certs, err := testserver.WriteCerts(t.TempDir())
	testserver.Must(t, err)
	var addrs []string
	for range 3 {
		addrs = append(addrs, rt.Keep(testserver.StartRedisTLS(certs, rt.Password))(t).TLSAddr)
	}
	url := slowURL(addrs...) + "&" + certs.Params()
	rt.Unlock(t, rt.Lock(t, rt.Open(t, strings.Replace(url, "://", "://:"+rt.Password+"@", 1)), "k"))
	_, err = interlock.Open(rt.Patient(t), strings.Replace(url, "://", "://:"+rt.Password+"x@", 1))
	rt.WantError(t, err, interlock.ErrDenied, "WRONGPASS")
}

func TestBorrowedClientsStayOpen(t *testing.T) {
	t.Parallel()
	servers := start(t, 3)
	var clients []*goredis.Client
	for _, server := range servers {
		clients = append(clients, rt.Keep(goredis.NewClient(&goredis.Options{Addr: server.Addr}), nil)(t))
	}
	l := rt.Keep(redlock.New(rt.Patient(t), clients, redlock.WithRestartWait(0)))(t)
	rt.Unlock(t, rt.Lock(t, l, "k"))
	testserver.Must(t, l.Close())
	for _, client := range clients {
		testserver.Must(t, client.Ping(t.Context()).Err())
	}

	testserver.Must(t, rt.Driver(t, slowURL(servers.Addrs()...)).(driver.Purger).Purge(t.Context()))
	for _, server := range servers {
		if keys := rt.Do(t, server, "KEYS", "*"); keys != "" {
			t.Errorf("a purge left %q", keys)
		}
	}
}
