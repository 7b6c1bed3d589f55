package zookeeper

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/testserver"
)

func requests(n int, prefix string) []driver.Request {
	reqs := make([]driver.Request, n)
	for i := range reqs {
		reqs[i] = request(fmt.Sprint(prefix, i))
	}
	return reqs
}

func refsOf(reqs []driver.Request) (refs []driver.Ref) {
	for _, req := range reqs {
		refs = append(refs, req.Ref)
	}
	return refs
}

func wantAll(t *testing.T, want driver.Status) func([]driver.Result, error) {
	return func(results []driver.Result, err error) {
		t.Helper()
		check(t, err)
		if i := slices.IndexFunc(results, func(r driver.Result) bool { return r.Status != want }); i >= 0 {
			t.Fatalf("item %d gave %+v, want status %d", i, results[i], want)
		}
	}
}

// quiet stops the writes that a store makes by itself.
func quiet(d *store) *store {
	d.stopChores()
	return d
}

func TestABatchIsOneRoundTripEachWay(t *testing.T) {
	s, proxy := newSite(t).proxied()
	d := quiet(s.driver())
	check(t, d.barrier())
	_, err := d.readCounter()
	check(t, err)
	for _, keys := range []string{"new", "known"} {
		reqs, before := requests(64, "k"), proxy.Stats().RoundTrips
		wantAll(t, driver.Granted)(d.Acquire(t.Context(), reqs))
		wantAll(t, driver.Released)(d.Release(t.Context(), refsOf(reqs)))
		if trips := proxy.Stats().RoundTrips - before; trips != 2 {
			t.Errorf("%s keys took %d round trips", keys, trips)
		}
	}
}

func TestTheLargestBatchFits(t *testing.T) {
	s := newSite(t)
	s.namespace += strings.Repeat("n", driver.MaxNamespace-len(s.namespace))
	reqs := requests(maxBatch, strings.Repeat("\xff", driver.MaxKey-3))
	for i := range reqs {
		reqs[i].Owner, reqs[i].Note = strings.Repeat("\xff", driver.MaxOwner), strings.Repeat("\xff", driver.MaxNote)
	}
	wantAll(t, driver.Granted)(s.driver().Acquire(t.Context(), reqs))
}

func TestASessionIsKeptSmallEnoughToEnd(t *testing.T) {
	d := newSite(t).driver()
	for batch := range 20 {
		results, err := d.Acquire(t.Context(), requests(maxBatch, fmt.Sprint(strings.Repeat("\xff", 500), batch, "-")))
		check(t, err)
		if r := results[0]; r.Status != driver.Granted {
			if batch < 9 || r.Status != driver.Refused || !driver.IsPermanent(r.Err) {
				t.Errorf("batch %d gave %+v", batch, r)
			}
			return
		}
	}
	t.Error("4 MB of paths were accepted")
}

func TestOneBadKeyFailsAlone(t *testing.T) {
	s := newSite(t)
	d, other, conn := s.driver(), s.driver(), s.dial(longTTL)
	_, err := conn.Create(s.path("k3"), nil, zk.FlagPersistent, zk.WorldACL(zk.PermRead))
	check(t, err)
	acquire(t, other, request("k5"), driver.Granted)
	acquire(t, other, request("k6"), driver.Granted)
	reqs := requests(20, "k")
	reqs[6].Queue = false

	results, err := d.Acquire(t.Context(), reqs)
	check(t, err)
	wantErr(t, results[3].Err, driver.ErrDenied)
	want := slices.Repeat([]driver.Status{driver.Granted}, len(reqs))
	want[3], want[5], want[6] = driver.Refused, driver.Queued, driver.Busy
	for i, r := range results {
		if r.Status != want[i] {
			t.Errorf("k%d gave %+v, want status %d", i, r, want[i])
		}
	}

	release(t, other, reqs[9])
	results, err = d.Release(t.Context(), refsOf(reqs[7:]))
	check(t, err)
	wantAll(t, driver.Gone)(results[2:3], nil)
	wantAll(t, driver.Released)(slices.Delete(results, 2, 3), nil)
}

func TestAQueuedEntryIsGrantedAboveTheFloorAndItsPredecessor(t *testing.T) {
	s := newSite(t)
	reqs := []driver.Request{request("k"), request("k"), request("k"), request("k"), request("k")}
	clients := []*store{s.driver(), s.driver()}
	reqs[2].Tokens = driver.MaxTurn
	held := acquire(t, clients[0], reqs[0], driver.Granted)
	for i := 1; i < len(reqs); i++ {
		acquire(t, clients[i%2], reqs[i], driver.Queued)
	}
	for i := 1; i < len(reqs); i++ {
		floor := held.Token + int64(held.Tokens) - 1
		if i%2 == 0 {
			floor += 1e9
			_, err := clients[1].Raise(t.Context(), driver.Floor, floor)
			check(t, err)
		}
		release(t, clients[(i-1)%2], reqs[i-1])
		ctx, cancel := context.WithTimeout(t.Context(), slack)
		held = clients[i%2].Wait(ctx, reqs[i].Ref)
		cancel()
		if held.Status != driver.Granted || held.Token <= floor || held.Tokens != reqs[i].Tokens {
			t.Fatalf("waiter %d got %+v, want %d tokens above %d", i, held, reqs[i].Tokens, floor)
		}
		if top, err := clients[0].Raise(t.Context(), driver.Floor, 0); err != nil || top < held.Token+int64(held.Tokens)-1 {
			t.Fatalf("the floor is %d, %v after %+v", top, err, held)
		}
	}
}

func TestTokensFollowTheClock(t *testing.T) {
	s := newSite(t)
	opened := time.Now().UnixMicro()
	l := s.open(longTTL)
	for range 100 {
		lease := lock(t, l, "k")
		if now := time.Now().UnixMicro(); lease.Token() < opened || lease.Token() > now {
			t.Fatalf("token %d is not between %d and %d", lease.Token(), opened, now)
		}
		check(t, lease.Unlock(t.Context()))
	}
}

func TestAKeyWhoseSequenceRunsOutDrainsAndRestarts(t *testing.T) {
	s := newSite(t)
	d := quiet(s.driver())
	d.sequenceLimit = 1
	first, second := request("k"), request("k")
	acquire(t, d, first, driver.Granted)
	acquire(t, d, second, driver.Queued)
	wantErr(t, acquire(t, d, request("k"), driver.Refused).Err, errOverflow)
	release(t, d, first)
	before := acquire(t, d, second, driver.Granted)
	release(t, d, second)
	wantErr(t, acquire(t, d, request("k"), driver.Refused).Err, errOverflow)
	if after := acquire(t, d, request("k"), driver.Granted); after.Token <= before.Token {
		t.Errorf("token %d came after %d", after.Token, before.Token)
	}
}

func TestIdleKeysLeaveNothing(t *testing.T) {
	s := newSite(t)
	d, conn := s.driver(), s.dial(longTTL)
	for batch := range 8 {
		reqs := requests(maxBatch, fmt.Sprint(batch, "-"))
		wantAll(t, driver.Granted)(d.Acquire(t.Context(), reqs))
		wantAll(t, driver.Released)(d.Release(t.Context(), refsOf(reqs)))
	}
	eventually(t, "only the counter is left", func() bool {
		return slices.Equal(children(t, conn, "/"+s.namespace), []string{"@tokens"})
	})
	d.mu.Lock()
	defer d.mu.Unlock()
	if n := len(d.entries) + len(d.parents.used) + len(d.parents.idle) + d.pathBytes; n != 0 {
		t.Errorf("%d things are still in memory", n)
	}
}

func TestTheServerReapsTheKeysOfADeadClient(t *testing.T) {
	s, _ := ownSite(t, testserver.ZooKeeperOptions{JVM: []string{"-Dznode.container.checkIntervalMs=100"}})
	d, conn := quiet(s.driver()), s.dial(longTTL)
	wantAll(t, driver.Granted)(d.Acquire(t.Context(), requests(3, "k")))
	d.conn.Close()
	eventually(t, "only the counter is left", func() bool { return len(children(t, conn, "/"+s.namespace)) == 1 })
}

func TestEachWaiterWatchesOnePredecessorAndAbandonedWaitsShareAWatch(t *testing.T) {
	s, server := ownSite(t, testserver.ZooKeeperOptions{})
	holder, d := s.driver(), s.driver()
	held := request("k")
	acquire(t, holder, held, driver.Granted)
	watches := map[watch]bool{}
	for range 200 {
		req := request("k")
		acquire(t, d, req, driver.Queued)
		watches[d.entries[req.ID].ahead] = true
		release(t, d, req)
	}
	if len(watches) != 1 {
		t.Errorf("abandoned waits left %d watches in the client", len(watches))
	}

	waiters := []driver.Request{request("k"), request("k"), request("k")}
	for _, req := range waiters {
		acquire(t, d, req, driver.Queued)
	}
	if stats, err := server.Ask(t.Context(), "mntr"); !strings.Contains(stats, "zk_watch_count\t3\n") {
		t.Errorf("want 3 watches in the server; it says %v\n%s", err, stats)
	}
	release(t, holder, held)
	check(t, d.barrier())
	for i, req := range waiters {
		if woken := d.entries[req.ID].ahead.fired(); woken != (i == 0) {
			t.Errorf("waiter %d woken: %t", i, woken)
		}
	}
}

func TestRenewingManyIsOneRoundTripAndNoticesARemoval(t *testing.T) {
	direct := newSite(t)
	s, proxy := direct.proxied()
	d, conn := quiet(s.driver()), direct.dial(longTTL)
	reqs := requests(maxBatch, "k")
	wantAll(t, driver.Granted)(d.Acquire(t.Context(), reqs))
	wantAll(t, driver.Granted)(d.Renew(t.Context(), refsOf(reqs)))
	before := proxy.Stats().Requests
	wantAll(t, driver.Granted)(d.Renew(t.Context(), refsOf(reqs)))
	if n := proxy.Stats().Requests - before; n > 1 {
		t.Errorf("renewal took %d requests", n)
	}

	check(t, conn.Delete(s.path("k0/"+children(t, conn, s.path("k0"))[0]), anyVersion))
	check(t, d.barrier())
	results, err := d.Renew(t.Context(), refsOf(reqs))
	wantAll(t, driver.Gone)(results[:1], err)
	wantAll(t, driver.Granted)(results[1:], err)
}

func TestListShowsEveryLibrarysEntries(t *testing.T) {
	s := newSite(t)
	d, conn := s.driver(), s.dial(longTTL)
	lease := lock(t, s.open(longTTL, "owner=me"), "a", interlock.Note("why"))
	check(t, zk.NewLock(conn, s.path("b"), zk.WorldACL(zk.PermAll)).LockWithData([]byte("10.0.0.1")))
	waiter := request("b")
	acquire(t, d, waiter, driver.Queued)

	entries, err := d.List(t.Context(), "")
	check(t, err)
	var got []string
	for _, e := range entries {
		got = append(got, fmt.Sprintf("%s %t %d %s %s", e.Key, e.Held, e.Token, e.Owner, e.Note))
	}
	if want := []string{fmt.Sprintf("a true %d me why", lease.Token()), "b true 0 10.0.0.1 ", "b false 0  "}; !slices.Equal(got, want) {
		t.Fatalf("listed %q, want %q", got, want)
	}
	release(t, d, driver.Request{Ref: entries[1].Ref})
	acquire(t, d, waiter, driver.Granted)
}

func TestConcurrentRaisesHaveOneWinner(t *testing.T) {
	d := newSite(t).driver()
	olds := make([]int64, 8)
	check(t, pipelined(olds, func(i int, _ int64) (err error) {
		olds[i], err = d.Raise(t.Context(), "mark", 5)
		return err
	}))
	if slices.Sort(olds); olds[0] != 0 || olds[1] != 5 || olds[7] != 5 {
		t.Errorf("the old values were %d", olds)
	}
}

// An evicted holder draws nothing as it leaves, so the last draw is its own.
func TestTheSuccessorOfAnEvictedHolderGetsNewTokens(t *testing.T) {
	s := newSite(t)
	d, operator := s.driver(), s.driver()
	reqs := []driver.Request{request("k"), request("k"), request("k")}
	last := acquire(t, d, reqs[0], driver.Granted)
	acquire(t, d, reqs[1], driver.Queued)
	acquire(t, d, reqs[2], driver.Queued)
	for i, req := range reqs[1:] {
		release(t, operator, reqs[i])
		next := acquire(t, d, req, driver.Granted)
		if next.Token <= last.Token {
			t.Errorf("token %d came after %d", next.Token, last.Token)
		}
		last = next
	}
}
