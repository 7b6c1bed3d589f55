package zookeeper

import (
	"strings"
	"testing"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/testserver"
)

// The cases share one ensemble, and all but the last leave it whole.
func TestEnsemble(t *testing.T) {
	t.Parallel()
	// A follower that has lost its leader goes on answering reads for syncLimit.
	ensemble, err := testserver.StartZooKeeperEnsemble(testserver.ZooKeeperOptions{Config: []string{"syncLimit=600"}})
	testserver.Must(t, err)
	t.Cleanup(func() { ensemble.Close() })
	run := func(name string, test func(t *testing.T, leader *testserver.ZooKeeper, followers []*testserver.ZooKeeper)) {
		t.Run(name, func(t *testing.T) {
			leader, err := ensemble.Leader(t.Context())
			check(t, err)
			test(t, leader, filter(ensemble.Members, func(z *testserver.ZooKeeper) bool { return z != leader }))
		})
	}
	run("the user's client is proven before its first lease", testBorrowedOnAFollower)
	run("a follower's answers alone keep no lease", testLeaderSilent)
	run("a lease outlives its follower's silence", testFollowerSilent)
	run("a lease and its queue outlive an election", testElection)
}

func siteOn(t *testing.T, members ...*testserver.ZooKeeper) site {
	var addrs []string
	for _, z := range members {
		addrs = append(addrs, z.Addr)
	}
	return site{t, strings.Join(addrs, ","), driver.NewID()}
}

// wantRenewed waits until the lease rests on a heartbeat that is yet to be sent.
func wantRenewed(t *testing.T, lease interlock.Lease) {
	t.Helper()
	unrenewed := time.Now().Add(lease.Guarantees().TTL * 3 / 4)
	for !lease.(interface{ Deadline() time.Time }).Deadline().After(unrenewed) {
		check(t, lease.Err())
		time.Sleep(10 * time.Millisecond)
	}
	check(t, lease.Err())
}

func testBorrowedOnAFollower(t *testing.T, _ *testserver.ZooKeeper, followers []*testserver.ZooKeeper) {
	s, began := siteOn(t, followers[0]), time.Now()
	l := s.borrow(s.dial(4 * ttl))
	if took := time.Since(began); took < reportLag(l.Guarantees().TTL) {
		t.Errorf("New took only %v", took)
	}
	wantRenewed(t, lock(t, l, "k"))
}

func testLeaderSilent(t *testing.T, leader *testserver.ZooKeeper, followers []*testserver.ZooKeeper) {
	l := siteOn(t, followers[0]).open(ttl)
	lease := lock(t, l, "k")
	_, err := l.(interlock.Extended).List(t.Context(), "k") // waits out the label's write, which would hold up reads
	check(t, err)

	check(t, leader.Pause())
	defer func() { check(t, leader.Resume()) }()
	time.Sleep(ttl - ttl/5)
	wantErr(t, lease.Err(), interlock.ErrLost)
}

// roomyTTL has a quarter that is longer than an election, even on a busy machine.
const roomyTTL = 24 * time.Second

func testFollowerSilent(t *testing.T, _ *testserver.ZooKeeper, followers []*testserver.ZooKeeper) {
	l := siteOn(t, followers...).open(roomyTTL)
	lease := lock(t, l, "k")
	conn := l.(interface{ Driver() driver.Driver }).Driver().(*store).conn
	serving := filter(followers, func(z *testserver.ZooKeeper) bool { return z.Addr == conn.Server() })[0]

	check(t, serving.Pause())
	defer func() { check(t, serving.Resume()) }()
	wantRenewed(t, lease)
	check(t, lease.Unlock(t.Context()))
}

func testElection(t *testing.T, leader *testserver.ZooKeeper, followers []*testserver.ZooKeeper) {
	s := siteOn(t, append(followers, leader)...)
	holder, waiter := s.open(roomyTTL), siteOn(t, followers[0])
	waiter.namespace = s.namespace
	lease, rival, req := lock(t, holder, "k"), waiter.driver(), request("k")
	acquire(t, rival, req, driver.Queued)

	leader.Kill()
	wantRenewed(t, lease)
	eventually(t, "the waiter is back, and still queued", func() bool {
		results, err := rival.Renew(t.Context(), []driver.Ref{req.Ref})
		return err == nil && results[0].Status == driver.Queued
	})
	check(t, lease.Unlock(t.Context()))
	if next := rival.Wait(t.Context(), req.Ref); next.Status != driver.Granted || next.Token <= lease.Token() {
		t.Errorf("after token %d came %+v", lease.Token(), next)
	}
}
