package etcd

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/testserver"
)

func TestClientsTakeTurnsAndLeaveOnlyTheFloor(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	var (
		inside  atomic.Int32
		last    atomic.Int64
		workers sync.WaitGroup
		lockers = []interlock.Locker{s.locker(), s.locker(), s.locker()}
		ctx     = within(t, 2*promptly)
	)
	for i := range 12 {
		workers.Go(func() {
			for range 20 {
				err := interlock.Do(ctx, lockers[i%len(lockers)], "k", func(_ context.Context, lease interlock.Lease) error {
					defer inside.Add(-1)
					if n, before := inside.Add(1), last.Swap(lease.Token()); n != 1 || lease.Token() <= before {
						return fmt.Errorf("%d holders, token %d after %d", n, lease.Token(), before)
					}
					return nil
				})
				if err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	workers.Wait()
	for _, l := range lockers {
		must(t, l.Close())
	}
	if left := s.stored(s.client(), ""); len(left) != 1 || !strings.HasSuffix(string(left[0].Key), "/%floor") {
		t.Errorf("the store still holds %v", left)
	}
}

// countTxns returns a client option that counts Txn calls.
func countTxns(n *atomic.Int64) grpc.DialOption {
	return grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		if _, isTxn := req.(*pb.TxnRequest); isTxn {
			n.Add(1)
		}
		return invoke(ctx, method, req, reply, cc, opts...)
	})
}

// borrowing returns a driver over a client of the test's own.
func (s site) borrowing(client *clientv3.Client) *store {
	cfg := driver.NewConfig()
	cfg.Namespace, cfg.TTL = s.namespace, s.ttl
	d, err := newStore(cfg, &conn{Client: client, borrowed: true})
	must(s.t, err)
	s.t.Cleanup(func() { must(s.t, d.Close(context.Background())) })
	must(s.t, d.Ping(within(s.t, promptly)))
	return d.(*store)
}

func TestBatchIsOneTxnEachWay(t *testing.T) {
	t.Parallel()
	for _, size := range []int{1, itemsPerTxn} {
		s := newSite(t)
		var txns atomic.Int64
		d := s.borrowing(s.client(countTxns(&txns)))
		d.stop() // or a slow machine would add labels
		reqs, refs := make([]driver.Request, size), make([]driver.Ref, size)
		for i := range reqs {
			// The largest that an item can be, once escaped.
			reqs[i] = request(strings.Repeat("\xff", driver.MaxKey-1) + string(rune(i)))
			reqs[i].Owner, reqs[i].Note = strings.Repeat("\xff", driver.MaxOwner), strings.Repeat("\xff", driver.MaxNote)
			reqs[i].Queue, reqs[i].Tokens, refs[i] = i%2 == 0, 1+i, reqs[i].Ref
		}
		txns.Store(0)
		granted, err := d.Acquire(within(t, promptly), reqs)
		must(t, err)
		released, err := d.Release(within(t, promptly), refs)
		must(t, err)
		for i := range reqs {
			if granted[i].Status != driver.Granted || granted[i].Tokens != 1+i || released[i].Status != driver.Released {
				t.Fatalf("item %d: %+v, then %+v", i, granted[i], released[i])
			}
		}
		if n := txns.Load(); n != 2 {
			t.Errorf("%d items took %d Txns, want 2", size, n)
		}
	}
}

func TestRenewFindsTheOneMissingEntry(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	d, client := s.store(), s.client()
	reqs, refs := make([]driver.Request, 3*itemsPerTxn), make([]driver.Ref, 3*itemsPerTxn)
	for i := range reqs {
		reqs[i] = request(fmt.Sprint("k", i))
		refs[i] = reqs[i].Ref
	}
	_, err := d.Acquire(within(t, promptly), reqs)
	must(t, err)
	_, err = client.Delete(t.Context(), string(s.stored(client, "k77/")[0].Key))
	must(t, err)

	results, err := d.Renew(within(t, promptly), refs)
	must(t, err)
	for i, r := range results {
		if gone := r.Status == driver.Gone; gone != (i == 77) || !gone && r.Status != driver.Granted {
			t.Errorf("entry %d: %+v", i, r)
		}
	}
	release(t, d, refs[77], driver.Gone)
}

func TestReleaseIsPushedToTheNextWaiterAlone(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	var txns atomic.Int64
	a, b, c, last := s.store(), s.store(), s.store(), s.borrowing(s.client(countTxns(&txns)))
	holder, quitter, next, behind := request("k"), request("k"), request("k"), request("k")
	held := acquire(t, a, holder, driver.Granted)
	acquire(t, b, quitter, driver.Queued)
	acquire(t, c, next, driver.Queued)
	acquire(t, last, behind, driver.Queued)
	txns.Store(0)

	ctx := within(t, promptly)
	pushed, pushedLast := make(chan driver.Result, 1), make(chan driver.Result, 1)
	go func() { pushed <- c.Wait(ctx, next.Ref) }()
	go func() { pushedLast <- last.Wait(ctx, behind.Ref) }()
	release(t, b, quitter.Ref, driver.Released)
	select {
	case r := <-pushed:
		t.Fatalf("the wait ended with %+v while the key was held", r)
	case <-time.After(300 * time.Millisecond):
	}
	release(t, a, holder.Ref, driver.Released)
	if r := <-pushed; r.Status != driver.Granted || r.Token <= held.Token {
		t.Fatalf("got %+v after token %d", r, held.Token)
	}
	if n := txns.Load(); n > 1 { // one read may cover the start of its watch
		t.Errorf("a waiter further back made %d calls", n)
	}
	release(t, c, next.Ref, driver.Released)
	if r := <-pushedLast; r.Status != driver.Granted {
		t.Fatalf("got %+v", r)
	}
}

func TestReaderSeesWriterBehindManyReaders(t *testing.T) {
	t.Parallel()
	d := newSite(t).store()
	writer := request("k")
	acquire(t, d, writer, driver.Granted)
	var reader driver.Request
	for range 3 * glance {
		reader = request("k")
		reader.Shared = true
		acquire(t, d, reader, driver.Queued)
	}
	try := request("k")
	try.Shared, try.Queue = true, false
	acquire(t, d, try, driver.Busy)
	release(t, d, writer.Ref, driver.Released)
	acquire(t, d, reader, driver.Granted)
	acquire(t, d, try, driver.Granted)
}

func TestNestedNamespacesAreIndependent(t *testing.T) {
	t.Parallel()
	outer := newSite(t)
	inner := outer
	inner.namespace += "/locks"
	in, out := inner.store(), outer.store()
	_, err := in.Raise(t.Context(), "mark", 7)
	must(t, err)

	// The outer key's holder is followed by more than a glance of inner entries.
	holder, try := request("locks"), request("locks")
	try.Queue = false
	acquire(t, in, request("first"), driver.Granted)
	acquire(t, out, holder, driver.Granted)
	for i := range 2 * glance {
		acquire(t, in, request(fmt.Sprint(i)), driver.Granted)
	}
	acquire(t, out, try, driver.Busy)
	waiter := request("locks")
	acquire(t, out, waiter, driver.Queued)
	release(t, out, waiter.Ref, driver.Released)
	release(t, out, holder.Ref, driver.Released)
	acquire(t, out, try, driver.Granted)
	for _, key := range []string{"%floor", "%register", "%session", "locks/first"} {
		acquire(t, out, request(key), driver.Granted)
	}

	listed, err := out.List(t.Context(), "")
	must(t, err)
	if len(listed) != 5 {
		t.Errorf("the outer namespace lists %+v", listed)
	}
	before := len(inner.stored(inner.client(), ""))
	must(t, out.Purge(t.Context()))
	if left := outer.stored(outer.client(), ""); len(left) != before-1 { // less the outer "locks" entry
		t.Errorf("after Purge, %d paths are left of the inner namespace's %d", len(left), before-1)
	}
}

func TestAttemptsOfOneClientNeverShareAnEntry(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	d, client := s.store(), s.client()
	first := request("k")
	acquire(t, d, first, driver.Granted)
	for range 40 {
		acquire(t, d, request("k"), driver.Queued)
	}
	release(t, d, first.Ref, driver.Released)
	acquire(t, d, request("k"), driver.Queued)
	s.awaitEntries(client, "k", 41)
}

func TestBusyKeyKeepsUsingOnePath(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	d, client := s.store(), s.client()
	var paths []string
	for range 5 {
		req := request("k")
		acquire(t, d, req, driver.Granted)
		paths = append(paths, string(s.stored(client, "k/")[0].Key))
		release(t, d, req.Ref, driver.Released)
	}
	if len(slices.Compact(paths)) != 1 {
		t.Errorf("each attempt leaves another path in etcd's index: %q", paths)
	}
}

func TestListAndBreakOtherClientsEntries(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	a, operator, client := s.store(), s.store(), s.client()
	req := request("k")
	req.Owner, req.Note = "host&\x00", "why=\xff"
	granted := acquire(t, a, req, driver.Granted)
	_, err := client.Put(t.Context(), "/"+s.namespace+"/k/694d", "") // as concurrency.Mutex queues
	must(t, err)

	var entries []driver.Entry
	eventually(t, "the holder's token", func() bool {
		entries, err = operator.List(t.Context(), "k")
		return err == nil && entries[0].Token == granted.Token
	})
	if e := entries[0]; len(entries) != 2 || e.Ref != req.Ref || !e.Held || e.Owner != req.Owner || e.Note != req.Note || entries[1].Held {
		t.Fatalf("got %+v", entries)
	}
	for _, e := range entries {
		release(t, operator, e.Ref, driver.Released)
	}
	// The holder's next entry has the same path, and an old Ref does not reach it.
	release(t, a, req.Ref, driver.Gone)
	acquire(t, a, request("k"), driver.Granted)
	release(t, operator, req.Ref, driver.Gone)
	s.awaitEntries(client, "k", 1)
}

func TestEntryThatIsNotRenewedGoesThoughTheLeaseLives(t *testing.T) {
	t.Parallel()
	s := newSite(t).withTTL(3 * time.Second)
	d, client := s.store(), s.client()
	granted := acquire(t, d, request("k"), driver.Granted)
	eventually(t, "the entry to go", func() bool {
		_, err := d.Renew(within(t, promptly), nil)
		must(t, err)
		return len(s.stored(client, "k/")) == 0
	})
	if early := time.Until(granted.Expires); early > 0 {
		t.Errorf("it went %v early", early)
	}
}

func TestAbandonedWaitsLeaveNoWatches(t *testing.T) {
	t.Parallel()
	server := ownServer(t, testserver.EtcdOptions{Flags: quickElections})
	d, waiter := siteAt(t, server.Addr).store(), request("k")
	acquire(t, d, request("k"), driver.Granted)
	acquire(t, d, waiter, driver.Queued)
	for i := range 100 {
		d.Wait(within(t, time.Duration(i)*100*time.Microsecond), waiter.Ref)
	}
	eventually(t, "one stream with one watch", func() bool {
		metrics, err := server.Metrics(t.Context())
		return err == nil && strings.Contains(metrics, "mvcc_watch_stream_total 1\n") && strings.Contains(metrics, "mvcc_watcher_total 1\n")
	})
}
