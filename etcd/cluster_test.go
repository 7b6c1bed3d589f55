package etcd

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/faultproxy"
	"github.com/interlock-go/interlock/internal/testserver"
)

func startCluster(t *testing.T) (*testserver.EtcdCluster, site) {
	t.Helper()
	cluster, err := testserver.StartEtcdCluster(testserver.EtcdOptions{Flags: quickElections})
	testserver.Must(t, err)
	t.Cleanup(func() { must(t, cluster.Close()) })
	return cluster, siteAt(t, strings.Join(cluster.Addrs(), ","))
}

func leaderOf(t *testing.T, cluster *testserver.EtcdCluster) *testserver.Etcd {
	t.Helper()
	leader, err := cluster.Leader(within(t, promptly))
	must(t, err)
	return leader
}

func TestLeaseAndQueueSurviveElections(t *testing.T) {
	t.Parallel()
	cluster, s := startCluster(t)
	s = s.withTTL(8 * time.Second)
	wantVerdict(t, s, "voting members", driver.Fine)
	a, b, client := s.locker(), s.locker(), s.client()
	held := lock(t, a, "k")
	next := lockLater(t, b, "k")
	s.awaitEntries(client, "k", 2)

	crashed := leaderOf(t, cluster)
	crashed.Kill()
	leaderOf(t, cluster)
	must(t, crashed.Start())

	// A paused leader keeps its connections, and wakes believing that it still leads.
	paused := leaderOf(t, cluster)
	testserver.Must(t, paused.Pause())
	time.Sleep(s.ttl)
	must(t, paused.Resume())

	select {
	case got := <-next:
		t.Fatalf("the waiter got %+v while the key was held", got)
	default:
	}
	must(t, held.Unlock(t.Context()))
	got := <-next
	must(t, got.err)
	if got.Token() <= held.Token() {
		t.Errorf("token %d after %d", got.Token(), held.Token())
	}
}

func TestDeadHolderExpiresAfterAnElection(t *testing.T) {
	t.Parallel()
	cluster, s := startCluster(t)
	s = s.withTTL(4 * time.Second)
	b, holder := s.locker(), s.store()
	dead := acquire(t, holder, request("k"), driver.Granted)
	holder.stop() // as in a crash, it neither renews nor tidies up

	leaderOf(t, cluster).Kill()
	lease := lock(t, b, "k")
	if early := time.Until(dead.Expires); early > 0 || lease.Token() <= dead.Token {
		t.Errorf("granted %v before the holder's lease could expire, with token %d after %d", early, lease.Token(), dead.Token)
	}
}

func TestSilentMemberCostsNoLease(t *testing.T) {
	t.Parallel()
	cluster, s := startCluster(t)
	network := faultproxy.NewSet()
	t.Cleanup(network.Close)
	var routes []string
	for _, addr := range cluster.Addrs() {
		routes = append(routes, network.Route(addr))
	}
	routed := s.withTTL(5 * time.Second)
	routed.hosts = strings.Join(routes, ",")
	a, b, client := routed.locker(), routed.locker(), s.client()
	held := lock(t, a, "held")

	silent, err := network.Proxy(leaderOf(t, cluster).Addr)
	must(t, err)
	silent.Stall(faultproxy.Both)
	for i, began := 0, time.Now(); time.Since(began) < routed.ttl; i++ {
		key := fmt.Sprint("k", i)
		first := lock(t, a, key)
		next := lockLater(t, b, key)
		must(t, first.Unlock(t.Context()))
		second := <-next
		must(t, second.err)
		must(t, second.Unlock(t.Context()))
	}

	// Every request that the member swallowed arrives now, long after its clean-up.
	silent.Heal()
	time.Sleep(time.Second)
	must(t, held.Unlock(t.Context()))
	if left := s.stored(client, "k"); len(left) > 0 {
		t.Errorf("%s was left behind", left[0].Key)
	}
}
