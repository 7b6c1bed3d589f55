package zookeeper

import (
	"context"
	"errors"
	"flag"
	"io"
	"log"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"go.uber.org/goleak"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/faultproxy"
	"github.com/interlock-go/interlock/internal/testserver"
)

const (
	ttl     = 2 * time.Second
	longTTL = time.Minute // so that expiry cannot be what passes a test
	slack   = 10 * time.Second
)

var (
	shared      *testserver.ZooKeeper
	startShared = sync.OnceValue(func() (err error) {
		shared, err = testserver.StartZooKeeper(testserver.ZooKeeperOptions{})
		return err
	})
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more can run at once than there are processors.
	_ = flag.Set("test.parallel", "6") // the command line overrides it
	goleak.VerifyTestMain(runner{m})
}

type runner struct{ *testing.M }

func (r runner) Run() int {
	code := r.M.Run()
	if shared != nil {
		shared.Close()
	}
	return code
}

// A site is a namespace of one test's own.
type site struct {
	t         *testing.T
	addr      string
	namespace string
}

// newSite makes t parallel, and puts it on the shared server.
func newSite(t *testing.T) site {
	t.Parallel()
	testserver.Must(t, startShared())
	return site{t, shared.Addr, driver.NewID()}
}

// ownSite makes t parallel, and starts a server for it.
func ownSite(t *testing.T, opts testserver.ZooKeeperOptions) (site, *testserver.ZooKeeper) {
	t.Parallel()
	server, err := testserver.StartZooKeeper(opts)
	testserver.Must(t, err)
	t.Cleanup(func() { server.Close() })
	return site{t, server.Addr, driver.NewID()}, server
}

func (s site) url(params ...string) string {
	return "zookeeper://" + s.addr + "?" + strings.Join(append(params, "namespace="+s.namespace), "&")
}

func (s site) path(name string) string { return "/" + s.namespace + "/" + name }

func (s site) open(ttl time.Duration, params ...string) interlock.Locker {
	s.t.Helper()
	l, err := interlock.Open(s.t.Context(), s.url(params...), interlock.WithTTL(ttl))
	check(s.t, err)
	s.t.Cleanup(func() { l.Close() })
	return l
}

// proxied returns the same site as seen through a faulty network.
func (s site) proxied() (site, *faultproxy.Proxy) {
	proxy, err := faultproxy.New(s.addr)
	check(s.t, err)
	s.t.Cleanup(proxy.Close)
	s.addr = proxy.Addr()
	return s, proxy
}

func (s site) dial(timeout time.Duration) *zk.Conn {
	conn, _, err := zk.Connect([]string{s.addr}, timeout, zk.WithLogger(log.New(io.Discard, "", 0)))
	check(s.t, err)
	s.t.Cleanup(conn.Close)
	return conn
}

// driver returns a store with no engine, and so no heartbeat.
func (s site) driver() *store {
	s.t.Helper()
	session, err := openSession(driver.Network{Addrs: []string{s.addr}}, longTTL)
	check(s.t, err)
	d := newStore(session, s.namespace)
	s.t.Cleanup(func() { d.Close(context.Background()) })
	check(s.t, d.Ping(s.t.Context()))
	return d
}

func children(t *testing.T, conn *zk.Conn, path string) []string {
	t.Helper()
	names, _, err := conn.Children(path)
	check(t, ignore(zk.ErrNoNode, err))
	return names
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantErr(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func lock(t *testing.T, l interlock.Locker, key string, opts ...interlock.LockOption) interlock.Lease {
	t.Helper()
	lease, err := l.Lock(t.Context(), key, append(opts, interlock.Wait(slack))...)
	check(t, err)
	return lease
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(slack); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never saw that %s", what)
		}
	}
}

func request(key string) driver.Request {
	return driver.Request{Ref: driver.Ref{Key: key, ID: driver.NewID()}, Queue: true, Tokens: 1}
}

func acquire(t *testing.T, d *store, req driver.Request, want driver.Status) driver.Result {
	t.Helper()
	results, err := d.Acquire(t.Context(), []driver.Request{req})
	check(t, err)
	if results[0].Status != want {
		t.Fatalf("Acquire gave %+v, want status %d", results[0], want)
	}
	return results[0]
}

func release(t *testing.T, d *store, req driver.Request) {
	t.Helper()
	results, err := d.Release(t.Context(), []driver.Ref{req.Ref})
	check(t, err)
	if results[0].Status != driver.Released {
		t.Fatalf("Release gave %+v", results[0])
	}
}
