//go:build linux

package main

import (
	"context"
	"database/sql"
	"io"
	"log"
	"strings"

	"github.com/go-zookeeper/zk"
	_ "github.com/jackc/pgx/v5/stdlib"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/interlock-go/interlock/internal/testserver"
)

// These look at the servers themselves, since List leaves out what has expired.

const keyMark = "chaos-"

func redisResidue(group testserver.RedisGroup) func(context.Context) (int, error) {
	return func(context.Context) (n int, err error) {
		for _, server := range group {
			keys, err := server.Do("KEYS", "*"+keyMark+"*")
			if err != nil {
				return 0, err
			}
			n += strings.Count(keys, keyMark)
		}
		return n, nil
	}
}

func zooKeeperResidue(addrs []string) func(context.Context) (int, error) {
	return func(context.Context) (int, error) {
		conn, _, err := zk.Connect(addrs, ttl, zk.WithLogger(log.New(io.Discard, "", 0)))
		if err != nil {
			return 0, err
		}
		defer conn.Close()
		children, _, err := conn.Children("/interlock")
		return strings.Count(strings.Join(children, " "), keyMark), err
	}
}

func etcdResidue(addrs []string) func(context.Context) (int, error) {
	return func(ctx context.Context) (int, error) {
		client, err := clientv3.New(clientv3.Config{Endpoints: addrs, Logger: zap.NewNop()})
		if err != nil {
			return 0, err
		}
		defer client.Close()
		found, err := client.Get(ctx, "/interlock/"+keyMark, clientv3.WithPrefix(), clientv3.WithCountOnly())
		if err != nil {
			return 0, err
		}
		return int(found.Count), nil
	}
}

func sqlResidue(driverName, source string) func(context.Context) (int, error) {
	return func(ctx context.Context) (n int, err error) {
		db, err := sql.Open(driverName, source)
		if err != nil {
			return 0, err
		}
		defer db.Close()
		err = db.QueryRowContext(ctx, "SELECT COUNT(*) FROM interlock_leases WHERE namespace = 'interlock'").Scan(&n)
		return n, err
	}
}
