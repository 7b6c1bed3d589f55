package redis_test

import (
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	goredis "github.com/redis/go-redis/v9"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
	rt "github.com/interlock-go/interlock/internal/redisnode/redistest"
	"github.com/interlock-go/interlock/internal/testserver"
	"github.com/interlock-go/interlock/redis"
)

func wantRefused(t *testing.T, url string, kind error, mention string) {
	t.Helper()
	_, err := interlock.Open(rt.Patient(t), url)
	rt.WantError(t, err, kind, mention)
}

func TestBadURLNamesTheFix(t *testing.T) {
	t.Parallel()
	server := rt.Start(t)
	for url, fix := range map[string]string{
		"redis://HOST,HOST":                     "redlock://",
		"redis://HOST/locks":                    "database number",
		"redis://HOST/-1":                       "database number",
		"redis://HOST/99":                       "database 0",
		"redis://HOST?ttl=30s":                  "restart_wait=31s",
		"redis://HOST?ttl=5s&restart_wait=2s":   "restart_wait=6s",
		"redis://HOST?restart_wait=11":          "unit",
		"redis://HOST?replicas=all":             "whole number",
		"redis://HOST?eviction=yes":             "refuse or allow",
		"redis://HOST?master_name=x":            "unknown parameter",
		"rediss://HOST?tls=false":               "use redis://",
		"redis+cluster://HOST/1":                "only database 0",
		"redis+sentinel://HOST":                 "name the primary",
		"redis+sentinel://HOST/a?master_name=b": "database number",
	} {
		t.Run(url, func(t *testing.T) {
			url = strings.ReplaceAll(strings.Replace(url, "://", "://:"+rt.Password+"@", 1), "HOST", server.Addr)
			wantRefused(t, url, interlock.ErrConfig, fix)
		})
	}
}

func TestUnfitServerIsRefused(t *testing.T) {
	t.Parallel()
	server := rt.Start(t, "--maxmemory", "100mb", "--maxmemory-policy", "volatile-lru")
	wantRefused(t, server.URL(), interlock.ErrUnsupported, "noeviction")
	rt.Unlock(t, rt.Lock(t, rt.Open(t, server.URL()+"&eviction=allow"), "k"))

	wantRefused(t, rt.Keep(testserver.StartRedisReplica(server.Addr))(t).URL(), interlock.ErrUnsupported, "replica")
	wantRefused(t, "redis+cluster://"+server.Addr, interlock.ErrUnsupported, "use redis://")
	wantRefused(t, "redis+sentinel://"+server.Addr+"/name", interlock.ErrUnsupported, "not a sentinel")

	ring := rt.Keep(goredis.NewRing(&goredis.RingOptions{Addrs: map[string]string{"a": server.Addr}}), nil)(t)
	_, err := redis.New(t.Context(), ring)
	rt.WantError(t, err, interlock.ErrUnsupported, "Ring")
	for _, none := range []goredis.UniversalClient{nil, (*goredis.Client)(nil), (*goredis.ClusterClient)(nil)} {
		_, err = redis.New(t.Context(), none)
		rt.WantError(t, err, interlock.ErrConfig, "nil")
	}
}

func TestLoginAndTLS(t *testing.T) {
	t.Parallel()
	certs, err := testserver.WriteCerts(t.TempDir())
	testserver.Must(t, err)
	server := rt.Keep(testserver.StartRedisTLS(certs, rt.Password))(t)
	file := filepath.Join(t.TempDir(), "password")
	testserver.Must(t, os.WriteFile(file, []byte(rt.Password+"\n"), 0o600))
	login := ":" + rt.Password + "@"

	for _, url := range []string{
		"redis://" + login + server.Addr + "/3?restart_wait=0s",
		server.URL() + "&password_file=" + file,
		"rediss://" + login + server.TLSAddr + "?restart_wait=0s&" + certs.Params(),
	} {
		a, b := rt.Open(t, url), rt.Open(t, url)
		held := rt.Lock(t, a, "k")
		granted := rt.Queue(t, b, "k")
		rt.Unlock(t, held)
		rt.Unlock(t, granted())
	}
	if keyspace := rt.Do(t, server, "INFO", "keyspace"); !strings.Contains(keyspace, "db3:keys=1,") {
		t.Errorf("database 3 should have just its floor: %s", keyspace)
	}
	wantRefused(t, "redis://"+server.Addr, interlock.ErrDenied, "NOAUTH")
	wantRefused(t, "redis://:"+rt.Password+"x@"+server.Addr, interlock.ErrDenied, "WRONGPASS")
	stranger, err := testserver.WriteCerts(t.TempDir())
	testserver.Must(t, err)
	wantRefused(t, "rediss://"+login+server.TLSAddr+"?tls_ca="+stranger.CA, interlock.ErrDenied, "tls_ca")
	// The server may reset the connection before its reason has been read.
	rt.Eventually(t, "a client with no certificate is denied", func() bool {
		_, err := interlock.Open(t.Context(), "rediss://"+login+server.TLSAddr+"?tls_ca="+certs.CA)
		return errors.Is(err, interlock.ErrDenied)
	})

	old := rt.Start(t, "--rename-command", "HELLO", "", "--rename-command", "AUTH", "")
	wantRefused(t, "redis://"+login+old.Addr, interlock.ErrUnsupported, "auth")
}

// asUser makes a user with the rights that the manual lists, and then changes.
func asUser(t *testing.T, server *testserver.Redis, changes ...string) (url string) {
	t.Helper()
	manual, err := os.ReadFile("../docs/backends/redis.md")
	testserver.Must(t, err)
	_, rule, _ := strings.Cut(string(manual), "ACL SETUSER locker on >PASSWORD")
	rule, _, _ = strings.Cut(rule, "```")
	user := driver.NewID()
	rt.Do(t, server, append(append([]string{"ACL", "SETUSER", user, "on", ">" + rt.Password}, strings.Fields(rule)...), changes...)...)
	return strings.Replace(server.URL(), "://", "://"+user+":"+rt.Password+"@", 1)
}

func TestRights(t *testing.T) {
	t.Parallel()
	server := rt.Start(t)
	for _, lacking := range [][]string{nil, {"resetchannels"}} {
		url := asUser(t, server, lacking...) + "&ttl=2s"
		a, b := rt.Open(t, url), rt.Open(t, url)
		held := rt.Lock(t, a, "k")
		granted := rt.Queue(t, b, "k")
		if entries, err := a.List(t.Context(), ""); err != nil || len(entries) != 2 {
			t.Errorf("List = %v, %v; want a holder and a waiter", entries, err)
		}
		rt.Unlock(t, held)
		rt.Unlock(t, granted())
		if log := rt.Do(t, server, "ACL", "LOG"); lacking == nil && log != "" {
			t.Errorf("the rights in the manual are not enough:\n%s", log)
		}
	}
	for _, lacking := range []string{"-evalsha", "-time", "resetkeys"} {
		_, err := rt.Open(t, asUser(t, server, lacking)).Lock(rt.Patient(t), "k")
		rt.WantError(t, err, interlock.ErrDenied, "")
	}
}

func TestReview(t *testing.T) {
	t.Parallel()
	server := rt.Start(t)
	want := map[string]driver.Verdict{
		"redis_version": driver.Fine, "redis_mode": driver.Fine, "role": driver.Fine, "maxmemory-policy": driver.Fine,
		"restart_wait": driver.Fine, "channels": driver.Fine, "connected replicas": driver.Fine,
	}
	check := func(url string) {
		t.Helper()
		if got := rt.Review(t, url); !maps.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	check("redis://" + server.Addr)
	check(rt.Start(t, testserver.RedisSynced...).URL())
	rt.Do(t, server, "CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
	want["maxmemory-policy"], want["restart_wait"], want["channels"] = driver.Risky, driver.Unsafe, driver.Risky
	check(asUser(t, server, "resetchannels"))
	rt.Do(t, server, "CONFIG", "SET", "maxmemory", "100mb")
	want["maxmemory-policy"], want["connected replicas"], want["channels"] = driver.Unsafe, driver.Risky, driver.Fine
	want["restart_wait"] = driver.Fine
	check("redis://" + server.Addr + "?replicas=1")
}

func TestPurgeSparesOtherNamespaces(t *testing.T) {
	t.Parallel()
	server := rt.Start(t)
	for _, namespace := range []string{"a", "a/b", "ab"} {
		l := rt.Open(t, server.URL()+"&namespace="+namespace)
		rt.Unlock(t, rt.Lock(t, l, "k"))
		_, err := l.Raise(t.Context(), "mark", 1)
		testserver.Must(t, err)
	}
	purge := func(namespace string) error {
		return rt.Driver(t, server.URL()+"&namespace="+namespace).(driver.Purger).Purge(t.Context())
	}
	testserver.Must(t, purge("a"))
	rt.WantError(t, purge(""), driver.ErrPurgeAll, "")
	if keys := rt.Do(t, server, "KEYS", "*"); len(strings.Fields(keys)) != 4 || strings.Contains(keys, "a:") {
		t.Errorf("after the purge the server has %q", keys)
	}
}

// childURLs makes TestPrintsNothing, in a process of its own, try some backends.
const childURLs = "INTERLOCK_TEST_REDIS_URLS"

func TestPrintsNothing(t *testing.T) {
	if urls := os.Getenv(childURLs); urls != "" {
		for url := range strings.FieldsSeq(urls) {
			if l, err := interlock.Open(t.Context(), url); !errors.Is(err, interlock.ErrUnavailable) {
				rt.Unlock(t, rt.Lock(t, rt.Keep(l, err)(t), "k"))
			}
		}
		return
	}
	t.Parallel()
	down, err := testserver.FreeAddr()
	testserver.Must(t, err)
	wantSilence(t, rt.Start(t).URL(), "redis://"+down, "redis+cluster://"+down, "redis+sentinel://"+down+"/name")
}

func wantSilence(t *testing.T, urls ...string) {
	t.Helper()
	child := exec.Command(os.Args[0], "-test.run=^TestPrintsNothing$")
	child.Env = append(os.Environ(), childURLs+"="+strings.Join(urls, " "))
	var stderr strings.Builder
	child.Stderr = &stderr
	if stdout, err := child.Output(); err != nil || stderr.Len() > 0 {
		t.Errorf("the child ended with %v, and printed:\n%s%s", err, stdout, &stderr)
	}
}
