package main

import (
	"context"
	"io"
	"log"
	"sync"

	"github.com/go-zookeeper/zk"
	"github.com/interlock-go/interlock/internal/workload"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.uber.org/zap"
)

func openZKLock(_ context.Context, addrs []string) (workload.Client, error) {
	conn, _, err := zk.Connect(addrs, peerTTL, zk.WithLogger(log.New(io.Discard, "", 0)))
	if err != nil {
		return nil, err
	}
	acl := zk.WorldACL(zk.PermAll)
	return peer{
		lock: func(_ context.Context, key string) (unlockFunc, error) {
			lock := zk.NewLock(conn, "/zklock/"+key, acl)
			return func(context.Context) error { return lock.Unlock() }, lock.Lock()
		},
		close: func() error { conn.Close(); return nil },
	}, nil
}

// openEtcdMutex shares one session, as is cheapest. Two Mutexes on one session
// do not exclude each other, so goroutines first take a local mutex for the key.
func openEtcdMutex(_ context.Context, addrs []string) (workload.Client, error) {
	client, err := clientv3.New(clientv3.Config{Endpoints: addrs, Logger: zap.NewNop()})
	if err != nil {
		return nil, err
	}
	session, err := concurrency.NewSession(client, concurrency.WithTTL(int(peerTTL.Seconds())))
	if err != nil {
		client.Close()
		return nil, err
	}
	var local localMutexes
	return peer{
		lock: func(ctx context.Context, key string) (unlockFunc, error) {
			gate, m := local.lock(key), concurrency.NewMutex(session, "/mutex/"+key)
			if err := m.Lock(ctx); err != nil {
				gate.Unlock()
				return nil, err
			}
			return func(ctx context.Context) error {
				defer gate.Unlock()
				return m.Unlock(ctx)
			}, nil
		},
		close: func() error { session.Close(); return client.Close() },
	}, nil
}

type localMutexes struct{ byKey sync.Map }

func (l *localMutexes) lock(key string) *sync.Mutex {
	found, ok := l.byKey.Load(key)
	if !ok {
		found, _ = l.byKey.LoadOrStore(key, new(sync.Mutex))
	}
	m := found.(*sync.Mutex)
	m.Lock()
	return m
}

var processMutexes localMutexes

// openSyncMutex is the ceiling for a key that is held for a while.
func openSyncMutex(context.Context, []string) (workload.Client, error) {
	return peer{
		lock: func(_ context.Context, key string) (unlockFunc, error) {
			m := processMutexes.lock(key)
			return func(context.Context) error { m.Unlock(); return nil }, nil
		},
		close: func() error { return nil },
	}, nil
}
