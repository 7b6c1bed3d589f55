package interop

import (
	"bufio"
	"context"
	"errors"
	"os"
	"os/exec"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.uber.org/zap"

	"github.com/interlock-go/interlock"
	_ "github.com/interlock-go/interlock/etcd"
	"github.com/interlock-go/interlock/internal/testserver"
)

// An etcdPeer asks for /locks/KEY. It closes held once it has the lock, and
// releases it when ctx ends.
type etcdPeer func(ctx context.Context, key string, held chan<- struct{}) error

func TestEtcd(t *testing.T) {
	t.Parallel()
	server, err := testserver.StartEtcd(testserver.EtcdOptions{})
	testserver.Must(t, err)
	defer server.Close()
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{server.Addr}, Logger: zap.NewNop()})
	testserver.Must(t, err)
	defer client.Close()
	locker, err := interlock.Open(t.Context(), server.URL()+"?namespace=locks&ttl=1m")
	testserver.Must(t, err)
	defer locker.Close()

	t.Run("concurrency.Mutex", func(t *testing.T) {
		takeTurnsOnEtcd(t, client, locker, "orders", etcdMutex(client))
	})
	t.Run("etcdctl lock", func(t *testing.T) {
		program, err := testserver.Find("etcdctl")
		testserver.Must(t, err)
		takeTurnsOnEtcd(t, client, locker, "job:nightly-1.a_b", etcdctlLock(program, server.Addr))
	})
}

func etcdMutex(client *clientv3.Client) etcdPeer {
	return func(ctx context.Context, key string, held chan<- struct{}) error {
		session, err := concurrency.NewSession(client)
		if err != nil {
			return err
		}
		defer session.Close()
		mutex := concurrency.NewMutex(session, "/locks/"+key)
		if err := mutex.Lock(ctx); err != nil {
			return err
		}
		close(held)
		<-ctx.Done()
		return mutex.Unlock(context.WithoutCancel(ctx))
	}
}

func etcdctlLock(program, addr string) etcdPeer {
	return func(ctx context.Context, key string, held chan<- struct{}) error {
		cmd := exec.CommandContext(ctx, program, "--endpoints", addr, "lock", "/locks/"+key)
		cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
		cmd.WaitDelay = 10 * time.Second
		out, err := cmd.StdoutPipe()
		if err != nil {
			return err
		}
		if err := cmd.Start(); err != nil {
			return err
		}
		if bufio.NewScanner(out).Scan() { // it prints its entry once it holds the lock
			close(held)
		}
		if err := cmd.Wait(); !errors.Is(err, context.Canceled) {
			return err
		}
		return nil
	}
}

// takeTurnsOnEtcd passes key from the Locker to the peer and back, in each mode.
func takeTurnsOnEtcd(t *testing.T, client *clientv3.Client, locker interlock.Locker, key string, peer etcdPeer) {
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second) // half the TTL
	defer cancel()
	// staysQueued fails if granted closes, though there are two entries and time to spare.
	staysQueued := func(who string, granted <-chan struct{}) {
		t.Helper()
		for entries := int64(0); entries < 2; time.Sleep(10 * time.Millisecond) {
			resp, err := client.Get(ctx, "/locks/"+key+"/", clientv3.WithPrefix(), clientv3.WithCountOnly())
			testserver.Must(t, err)
			entries = resp.Count
		}
		select {
		case <-granted:
			t.Fatalf("%s got the key while the other held it", who)
		case <-time.After(300 * time.Millisecond):
		}
	}

	for _, mode := range [][]interlock.LockOption{nil, {interlock.Shared()}} {
		lease, err := locker.Lock(ctx, key, mode...)
		testserver.Must(t, err)
		holding, release := context.WithCancel(ctx)
		defer release()
		peerHolds, peerDone := make(chan struct{}), make(chan error, 1)
		go func() { peerDone <- peer(holding, key, peerHolds) }()
		staysQueued("the peer", peerHolds)
		testserver.Must(t, lease.Unlock(ctx))
		select {
		case <-peerHolds:
		case err := <-peerDone:
			t.Fatalf("the peer never got the key: %v", err)
		}

		if _, err := locker.TryLock(ctx, key, mode...); !errors.Is(err, interlock.ErrBusy) {
			t.Fatalf("TryLock while the peer holds the key: %v", err)
		}
		granted := make(chan struct{})
		go func() {
			defer close(granted)
			lease, err = locker.Lock(ctx, key, mode...)
		}()
		staysQueued("the Locker", granted)
		release()
		<-granted
		testserver.Must(t, errors.Join(err, <-peerDone))
		testserver.Must(t, lease.Unlock(ctx))
	}
}
