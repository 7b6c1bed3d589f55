package redis_test

import (
	"strings"
	"testing"

	goredis "github.com/redis/go-redis/v9"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/faultproxy"
	rt "github.com/interlock-go/interlock/internal/redisnode/redistest"
	"github.com/interlock-go/interlock/internal/testserver"
	"github.com/interlock-go/interlock/redis"
)

// replicated returns a primary, its replica, and the link between them.
func replicated(t *testing.T) (primary, replica *testserver.Redis, link *faultproxy.Proxy) {
	t.Helper()
	primary = rt.Start(t)
	link = proxyTo(t, primary)
	replica = rt.Keep(testserver.StartRedisReplica(link.Addr()))(t)
	testserver.Must(t, primary.Await("state=online", "INFO", "replication"))
	return primary, replica, link
}

func TestGrantWaitsForConnectedReplicas(t *testing.T) {
	t.Parallel()
	primary, replica, link := replicated(t)
	l := rt.Open(t, primary.URL()+"&ttl=2s")
	lease := rt.Lock(t, l, "k")
	if rt.Do(t, replica, "EXISTS", "interlock:k") != "1" {
		t.Error("straight after the grant, the replica lacks the lock")
	}
	if rt.Calls(t, primary)["wait"] == 0 || l.Guarantees().Durable {
		t.Error("a grant should WAIT, and even so not claim to be durable")
	}

	link.Stall(faultproxy.Both)
	rt.Lock(t, l, "other") // once the replica counts as lost
	if info := rt.Do(t, primary, "INFO", "replication"); strings.Contains(info, "lag=0") || strings.Contains(info, "lag=1") {
		t.Errorf("granted without a replica that still seemed well: %s", info)
	}
	if err := lease.Err(); err != nil {
		t.Errorf("a stalled replica cost a lease: %v", err)
	}
}

func TestRequiredReplicaThatIsCutOffStopsGrants(t *testing.T) {
	t.Parallel()
	primary, _, link := replicated(t)
	url := primary.URL() + "&ttl=2s&replicas=1"
	a, b := rt.Open(t, url), rt.Open(t, url)
	held := rt.Lock(t, a, "k")
	granted := rt.Queue(t, b, "k")
	link.Stall(faultproxy.Both)

	rt.Unlock(t, held)
	_, err := a.TryLock(t.Context(), "free")
	rt.WantError(t, err, interlock.ErrUnavailable, "")
	_, err = a.Lock(t.Context(), "free", interlock.Wait(ttl/2))
	rt.WantError(t, err, interlock.ErrUnavailable, "0 of 1 replicas")
	testserver.Must(t, primary.Await("0", "EXISTS", "interlock:free"))
	// A Locker that held the key would turn this away as busy without asking the store.
	_, err = b.TryLock(t.Context(), "k")
	rt.WantError(t, err, interlock.ErrUnavailable, "")

	link.Heal()
	rt.Unlock(t, granted())
}

func TestPromotedReplicaThatLacksTheLock(t *testing.T) {
	t.Parallel()
	primary, replica, link := replicated(t)
	link.Refuse()
	old := rt.Lock(t, rt.Open(t, primary.URL()+"&ttl=2s&replicas=0"), "k")
	rt.Do(t, replica, "REPLICAOF", "NO", "ONE")
	next := rt.Lock(t, rt.Open(t, replica.URL()), "k")
	rt.Do(t, primary, "REPLICAOF", "127.0.0.1", testserver.Port(replica.Addr))
	rt.Told(t, old)
	if next.Token() <= old.Token() {
		t.Errorf("token %d follows %d", next.Token(), old.Token())
	}
}

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	group := rt.Keep(testserver.StartRedisSentinel())(t)
	sentinels := strings.Join(group.Sentinels.Addrs(), ",")
	wantSilence(t, group.URL(), "redis+sentinel://"+sentinels+"/1?restart_wait=0s&master_name="+testserver.SentinelMaster)
	wantRefused(t, "redis+sentinel://"+sentinels+"/misspelt", interlock.ErrConfig, "misspelt")
	wantRefused(t, group.Sentinels[0].URL(), interlock.ErrUnsupported, "redis+sentinel://")

	url := group.URL() + "&ttl=40s"
	a, b := rt.Open(t, url), rt.Open(t, url)
	held := rt.Lock(t, a, "k")
	granted := rt.Queue(t, b, "k")
	old, err := group.Primary()
	testserver.Must(t, err)
	testserver.Must(t, old.Pause()) // its connections stay open, and say nothing
	rt.Eventually(t, "the new primary answers", func() bool { return a.Ping(t.Context()) == nil })

	_, err = rt.Open(t, url).TryLock(t.Context(), "k")
	rt.WantError(t, err, interlock.ErrBusy, "")
	rt.Unlock(t, held)
	if next := granted(); next.Token() <= held.Token() {
		t.Errorf("token %d follows %d", next.Token(), held.Token())
	}
}

func TestFirstContactDuringAFailoverIsAnOutage(t *testing.T) {
	t.Parallel()
	group := rt.Keep(testserver.StartRedisSentinel())(t)
	named := group.Servers[0]
	rt.Do(t, named, "REPLICAOF", "127.0.0.1", testserver.Port(group.Servers[1].Addr))
	client := rt.Keep(goredis.NewFailoverClient(&goredis.FailoverOptions{MasterName: testserver.SentinelMaster, SentinelAddrs: group.Sentinels.Addrs()}), nil)(t)
	lockers := []interlock.Locker{
		rt.Keep(redis.New(t.Context(), client, interlock.WithLazyConnect(), redis.WithRestartWait(0), redis.WithReplicas(0)))(t),
		rt.Open(t, group.URL()+"&connect=lazy&replicas=0"),
	}
	for _, l := range lockers {
		_, err := l.TryLock(t.Context(), "k")
		rt.WantError(t, err, interlock.ErrUnavailable, "not the primary now")
	}
	rt.Eventually(t, "the client has left the replica", func() bool { return client.PoolStats().TotalConns == 0 })
	rt.Do(t, named, "REPLICAOF", "NO", "ONE")
	for _, l := range lockers {
		rt.Unlock(t, rt.Lock(t, l, "k"))
	}
}

func TestClusterFailover(t *testing.T) {
	t.Parallel()
	cluster := rt.Keep(testserver.StartRedisCluster(1))(t)
	old := cluster.RedisGroup[0]
	replica := rt.Keep(cluster.StartReplica(old))(t)
	testserver.Must(t, old.Await(testserver.Port(replica.Addr), "CLUSTER", "SLOTS"))
	url := cluster.URL() + "&ttl=40s"
	a, b := rt.Open(t, url), rt.Open(t, url)
	held := rt.Lock(t, a, "k")
	granted := rt.Queue(t, b, "k")

	old.Kill()
	rt.Do(t, replica, "CLUSTER", "FAILOVER", "TAKEOVER")
	rt.Unlock(t, held)
	if next := granted(); next.Token() <= held.Token() {
		t.Errorf("token %d follows %d", next.Token(), held.Token())
	}
}

func TestWaiterListensOnItsKeysOwnNode(t *testing.T) {
	t.Parallel()
	cluster := rt.Keep(testserver.StartRedisCluster(2))(t)
	url := cluster.URL() + "&ttl=1h"
	holder, waiter := rt.Open(t, url), rt.Open(t, url)
	for _, key := range []string{"a", "b", "c", "d"} {
		held := rt.Lock(t, holder, key)
		granted := rt.Queue(t, waiter, key)
		node := cluster.RedisGroup[0]
		if rt.Do(t, node, "KEYS", "interlock:"+key) == "" {
			node = cluster.RedisGroup[1]
		}
		rt.Eventually(t, "the waiter listens there, on the channel that its entry names", func() bool {
			_, inbox, listens := strings.Cut(rt.Do(t, node, "PUBSUB", "CHANNELS"), ":")
			return listens && strings.Contains(rt.Do(t, node, "HVALS", "interlock:"+key+"{interlock:"+key+"}entries"), inbox)
		})
		rt.Unlock(t, held)
		rt.Unlock(t, granted())
	}
	for _, node := range cluster.RedisGroup {
		if rt.Do(t, node, "PUBSUB", "CHANNELS") == "" {
			t.Errorf("nobody listened on %s", node.Addr)
		}
	}
}

func TestLockMovesWithItsSlot(t *testing.T) {
	t.Parallel()
	cluster := rt.Keep(testserver.StartRedisCluster(2))(t)
	wantSilence(t, cluster.URL())
	wantRefused(t, cluster.RedisGroup[0].URL(), interlock.ErrUnsupported, "redis+cluster://")

	url := cluster.URL() + "&ttl=40s"
	a, b, c := rt.Open(t, url+"&min_token=5000000000000000"), rt.Open(t, url), rt.Open(t, url)
	held := rt.Lock(t, a, "k")
	granted := rt.Queue(t, b, "k")

	from, to := cluster.RedisGroup[0], cluster.RedisGroup[1]
	if rt.Do(t, from, "DBSIZE") == "0" {
		from, to = to, from
	}
	slot, fromID, toID := rt.Do(t, from, "CLUSTER", "KEYSLOT", "interlock:k"), rt.Do(t, from, "CLUSTER", "MYID"), rt.Do(t, to, "CLUSTER", "MYID")
	rt.Do(t, to, "CLUSTER", "SETSLOT", slot, "IMPORTING", fromID)
	rt.Do(t, from, "CLUSTER", "SETSLOT", slot, "MIGRATING", toID)
	for name := range strings.FieldsSeq(rt.Do(t, from, "CLUSTER", "GETKEYSINSLOT", slot, "100")) {
		rt.Do(t, from, "MIGRATE", "127.0.0.1", testserver.Port(to.Addr), name, "0", "10000")
		_, err := c.TryLock(t.Context(), "k")
		rt.WantError(t, err, interlock.ErrUnavailable, "")
	}
	rt.Do(t, to, "CLUSTER", "SETSLOT", slot, "NODE", toID)
	rt.Do(t, from, "CLUSTER", "SETSLOT", slot, "NODE", toID)

	_, err := c.TryLock(t.Context(), "k")
	rt.WantError(t, err, interlock.ErrBusy, "")
	rt.Unlock(t, held)
	next := granted()
	if next.Token() <= held.Token() {
		t.Errorf("token %d follows %d", next.Token(), held.Token())
	}
	rt.Unlock(t, next)

	testserver.Must(t, rt.Driver(t, url).(driver.Purger).Purge(t.Context()))
	if left := rt.Do(t, from, "KEYS", "*") + rt.Do(t, to, "KEYS", "*"); left != "" {
		t.Errorf("a purge left %q", left)
	}
}
