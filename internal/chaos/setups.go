//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/interlock-go/interlock/internal/testserver"
)

const (
	ttl         = 2 * time.Second
	restartWait = 3 * time.Second
)

// A setup is one backend URL's worth of servers.
type setup struct {
	name    string
	wrapper string // its scheme, if there are several stores
	stores  []func() (*store, error)
}

var setups = []setup{
	{name: "zookeeper", stores: stores(startEnsemble)},
	{name: "etcd", stores: stores(startEtcdCluster)},
	{name: "redlock", stores: stores(startRedis("redlock", 5))},
	{name: "redis", stores: stores(startRedis("redis", 1))},
	{name: "redis-sentinel", stores: stores(startSentinel)},
	{name: "mysql-optimistic", stores: stores(startMySQL("optimistic"))},
	{name: "mysql-for-update", stores: stores(startMySQL("for-update"))},
	{name: "postgres", stores: stores(startPostgres)},
	{name: "fallback-redis-etcd", wrapper: "fallback://", stores: stores(startRedis("redis", 1), startEtcdCluster)},
	{name: "fallback-zookeeper-redis-mysql", wrapper: "fallback://", stores: stores(startZooKeeper, startRedis("redis", 1), startMySQL("optimistic"))},
}

func stores(starts ...func() (*store, error)) []func() (*store, error) { return starts }

// A store is a running group of servers.
type store struct {
	io.Closer
	url     string // with %s for the hosts
	addrs   []string
	servers []*testserver.Process
	leader  func(context.Context) (*testserver.Process, error) // nil if none leads
	// forget, if the store's failover can lose acknowledged writes, is a fault that does.
	forget func() (heal func() error)
	// residue counts what the servers hold for the workers' keys, live or not.
	residue func(context.Context) (int, error)
	watches func(context.Context) (int, error) // nil if it has none for each key
}

func (s *store) urlVia(route func(string) string) string {
	addrs := slices.Clone(s.addrs)
	for i := range addrs {
		addrs[i] = route(addrs[i])
	}
	return fmt.Sprintf(s.url, strings.Join(addrs, ",")) + "ttl=" + ttl.String()
}

func direct(addr string) string { return addr }

func redisStore(url string, group testserver.RedisGroup) *store {
	s := &store{Closer: group, url: url + "?restart_wait=" + restartWait.String() + "&", addrs: group.Addrs(), residue: redisResidue(group)}
	for _, server := range group {
		s.servers = append(s.servers, server.Process)
	}
	return s
}

// startRedis starts servers that keep nothing through a restart.
func startRedis(scheme string, n int) func() (*store, error) {
	return func() (*store, error) {
		group, err := testserver.StartRedlock(n)
		return redisStore(scheme+"://%s", group.RedisGroup), err
	}
}

func startSentinel() (*store, error) {
	group, err := testserver.StartRedisSentinel()
	if err != nil {
		return nil, err
	}
	s := redisStore("redis+sentinel://%s/"+testserver.SentinelMaster, group.Servers)
	s.Closer, s.addrs = group, group.Sentinels.Addrs()
	s.forget = func() func() error { return promoteStaleReplica(group) }
	s.leader = func(context.Context) (*testserver.Process, error) {
		primary, err := group.Primary()
		if err != nil {
			return nil, err
		}
		return primary.Process, nil
	}
	return s, nil
}

func startZooKeeper() (*store, error) {
	z, err := testserver.StartZooKeeper(testserver.ZooKeeperOptions{})
	if err != nil {
		return nil, err
	}
	return single(z, z.Process, "zookeeper://%s?", zooKeeperResidue([]string{z.Addr})), nil
}

func startEnsemble() (*store, error) {
	ensemble, err := testserver.StartZooKeeperEnsemble(testserver.ZooKeeperOptions{})
	if err != nil {
		return nil, err
	}
	s := &store{Closer: ensemble, url: "zookeeper://%s?", addrs: ensemble.Addrs(), residue: zooKeeperResidue(ensemble.Addrs())}
	s.watches = gauge(ensemble.Members, "zk_watch_count", func(ctx context.Context, z *testserver.ZooKeeper) (string, error) {
		return z.Ask(ctx, "mntr")
	})
	for _, member := range ensemble.Members {
		s.servers = append(s.servers, member.Process)
	}
	s.leader = func(ctx context.Context) (*testserver.Process, error) {
		leader, err := ensemble.Leader(ctx)
		if err != nil {
			return nil, err
		}
		return leader.Process, nil
	}
	return s, nil
}

func startEtcdCluster() (*store, error) {
	cluster, err := testserver.StartEtcdCluster(testserver.EtcdOptions{})
	if err != nil {
		return nil, err
	}
	s := &store{Closer: cluster, url: "etcd://%s?", addrs: cluster.Addrs(), residue: etcdResidue(cluster.Addrs())}
	s.watches = gauge(cluster.Members, "etcd_debugging_mvcc_watcher_total", func(ctx context.Context, e *testserver.Etcd) (string, error) {
		return e.Metrics(ctx)
	})
	for _, member := range cluster.Members {
		s.servers = append(s.servers, member.Process)
	}
	s.leader = func(ctx context.Context) (*testserver.Process, error) {
		leader, err := cluster.Leader(ctx)
		if err != nil {
			return nil, err
		}
		return leader.Process, nil
	}
	return s, nil
}

const sqlLogin = testserver.SQLUser + ":" + testserver.SQLPassword + "@%s/" + testserver.SQLDatabase

func startMySQL(strategy string) func() (*store, error) {
	return func() (*store, error) {
		start := testserver.StartMySQL
		if testserver.MariaDBOnly() {
			start = testserver.StartMariaDB
		}
		m, err := start()
		if err != nil {
			return nil, err
		}
		return single(m, m.Process, "mysql://"+sqlLogin+"?strategy="+strategy+"&", sqlResidue("mysql", m.DSN())), nil
	}
}

func startPostgres() (*store, error) {
	pg, err := testserver.StartPostgres()
	if err != nil {
		return nil, err
	}
	return single(pg, pg.Process, "postgres://"+sqlLogin+"?", sqlResidue("pgx", pg.URL())), nil
}

func single(closer io.Closer, p *testserver.Process, url string, residue func(context.Context) (int, error)) *store {
	return &store{Closer: closer, url: url, addrs: []string{p.Addr}, servers: []*testserver.Process{p}, residue: residue}
}

// A site is a setup that is running.
type site struct {
	wrapper string
	stores  []*store
}

func (s setup) start() (*site, error) {
	running := &site{wrapper: s.wrapper}
	for _, start := range s.stores {
		store, err := start()
		if err != nil {
			return nil, errors.Join(err, running.close())
		}
		running.stores = append(running.stores, store)
	}
	return running, nil
}

func (s *site) urlVia(route func(string) string) string {
	urls := []string{s.wrapper}
	for _, store := range s.stores {
		urls = append(urls, store.urlVia(route))
	}
	return strings.Join(urls, " ")
}

func (s *site) close() (err error) {
	for _, store := range s.stores {
		err = errors.Join(err, store.Close())
	}
	return err
}
