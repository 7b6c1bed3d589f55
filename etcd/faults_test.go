package etcd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/connectivity"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/testserver"
)

// quickElections shortens a start or a failover.
var quickElections = []string{"--heartbeat-interval=50", "--election-timeout=500"}

func revoke(t *testing.T, client *clientv3.Client, lease int64) {
	t.Helper()
	_, err := client.Revoke(t.Context(), clientv3.LeaseID(lease))
	must(t, err)
}

func TestRevokedHolderIsToldAndCanLockAgain(t *testing.T) {
	t.Parallel()
	s := newSite(t).withTTL(10 * time.Second)
	l, client := s.locker(), s.client()
	first := lock(t, l, "k")
	revoke(t, client, s.stored(client, "k/")[0].Lease)
	select {
	case <-first.Context().Done():
	case <-time.After(s.ttl / 2): // before its own clock would end it
		t.Fatal("the holder was not told")
	}
	wantError(t, first.Unlock(t.Context()), interlock.ErrLost)
	if second := lock(t, l, "k"); second.Token() <= first.Token() {
		t.Errorf("token %d after %d", second.Token(), first.Token())
	}
	wantBusy(t, s.locker(), "k")
}

func TestWaiterWhoseEntryDiedQueuesAfresh(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"revoked", "deleted"} {
		s := newSite(t)
		a, b, c, client := s.store(), s.store(), s.store(), s.client()
		holder, dead, next := request("k"), request("k"), request("k")
		acquire(t, a, holder, driver.Granted)
		acquire(t, b, dead, driver.Queued)
		acquire(t, c, next, driver.Queued)
		if entry := s.stored(client, "k/")[1]; how == "revoked" {
			revoke(t, client, entry.Lease)
		} else {
			_, err := client.Delete(t.Context(), string(entry.Key))
			must(t, err)
		}
		release(t, a, holder.Ref, driver.Released)
		if r := b.Wait(within(t, time.Second), dead.Ref); r.Status == driver.Granted {
			t.Fatalf("a waiter that was %s was granted", how)
		}
		acquire(t, b, dead, driver.Queued)
		acquire(t, c, next, driver.Granted)
		release(t, c, next.Ref, driver.Released)
		acquire(t, b, dead, driver.Granted)
	}
}

// A delayer is a network that keeps one Txn back, and fails it at the client.
type delayer struct {
	armed atomic.Bool
	held  *pb.TxnRequest
}

func (d *delayer) intercept(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	if txn, ok := req.(*pb.TxnRequest); ok && d.armed.CompareAndSwap(true, false) {
		d.held = txn
		return os.ErrDeadlineExceeded
	}
	return invoke(ctx, method, req, reply, cc, opts...)
}

func (d *delayer) deliver(t *testing.T, client *clientv3.Client) {
	t.Helper()
	_, err := pb.NewKVClient(client.ActiveConnection()).Txn(t.Context(), d.held)
	must(t, err)
}

func delayed(t *testing.T) (site, *store, *delayer, *clientv3.Client) {
	s, network := newSite(t), &delayer{}
	client := s.client(grpc.WithChainUnaryInterceptor(network.intercept))
	d := s.borrowing(client)
	d.stop() // or a background label could be the Txn that is held
	return s, d, network, client
}

func TestPutThatArrivesAfterItsCleanUpDoesNothing(t *testing.T) {
	t.Parallel()
	s, d, network, client := delayed(t)
	req := request("k")
	network.armed.Store(true)
	acquire(t, d, req, driver.Failed)
	release(t, d, req.Ref, driver.Released)
	network.deliver(t, client)
	if left := s.stored(client, "k/"); len(left) > 0 {
		t.Fatalf("the late put made %s, which lives as long as the Locker", left[0].Key)
	}
	acquire(t, d, request("k"), driver.Granted)
}

func TestLatePutOfABusyTryDoesNothing(t *testing.T) {
	t.Parallel()
	s, d, network, client := delayed(t)
	other, holder, try := s.store(), request("k"), request("k")
	try.Queue = false
	acquire(t, other, holder, driver.Granted)
	network.armed.Store(true)
	acquire(t, d, try, driver.Failed)
	acquire(t, d, try, driver.Busy)
	release(t, other, holder.Ref, driver.Released)
	network.deliver(t, client)
	if left := s.stored(client, "k/"); len(left) > 0 {
		t.Fatalf("the late put made %s", left[0].Key)
	}
}

func TestLateDeleteSparesThePathsNextEntry(t *testing.T) {
	t.Parallel()
	s, d, network, client := delayed(t)
	first := request("k")
	acquire(t, d, first, driver.Granted)
	network.armed.Store(true)
	release(t, d, first.Ref, driver.Failed)
	release(t, d, first.Ref, driver.Released)
	acquire(t, d, request("k"), driver.Granted)
	network.deliver(t, client)
	wantBusy(t, s.locker(), "k")
}

func TestLateRequestsDoNotUndoALabel(t *testing.T) {
	t.Parallel()
	_, d, network, client := delayed(t)
	req := request("k")
	labelThenDeliver := func(token int64) {
		t.Helper()
		must(t, d.Label(t.Context(), []driver.Label{{Ref: req.Ref, Token: token}}))
		network.deliver(t, client)
		if entries, err := d.List(t.Context(), "k"); err != nil || entries[0].Token != token {
			t.Fatalf("got %+v, %v; want token %d", entries, err, token)
		}
	}
	network.armed.Store(true)
	acquire(t, d, req, driver.Failed)
	labelThenDeliver(acquire(t, d, req, driver.Granted).Token)

	req = request("k")
	_, d, network, client = delayed(t)
	token := acquire(t, d, req, driver.Granted).Token
	network.armed.Store(true)
	wantError(t, d.Label(t.Context(), []driver.Label{{Ref: req.Ref, Token: token + 1}}), os.ErrDeadlineExceeded)
	labelThenDeliver(token + 2)
}

// A termShifter makes keep-alives look as if a replaced leader had confirmed them.
type termShifter struct{ grpc.ClientStream }

func (s termShifter) RecvMsg(m any) error {
	err := s.ClientStream.RecvMsg(m)
	if kept, ok := m.(*pb.LeaseKeepAliveResponse); ok && err == nil {
		kept.Header.RaftTerm--
	}
	return err
}

func TestKeepAliveFromAnOldTermExtendsNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	d := s.borrowing(s.client(grpc.WithChainStreamInterceptor(
		func(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, open grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
			stream, err := open(ctx, desc, cc, method, opts...)
			return termShifter{stream}, err
		})))
	req := request("k")
	before := acquire(t, d, req, driver.Granted).Expires
	if err := d.Ping(within(t, 200*time.Millisecond)); err == nil {
		t.Error("the keep-alive counted")
	}
	if after := acquire(t, d, req, driver.Granted).Expires; after.After(before) {
		t.Errorf("the lease was extended by %v", after.Sub(before))
	}
}

func TestBorrowedClientReconnectsInTime(t *testing.T) {
	t.Parallel()
	s, proxy := newSite(t).withTTL(4 * time.Second).proxied()
	client := s.client(grpc.WithConnectParams(grpc.ConnectParams{
		Backoff: backoff.Config{BaseDelay: time.Hour, Multiplier: 1, MaxDelay: time.Hour}, MinConnectTimeout: promptly,
	}))
	l, err := New(t.Context(), client, interlock.WithNamespace(s.namespace), interlock.WithTTL(s.ttl))
	must(t, err)
	defer l.Close()
	held := lock(t, l, "k")
	proxy.Refuse()
	eventually(t, "the client to back off", func() bool {
		client.ActiveConnection().Connect()
		return client.ActiveConnection().GetState() == connectivity.TransientFailure
	})
	proxy.Heal()
	time.Sleep(s.ttl)
	must(t, held.Unlock(t.Context()))
}

func TestWaiterOutlivesCompactionAndAReset(t *testing.T) {
	t.Parallel()
	s := siteAt(t, ownServer(t, testserver.EtcdOptions{Flags: quickElections}).Addr)
	cutOff, proxy := s.proxied()
	client, held := s.client(), lock(t, s.locker(), "k")
	next := lockLater(t, cutOff.locker(), "k")
	s.awaitEntries(client, "k", 2)
	wantVerdict(t, s, "auto-compaction-retention", driver.Risky)

	// The release, which the waiter misses, is compacted away before it returns.
	proxy.Refuse()
	must(t, held.Unlock(t.Context()))
	put, err := client.Put(t.Context(), "elsewhere", "")
	must(t, err)
	_, err = client.Compact(t.Context(), put.Header.Revision, clientv3.WithCompactPhysical())
	must(t, err)
	proxy.Heal()
	got := <-next
	must(t, got.err)
	if got.Token() <= held.Token() {
		t.Errorf("token %d after %d", got.Token(), held.Token())
	}
	wantVerdict(t, s, "auto-compaction-retention", driver.Fine)
	wantVerdict(t, s, "voting members", driver.Risky)
}

func wantVerdict(t *testing.T, s site, setting string, want driver.Verdict) {
	t.Helper()
	findings, err := openDriver(t, s.url()).Review(within(t, promptly))
	must(t, err)
	if !slices.ContainsFunc(findings, func(f driver.Finding) bool { return f.Setting == setting && f.Verdict == want }) {
		t.Errorf("%s is not %s in %+v", setting, want, findings)
	}
}

func TestFullStoreKeepsLeasesAndTakesReleases(t *testing.T) {
	t.Parallel()
	server := ownServer(t, testserver.EtcdOptions{Flags: append(quickElections, "--quota-backend-bytes=1000000")})
	s := siteAt(t, server.Addr).withTTL(4 * time.Second)
	l, client := s.locker(), s.client()
	held := lock(t, l, "held")
	eventually(t, "the quota to be reached", func() bool {
		_, err := client.Put(t.Context(), "ballast", strings.Repeat("x", 100_000))
		return errors.Is(err, rpctypes.ErrNoSpace)
	})
	_, err := l.TryLock(t.Context(), "new")
	if !errors.Is(err, interlock.ErrUnavailable) || !strings.Contains(err.Error(), "compact") {
		t.Errorf("got %v", err)
	}
	wantVerdict(t, s, "alarms", driver.Risky)
	wantVerdict(t, s, "quota-backend-bytes", driver.Risky)
	time.Sleep(s.ttl)
	must(t, held.Unlock(t.Context()))
	s.awaitEntries(client, "held", 0)

	// What the error advises.
	ctx := within(t, promptly)
	deleted, err := client.Delete(ctx, "ballast")
	must(t, err)
	_, err = client.Compact(ctx, deleted.Header.Revision, clientv3.WithCompactPhysical())
	must(t, err)
	_, err = client.Defragment(ctx, server.Addr)
	must(t, err)
	_, err = client.AlarmDisarm(ctx, &clientv3.AlarmMember{})
	must(t, err)
	lock(t, l, "new")
}

func TestTokensRiseThroughRestoreAndWipe(t *testing.T) {
	t.Parallel()
	server := ownServer(t, testserver.EtcdOptions{Flags: quickElections})
	l := siteAt(t, server.Addr).withTTL(4 * time.Second).locker()
	var last int64
	rises := func(after string) {
		t.Helper()
		for i := range 20 {
			lease := lock(t, l, fmt.Sprint(after, i))
			if lease.Token() <= last {
				t.Fatalf("after %s, token %d follows %d", after, lease.Token(), last)
			}
			last = lease.Token()
			must(t, lease.Unlock(t.Context()))
		}
	}
	rises("the start")
	backup := filepath.Join(t.TempDir(), "backup")
	server.Kill()
	must(t, os.CopyFS(backup, os.DirFS(server.DataDir())))
	must(t, server.Start())
	rises("a restart")

	server.Kill()
	must(t, os.RemoveAll(server.DataDir()))
	must(t, os.Rename(backup, server.DataDir()))
	must(t, server.Start())
	rises("a restore")

	server.Kill()
	must(t, os.RemoveAll(server.DataDir()))
	must(t, server.Start())
	rises("a wipe")
}
