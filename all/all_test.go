package all_test

import (
	"context"
	"errors"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/testserver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A source waits for a store to start, and returns its URL.
type source func() (string, error)

type server interface {
	io.Closer
	URL() string
}

// launch starts a server in the background, for the length of the test.
func launch[S server](t *testing.T, start func() (S, error)) source {
	started := sync.OnceValues(start)
	go started() //nolint:errcheck // reported by the source
	t.Cleanup(func() {
		if s, err := started(); err == nil {
			s.Close()
		}
	})
	return func() (string, error) {
		s, err := started()
		if err != nil {
			return "", err
		}
		return s.URL(), nil
	}
}

// compose fills each {} in a pattern with the URL of a source.
func compose(pattern string, sources ...source) source {
	return func() (string, error) {
		text := pattern
		for _, next := range sources {
			url, err := next()
			if err != nil {
				return "", err
			}
			text = strings.Replace(text, "{}", url, 1)
		}
		return text, nil
	}
}

type tlsRedis struct {
	*testserver.Redis
	certs testserver.Certs
}

func (r tlsRedis) URL() string {
	return "rediss://:secret@" + r.TLSAddr + "?restart_wait=0s&" + r.certs.Params()
}

func everyBackend(t *testing.T) map[string]source {
	certs, err := testserver.WriteCerts(t.TempDir())
	testserver.Must(t, err)
	redis := launch(t, func() (*testserver.Redis, error) { return testserver.StartRedis() })
	etcd := launch(t, func() (*testserver.Etcd, error) { return testserver.StartEtcd(testserver.EtcdOptions{}) })
	mysql := launch(t, func() (*testserver.MySQL, error) { return testserver.StartMariaDB() })
	return map[string]source{
		"memory": compose("memory://every-backend"),
		"file":   compose("file:///" + strings.TrimPrefix(filepath.ToSlash(t.TempDir()), "/")),
		"redis":  redis,
		"rediss": launch(t, func() (tlsRedis, error) {
			server, err := testserver.StartRedisTLS(certs, "secret")
			return tlsRedis{server, certs}, err
		}),
		"redis+sentinel":   launch(t, func() (*testserver.RedisSentinel, error) { return testserver.StartRedisSentinel() }),
		"redis+cluster":    launch(t, func() (testserver.RedisCluster, error) { return testserver.StartRedisCluster(3) }),
		"redlock":          launch(t, func() (testserver.Redlock, error) { return testserver.StartRedlock(3) }),
		"zookeeper":        launch(t, func() (*testserver.ZooKeeper, error) { return testserver.StartZooKeeper(testserver.ZooKeeperOptions{}) }),
		"etcd":             etcd,
		"mysql":            mysql,
		"mysql for-update": compose("{}?strategy=for-update&namespace=gated", mysql),
		"postgres":         launch(t, func() (*testserver.Postgres, error) { return testserver.StartPostgres() }),
		"fallback":         compose("fallback:// {}&namespace=switched {}?namespace=switched", redis, etcd),
		"both":             compose("both:// {}&namespace=moved {}?namespace=moved", redis, etcd),
	}
}

// Going round twice also returns to each store after the others have issued tokens.
func TestOneProgramOnEveryBackend(t *testing.T) {
	backends := everyBackend(t)
	for _, scheme := range driver.Schemes() {
		if backends[scheme] == nil && scheme != "postgresql" { // another name for postgres
			t.Errorf("%s:// is not tested", scheme)
		}
	}
	var last int64
	for _, name := range slices.Repeat(slices.Sorted(maps.Keys(backends)), 2) {
		t.Run(name, func(t *testing.T) {
			url, err := backends[name]()
			testserver.Must(t, err)
			tokens, err := program(t.Context(), url)
			if err != nil {
				t.Fatal(err)
			}
			for _, token := range tokens {
				if token <= last {
					t.Fatalf("token %d follows %d", token, last)
				}
				last = token
			}
		})
	}
}

// program has two clients take turns on a key, and returns the tokens in the order of the turns.
func program(ctx context.Context, url string) (tokens []int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var lockers [2]interlock.Locker
	for i := range lockers {
		if lockers[i], err = interlock.Open(ctx, url); err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, lockers[i].Close()) }()
	}
	for turn := 0; turn < 6 && err == nil; turn++ {
		err = interlock.Do(ctx, lockers[turn%2], "orders", func(_ context.Context, lease interlock.Lease) error {
			tokens = append(tokens, lease.Token())
			if _, err := lockers[1-turn%2].TryLock(ctx, "orders"); !errors.Is(err, interlock.ErrBusy) {
				return errors.Join(errors.New("the other client did not find the key busy"), err)
			}
			return nil
		})
	}
	return tokens, err
}
