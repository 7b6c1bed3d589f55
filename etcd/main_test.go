package etcd

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/faultproxy"
	"github.com/interlock-go/interlock/internal/testserver"
)

const (
	// longTTL is for tests in which expiry must play no part.
	longTTL = time.Minute
	// promptly is ample on a loaded machine, and far below longTTL.
	promptly = 15 * time.Second
)

var shared struct {
	once   sync.Once
	server *testserver.Etcd
	err    error
}

// suite stops the shared server before goleak looks.
type suite struct{ *testing.M }

func (s suite) Run() int {
	code := s.M.Run()
	if shared.server != nil && shared.server.Close() != nil {
		return 1
	}
	return code
}

func TestMain(m *testing.M) {
	// The tests mostly wait, so the default of one for each core is too few.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(suite{m})
}

// sharedServer is for tests that neither stop the server nor change its settings.
func sharedServer(tb testing.TB) *testserver.Etcd {
	tb.Helper()
	shared.once.Do(func() { shared.server, shared.err = testserver.StartEtcd(testserver.EtcdOptions{}) })
	testserver.Must(tb, shared.err)
	return shared.server
}

func ownServer(t *testing.T, opts testserver.EtcdOptions) *testserver.Etcd {
	t.Helper()
	server, err := testserver.StartEtcd(opts)
	testserver.Must(t, err)
	t.Cleanup(func() { must(t, server.Close()) })
	return server
}

// A site is one namespace of one store.
type site struct {
	t         *testing.T
	hosts     string
	namespace string
	ttl       time.Duration
}

func newSite(t *testing.T) site { return siteAt(t, sharedServer(t).Addr) }

func siteAt(t *testing.T, hosts string) site { return site{t, hosts, driver.NewID(), longTTL} }

func (s site) withTTL(ttl time.Duration) site { s.ttl = ttl; return s }

func (s site) url() string {
	return fmt.Sprintf("etcd://%s?namespace=%s&ttl=%v", s.hosts, s.namespace, s.ttl)
}

// proxied returns the site as seen through a faulty network.
func (s site) proxied() (site, *faultproxy.Proxy) {
	proxy, err := faultproxy.New(s.hosts)
	must(s.t, err)
	s.t.Cleanup(proxy.Close)
	s.hosts = proxy.Addr()
	return s, proxy
}

func (s site) locker() interlock.Locker {
	s.t.Helper()
	return open(s.t, s.url())
}

func open(t *testing.T, url string) interlock.Locker {
	t.Helper()
	l, err := interlock.Open(within(t, promptly), url)
	must(t, err)
	t.Cleanup(func() { _ = l.Close() }) // the test may have cut it off
	return l
}

// store returns a driver with no engine, and so no heartbeat.
func (s site) store() *store {
	s.t.Helper()
	d := openDriver(s.t, s.url())
	must(s.t, d.Ping(within(s.t, promptly)))
	return d
}

func openDriver(t *testing.T, url string) *store {
	t.Helper()
	u, err := driver.ParseURL(url)
	must(t, err)
	d, err := driver.Open(u, driver.NewConfig())
	must(t, err)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		must(t, d.Close(ctx))
	})
	return d.(*store)
}

func (s site) client(opts ...grpc.DialOption) *clientv3.Client {
	s.t.Helper()
	client, err := clientv3.New(clientv3.Config{Endpoints: strings.Split(s.hosts, ","), Logger: zap.NewNop(), DialOptions: opts})
	must(s.t, err)
	s.t.Cleanup(func() { _ = client.Close() }) // it reports its own cancellation
	return client
}

// stored returns what etcd holds under the namespace and prefix, oldest first.
func (s site) stored(client *clientv3.Client, prefix string) []*mvccpb.KeyValue {
	s.t.Helper()
	resp, err := client.Get(within(s.t, promptly), "/"+s.namespace+"/"+prefix, clientv3.WithPrefix(),
		clientv3.WithSort(clientv3.SortByCreateRevision, clientv3.SortAscend))
	must(s.t, err)
	return resp.Kvs
}

func (s site) awaitEntries(client *clientv3.Client, key string, n int) {
	s.t.Helper()
	eventually(s.t, fmt.Sprintf("%d entries of %s", n, key), func() bool { return len(s.stored(client, key+"/")) == n })
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(promptly); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func lock(t *testing.T, l interlock.Locker, key string) interlock.Lease {
	t.Helper()
	lease, err := l.Lock(within(t, promptly), key)
	must(t, err)
	return lease
}

// An outcome is what a Lock in the background returned.
type outcome struct {
	interlock.Lease
	err error
}

func lockLater(t *testing.T, l interlock.Locker, key string) <-chan outcome {
	ctx, done := within(t, 2*promptly), make(chan outcome, 1)
	go func() {
		lease, err := l.Lock(ctx, key)
		done <- outcome{lease, err}
	}()
	return done
}

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func wantBusy(t *testing.T, l interlock.Locker, key string) {
	t.Helper()
	_, err := l.TryLock(within(t, promptly), key)
	wantError(t, err, interlock.ErrBusy)
}

func request(key string) driver.Request {
	return driver.Request{Ref: driver.Ref{Key: key, ID: driver.NewID()}, Queue: true, Tokens: 1}
}

// acquire asks the driver once, and checks the status of its answer.
func acquire(t *testing.T, d *store, req driver.Request, want driver.Status) driver.Result {
	t.Helper()
	results, err := d.Acquire(within(t, promptly), []driver.Request{req})
	return wantStatus(t, results, err, want)
}

func release(t *testing.T, d *store, ref driver.Ref, want driver.Status) {
	t.Helper()
	results, err := d.Release(within(t, promptly), []driver.Ref{ref})
	wantStatus(t, results, err, want)
}

func wantStatus(t *testing.T, results []driver.Result, err error, want driver.Status) driver.Result {
	t.Helper()
	must(t, err)
	if results[0].Status != want {
		t.Fatalf("got %+v, want status %d", results[0], want)
	}
	return results[0]
}
