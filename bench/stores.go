package main

import (
	"context"
	"io"
	"log"
	"strings"

	"github.com/go-zookeeper/zk"
	"github.com/interlock-go/interlock"
	_ "github.com/interlock-go/interlock/all"
	"github.com/interlock-go/interlock/internal/testserver"
	"github.com/interlock-go/interlock/internal/workload"
	"github.com/jackc/pgx/v5"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

// An opener makes one client of the servers at addrs.
type opener func(ctx context.Context, addrs []string) (workload.Client, error)

// A role is the part that a contender plays in a comparison.
type role string

const (
	ours      role = "ours"
	rival     role = "peer"
	poller    role = "polling peer"
	reference role = "reference" // shown, but no peer: it gives no token, or is no lock
)

type contender struct {
	name  string
	role  role
	start func(ctx context.Context, addrs []string, shape workload.Shape) (session, error)
}

// A store is a backend, the servers that it needs, and whom it is measured against.
type store struct {
	name  string
	start func() (addrs []string, stop io.Closer, err error)
	url   func(addrs []string) string // ends where a parameter can follow, after &
	peers []contender
	bare  opener // two round trips that do nothing

	solo, spread, fleet float64 // targets, as multiples of the best peer
}

var stores = []store{
	{
		name: "redis", start: startRedis(1), url: hostsURL("redis"), bare: openBareRedis,
		peers: []contender{
			inProcess("redsync", poller, openRedsync(0)),
			inProcess("redsync, 5 ms retry", poller, openRedsync(peerPoll)),
			inProcess("bsm/redislock", poller, openRedislock),
			inProcess("rueidislock", rival, openRueidislock),
		},
		solo: 0.8, spread: 2, fleet: 1,
	},
	{
		name: "redlock", start: startRedis(5), url: hostsURL("redlock"), bare: openBareRedis,
		peers: []contender{
			inProcess("redsync", poller, openRedsync(0)),
			inProcess("redsync, 5 ms retry", poller, openRedsync(peerPoll)),
		},
		solo: 0.8, spread: 4, fleet: 1,
	},
	{
		name: "zookeeper", start: startZooKeeper, url: hostsURL("zookeeper"), bare: openBareZooKeeper,
		peers: []contender{inProcess("zk.Lock", rival, openZKLock), {"Curator", rival, startCurator}},
		solo:  1.1, spread: 4, fleet: 1,
	},
	{
		name: "etcd", start: startEtcd, url: hostsURL("etcd"), bare: openBareEtcd,
		peers: []contender{inProcess("concurrency.Mutex", rival, openEtcdMutex)},
		solo:  0.8, spread: 2, fleet: 2,
	},
	{
		name: "mysql-optimistic", start: startMySQL, url: sqlURLWith("mysql", "strategy=optimistic"), bare: openMySQL(mysqlPeer.barePings),
		peers: []contender{inProcess("lease row by hand", poller, openMySQL(mysqlPeer.leaseRow))},
		solo:  0.8, spread: 2, fleet: 1,
	},
	{
		name: "mysql-for-update", start: startMySQL, url: sqlURLWith("mysql", "strategy=for-update"), bare: openMySQL(mysqlPeer.barePings),
		peers: []contender{
			inProcess("FOR UPDATE with a token, by hand", rival, openMySQL(mysqlPeer.forUpdateWithToken)),
			inProcess("bare FOR UPDATE", reference, openMySQL(mysqlPeer.bareForUpdate)),
			inProcess("GET_LOCK", reference, openMySQL(mysqlPeer.getLock)),
		},
		solo: 0.8, spread: 2, fleet: 1,
	},
	{
		name: "postgres", start: startPostgres, url: sqlURLWith("postgres", "tls=false"), bare: openBarePostgres,
		peers: []contender{inProcess("lease row by hand", poller, openPostgresLeaseRow)},
		solo:  0.8, spread: 2, fleet: 1,
	},
}

func openInterlock(url func([]string) string) opener {
	return func(ctx context.Context, addrs []string) (workload.Client, error) {
		l, err := interlock.Open(ctx, url(addrs))
		return workload.Interlock{Locker: l}, err
	}
}

func hostsURL(scheme string) func([]string) string {
	return func(addrs []string) string { return scheme + "://" + strings.Join(addrs, ",") + "?" }
}

func sqlURLWith(scheme, param string) func([]string) string {
	return func(addrs []string) string { return sqlURL(scheme, addrs) + "?" + param }
}

func startRedis(n int) func() ([]string, io.Closer, error) {
	return func() ([]string, io.Closer, error) {
		group, err := testserver.StartRedlock(n)
		return group.Addrs(), group, err
	}
}

func startZooKeeper() ([]string, io.Closer, error) {
	server, err := testserver.StartZooKeeper(testserver.ZooKeeperOptions{Production: true, Config: []string{"maxClientCnxns=0"}})
	if err != nil {
		return nil, nil, err
	}
	return []string{server.Addr}, server, nil
}

func startEtcd() ([]string, io.Closer, error) {
	server, err := testserver.StartEtcd(testserver.EtcdOptions{})
	if err != nil {
		return nil, nil, err
	}
	return []string{server.Addr}, server, nil
}

func startMySQL() ([]string, io.Closer, error) {
	start := testserver.StartMySQL
	if testserver.MariaDBOnly() {
		start = testserver.StartMariaDB
	}
	server, err := start()
	if err != nil {
		return nil, nil, err
	}
	return []string{server.Addr}, server, nil
}

func startPostgres() ([]string, io.Closer, error) {
	server, err := testserver.StartPostgres()
	if err != nil {
		return nil, nil, err
	}
	return []string{server.Addr}, server, nil
}

// barePeer makes a "lock" and an "unlock" of one trivial round trip each.
func barePeer(trip unlockFunc, closeClient func() error) peer {
	return peer{
		lock:  func(ctx context.Context, _ string) (unlockFunc, error) { return trip, trip(ctx) },
		close: closeClient,
	}
}

func openBareRedis(_ context.Context, addrs []string) (workload.Client, error) {
	client := newRedisClient(addrs[0])
	return barePeer(func(ctx context.Context) error { return client.Ping(ctx).Err() }, client.Close), nil
}

func openBareZooKeeper(_ context.Context, addrs []string) (workload.Client, error) {
	conn, _, err := zk.Connect(addrs, peerTTL, zk.WithLogger(log.New(io.Discard, "", 0)))
	return barePeer(func(context.Context) error {
		_, _, err := conn.Exists("/")
		return err
	}, func() error { conn.Close(); return nil }), err
}

func openBareEtcd(_ context.Context, addrs []string) (workload.Client, error) {
	client, err := clientv3.New(clientv3.Config{Endpoints: addrs, Logger: zap.NewNop()})
	return barePeer(func(ctx context.Context) error {
		_, err := client.Get(ctx, "none", clientv3.WithSerializable())
		return err
	}, client.Close), err
}

func openBarePostgres(ctx context.Context, addrs []string) (workload.Client, error) {
	conn, err := pgx.Connect(ctx, sqlURL("postgres", addrs)+"?sslmode=disable")
	return barePeer(conn.Ping, func() error { return conn.Close(ctx) }), err
}

func (p mysqlPeer) barePings(ctx context.Context, _ string) (unlockFunc, error) {
	return p.db.PingContext, p.db.PingContext(ctx)
}
