package interop

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"golang.org/x/sync/errgroup"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/internal/testserver"
	_ "github.com/interlock-go/interlock/zookeeper"
)

// A zooKeeperPeer is another library's mutex on /locks/KEY.
type zooKeeperPeer interface {
	Lock() error
	Unlock() error
}

func TestZooKeeper(t *testing.T) {
	t.Parallel()
	server, err := testserver.StartZooKeeper(testserver.ZooKeeperOptions{})
	testserver.Must(t, err)
	defer server.Close()
	conn, _, err := zk.Connect([]string{server.Addr}, time.Minute, zk.WithLogger(log.New(io.Discard, "", 0)))
	testserver.Must(t, err)
	defer conn.Close()
	locker, err := interlock.Open(t.Context(), server.URL()+"?namespace=locks&ttl=1m")
	testserver.Must(t, err)
	defer locker.Close()

	t.Run("zk.Lock", func(t *testing.T) {
		peer := zk.NewLock(conn, "/locks/orders", zk.WorldACL(zk.PermAll))
		takeTurnsOnZooKeeper(t, conn, locker, "orders", peer)
		contendOnZooKeeper(t, locker, "orders", peer)
	})
	t.Run("Curator", func(t *testing.T) {
		const key = "job:nightly-1.a_b"
		peer := startCurator(t, server.Addr, "/locks/"+key)
		takeTurnsOnZooKeeper(t, conn, locker, key, peer)
		contendOnZooKeeper(t, locker, key, peer)
	})
}

// A curator is an InterProcessMutex in a JVM of its own.
type curator struct {
	orders  io.Writer
	answers *bufio.Reader
}

func startCurator(t *testing.T, addr, path string) curator {
	jvm, err := testserver.Java([]string{"slf4j-nop", "zookeeper", "guava", "curator-client", "curator-framework", "curator-recipes"},
		"-XX:TieredStopAtLevel=1", "testdata/CuratorHold.java", addr, path)
	testserver.Must(t, err)
	orders, inErr := jvm.StdinPipe()
	answers, outErr := jvm.StdoutPipe()
	jvm.Stderr = t.Output()
	testserver.Must(t, errors.Join(inErr, outErr, jvm.Start()))
	t.Cleanup(func() {
		_ = jvm.Process.Kill() // it may be waiting for the lock, or have failed
		_ = jvm.Wait()
	})
	return curator{orders, bufio.NewReader(answers)}
}

func (c curator) Lock() error   { return c.toggle() }
func (c curator) Unlock() error { return c.toggle() }

func (c curator) toggle() error {
	if _, err := fmt.Fprintln(c.orders); err != nil {
		return err
	}
	_, err := c.answers.ReadString('\n')
	return err
}

// takeTurnsOnZooKeeper passes key from the Locker to the peer and back, in each mode.
func takeTurnsOnZooKeeper(t *testing.T, conn *zk.Conn, locker interlock.Locker, key string, peer zooKeeperPeer) {
	// waitsFor starts lock, sees it queue and stay there, and has release let it in.
	waitsFor := func(who string, lock, release func() error) {
		t.Helper()
		granted := make(chan error, 1)
		go func() { granted <- lock() }()
		for queued := 0; queued < 30; {
			select {
			case err := <-granted:
				t.Fatalf("%s did not wait while the other held the key: %v", who, err)
			case <-time.After(10 * time.Millisecond):
			}
			if entries, _, _ := conn.Children("/locks/" + key); len(entries) == 2 {
				queued++
			}
		}
		testserver.Must(t, release())
		select {
		case err := <-granted:
			testserver.Must(t, err)
		case <-time.After(30 * time.Second): // half the TTL
			t.Fatalf("%s never got the key", who)
		}
	}

	ctx := t.Context()
	for _, mode := range [][]interlock.LockOption{nil, {interlock.Shared()}} {
		var lease interlock.Lease
		lock := func() (err error) {
			lease, err = locker.Lock(ctx, key, mode...)
			return err
		}
		testserver.Must(t, lock())
		waitsFor("the peer", peer.Lock, func() error { return lease.Unlock(ctx) })
		if _, err := locker.TryLock(ctx, key, mode...); !errors.Is(err, interlock.ErrBusy) {
			t.Fatalf("TryLock while the peer holds the key: %v", err)
		}
		waitsFor("the Locker", lock, peer.Unlock)
		testserver.Must(t, lease.Unlock(ctx))
	}
}

// contendOnZooKeeper has both sides take key as fast as they can.
func contendOnZooKeeper(t *testing.T, locker interlock.Locker, key string, peer zooKeeperPeer) {
	var inside atomic.Int32
	work := func() error {
		defer inside.Add(-1)
		if inside.Add(1) > 1 {
			return errors.New("both hold the key")
		}
		time.Sleep(time.Millisecond)
		return nil
	}
	var sides errgroup.Group
	for _, once := range []func() error{
		func() error {
			return interlock.Do(t.Context(), locker, key, func(context.Context, interlock.Lease) error { return work() })
		},
		func() error {
			if err := peer.Lock(); err != nil {
				return err
			}
			return errors.Join(work(), peer.Unlock())
		},
	} {
		sides.Go(func() (err error) {
			for i := 0; i < 100 && err == nil; i++ {
				err = once()
			}
			return err
		})
	}
	testserver.Must(t, sides.Wait())
}
