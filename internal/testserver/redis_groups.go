package testserver

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// A RedisGroup is several Redis servers.
type RedisGroup []*Redis

// Addrs returns the servers' addresses.
func (g RedisGroup) Addrs() []string {
	addrs := make([]string, len(g))
	for i, r := range g {
		addrs[i] = r.Addr
	}
	return addrs
}

// Close ends every server.
func (g RedisGroup) Close() error {
	var errs []error
	for _, r := range g {
		errs = append(errs, r.Close())
	}
	return errors.Join(errs...)
}

func (g RedisGroup) url(scheme, path string) string {
	return scheme + "://" + strings.Join(g.Addrs(), ",") + path + "?restart_wait=0s"
}

func startRedisGroup(n int, start func() (*Redis, error)) (RedisGroup, error) {
	var g RedisGroup
	for range n {
		r, err := start()
		if err != nil {
			return nil, errors.Join(err, g.Close())
		}
		g = append(g, r)
	}
	return g, nil
}

// A Redlock is a group of independent servers.
type Redlock struct{ RedisGroup }

// StartRedlock starts n servers, each with args.
func StartRedlock(n int, args ...string) (Redlock, error) {
	g, err := startRedisGroup(n, func() (*Redis, error) { return StartRedis(args...) })
	return Redlock{g}, err
}

// URL returns a backend URL with the restart wait off. Add parameters with &.
func (r Redlock) URL() string { return r.url("redlock", "") }

// StartRedisReplica starts a replica of the server at primary, and waits until it has the data.
func StartRedisReplica(primary string, args ...string) (*Redis, error) {
	r, err := StartRedis(append([]string{"--replicaof", "127.0.0.1", Port(primary)}, args...)...)
	if err != nil {
		return nil, err
	}
	if err := r.Await("connected", "ROLE"); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// SentinelMaster is the name under which a RedisSentinel's primary is watched.
const SentinelMaster = "locks"

// A RedisSentinel is a primary and its replica, under three sentinels that fail
// over after a second of silence.
type RedisSentinel struct {
	Servers   RedisGroup // the first starts as the primary
	Sentinels RedisGroup
}

// StartRedisSentinel starts the five processes, the two servers with args, and
// waits until they could fail over.
func StartRedisSentinel(args ...string) (*RedisSentinel, error) {
	s := &RedisSentinel{}
	if err := s.start(args); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *RedisSentinel) start(args []string) error {
	primary, err := StartRedis(args...)
	if err != nil {
		return err
	}
	s.Servers = RedisGroup{primary}
	replica, err := StartRedisReplica(primary.Addr, args...)
	if err != nil {
		return err
	}
	s.Servers = append(s.Servers, replica)
	config := fmt.Sprintf("sentinel monitor %[1]s 127.0.0.1 %[2]s 2\n"+
		"sentinel down-after-milliseconds %[1]s 1000\nsentinel failover-timeout %[1]s 3000\n", SentinelMaster, Port(primary.Addr))
	s.Sentinels, err = startRedisGroup(3, func() (*Redis, error) {
		return startRedis(func(p *Process) ([]string, error) {
			path := filepath.Join(p.Dir, "sentinel.conf")
			return []string{path, "--sentinel"}, os.WriteFile(path, []byte(config), 0o600)
		})
	})
	for _, sentinel := range s.Sentinels {
		err = errors.Join(err,
			sentinel.Await("num-other-sentinels\n2", "SENTINEL", "MASTER", SentinelMaster),
			sentinel.Await("master-link-status\nok", "SENTINEL", "REPLICAS", SentinelMaster))
	}
	return err
}

// URL returns a backend URL with the restart wait off. Add parameters with &.
func (s *RedisSentinel) URL() string { return s.Sentinels.url("redis+sentinel", "/"+SentinelMaster) }

// Primary returns the server that the first sentinel takes for the primary.
func (s *RedisSentinel) Primary() (*Redis, error) {
	reply, err := s.Sentinels[0].Do("SENTINEL", "GET-MASTER-ADDR-BY-NAME", SentinelMaster)
	if err != nil {
		return nil, err
	}
	i := slices.Index(s.Servers.Addrs(), strings.Replace(reply, "\n", ":", 1))
	if i < 0 {
		return nil, fmt.Errorf("the sentinel names an unknown primary, %q", reply)
	}
	return s.Servers[i], nil
}

// Close ends all five processes.
func (s *RedisSentinel) Close() error { return errors.Join(s.Sentinels.Close(), s.Servers.Close()) }

// A RedisCluster is a group of primaries that share the slots evenly, in order.
type RedisCluster struct{ RedisGroup }

// StartRedisCluster starts n primaries, each with args, and waits until they serve.
func StartRedisCluster(n int, args ...string) (RedisCluster, error) {
	g, err := startRedisGroup(n, func() (*Redis, error) { return startClusterNode(args) })
	if err != nil {
		return RedisCluster{}, err
	}
	c := RedisCluster{g}
	if err := c.form(); err != nil {
		return RedisCluster{}, errors.Join(err, c.Close())
	}
	return c, nil
}

func startClusterNode(args []string) (*Redis, error) {
	return startRedis(func(*Process) ([]string, error) {
		bus, err := FreeAddr()
		return append([]string{"--cluster-enabled", "yes", "--cluster-port", Port(bus)}, args...), err
	})
}

// StartReplica adds a replica of one of the primaries. The caller closes it.
func (c RedisCluster) StartReplica(primary *Redis) (*Redis, error) {
	id, err := primary.Do("CLUSTER", "MYID")
	if err != nil {
		return nil, err
	}
	r, err := startClusterNode(nil)
	if err != nil {
		return nil, err
	}
	if err = meet(c.RedisGroup, r); err == nil {
		err = errors.Join(r.Await("OK", "CLUSTER", "REPLICATE", id), primary.Await("state=online", "INFO", "replication"))
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func meet(members RedisGroup, newcomer *Redis) error {
	bus, err := newcomer.Do("CONFIG", "GET", "cluster-port")
	for _, member := range members {
		_, meetErr := member.Do("CLUSTER", "MEET", "127.0.0.1", Port(newcomer.Addr), strings.TrimPrefix(bus, "cluster-port\n"))
		err = errors.Join(err, meetErr)
	}
	return err
}

func (c RedisCluster) form() error {
	const slots = 16384
	n := len(c.RedisGroup)
	var errs []error
	for i, r := range c.RedisGroup {
		_, epochErr := r.Do("CLUSTER", "SET-CONFIG-EPOCH", strconv.Itoa(i+1))
		_, slotsErr := r.Do("CLUSTER", "ADDSLOTSRANGE", strconv.Itoa(i*slots/n), strconv.Itoa((i+1)*slots/n-1))
		errs = append(errs, epochErr, slotsErr, meet(c.RedisGroup[:i], r))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	for _, r := range c.RedisGroup {
		errs = append(errs, r.Await("cluster_state:ok", "CLUSTER", "INFO"))
	}
	return errors.Join(errs...)
}

// URL returns a backend URL with the restart wait off. Add parameters with &.
func (c RedisCluster) URL() string { return c.url("redis+cluster", "") }
