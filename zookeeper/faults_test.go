package zookeeper

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/faultproxy"
	"github.com/interlock-go/interlock/internal/testserver"
)

func sprung(t *testing.T, trap *faultproxy.Trap) {
	t.Helper()
	select {
	case <-trap.Sprung():
	case <-time.After(slack):
		t.Fatal("the request never came")
	}
}

// The requests that name the key are a wrong guess at its parent, the create, the
// read of the queue, the watch, and then polls.
func TestALostReplyLeavesNoOrphan(t *testing.T) {
	for skip := range 5 {
		t.Run(fmt.Sprint("request ", skip), func(t *testing.T) {
			direct := newSite(t)
			s, proxy := direct.proxied()
			a, conn := s.open(longTTL), direct.dial(longTTL)
			holder := zk.NewLock(conn, s.path("orders"), zk.WorldACL(zk.PermAll))
			check(t, holder.Lock())

			first := proxy.DropReply(faultproxy.Match{Contains: "/orders", Skip: skip})
			granted := make(chan error, 1)
			var lease interlock.Lease
			go func() {
				var err error
				lease, err = a.Lock(t.Context(), "orders", interlock.Wait(2*slack))
				granted <- err
			}()
			sprung(t, first)
			sprung(t, proxy.DropReply(faultproxy.Match{Contains: "/orders"})) // again, during recovery
			check(t, holder.Unlock())
			check(t, <-granted)
			if nodes := children(t, conn, s.path("orders")); len(nodes) != 1 {
				t.Errorf("the holder has the nodes %q", nodes)
			}
			check(t, lease.Unlock(t.Context()))
			if nodes := children(t, conn, s.path("orders")); len(nodes) != 0 {
				t.Errorf("%q are left", nodes)
			}
		})
	}
}

func TestAReleaseCannotOvertakeALateCreate(t *testing.T) {
	direct := newSite(t)
	s, proxy := direct.proxied()
	d, req := s.driver(), request("orders")
	trap := proxy.HoldRequest(faultproxy.Match{Contains: "/orders"})
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		<-trap.Sprung()
		cancel()
	}()
	_, err := d.Acquire(ctx, []driver.Request{req})
	wantErr(t, err, context.Canceled)

	time.AfterFunc(100*time.Millisecond, trap.Release)
	release(t, d, req)
	acquire(t, direct.driver(), request("orders"), driver.Granted)
}

// wantToldFirst cuts the holder off, and checks that it hears before the next is granted.
func wantToldFirst(t *testing.T, holder, next interlock.Locker, cut func()) {
	t.Helper()
	lease := lock(t, holder, "k")
	told := make(chan time.Time, 1)
	context.AfterFunc(lease.Context(), func() { told <- time.Now() })
	cut()
	successor := lock(t, next, "k")
	grantedAt := time.Now()
	wantErr(t, lease.Err(), interlock.ErrLost)
	if at := <-told; at.After(grantedAt) {
		t.Errorf("the holder was told %v after the next grant", at.Sub(grantedAt))
	}
	if successor.Token() <= lease.Token() {
		t.Errorf("token %d came after %d", successor.Token(), lease.Token())
	}
}

func TestTheGrantedTimeoutRules(t *testing.T) {
	direct, _ := ownSite(t, testserver.ZooKeeperOptions{Config: []string{"minSessionTimeout=2000", "maxSessionTimeout=2000"}})
	openers := map[string]func(site) interlock.Locker{
		"clamped up":   func(s site) interlock.Locker { return s.open(time.Second) },
		"clamped down": func(s site) interlock.Locker { return s.open(longTTL) },
		"the user's":   func(s site) interlock.Locker { return s.borrow(s.dial(longTTL)) },
	}
	for name, open := range openers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			direct := site{t, direct.addr, driver.NewID()}
			s, proxy := direct.proxied()
			holder := open(s)
			if got := holder.Guarantees().TTL; got != 2*time.Second {
				t.Errorf("the TTL is %v", got)
			}
			wantToldFirst(t, holder, direct.open(ttl), func() { proxy.Stall(faultproxy.Both) })
			proxy.Heal()
		})
	}
}

func TestHandshakesDoNotKeepADeafHoldersKey(t *testing.T) {
	direct := newSite(t)
	s, proxy := direct.proxied()
	holder := s.open(ttl)
	wantToldFirst(t, holder, direct.open(ttl), func() { proxy.Stall(faultproxy.Replies) })
	proxy.Heal()
	lock(t, holder, "on a new session")
}

// Under -race, this finds the client's race between a reply and setting its watches again.
func TestReconnectingWhileBusyKeepsWatches(t *testing.T) {
	direct := newSite(t)
	s, proxy := direct.proxied()
	holder, waiter, other, d := request("k"), request("k"), direct.driver(), s.driver()
	acquire(t, other, holder, driver.Granted)
	acquire(t, d, waiter, driver.Queued)

	busy, stop := context.WithCancel(t.Context())
	defer stop()
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for busy.Err() == nil {
				_, _, _ = d.conn.Exists("/") // some are cut off
			}
		})
	}
	for range 300 {
		accepted := proxy.Stats().Accepted
		proxy.Reset()
		eventually(t, "it is back", func() bool { return proxy.Stats().Accepted > accepted && d.barrier() == nil })
	}
	stop()
	callers.Wait()

	release(t, other, holder)
	ctx, cancel := context.WithTimeout(t.Context(), slack)
	defer cancel()
	if r := d.Wait(ctx, waiter.Ref); r.Status != driver.Granted {
		t.Errorf("Wait gave %+v", r)
	}
}

// Its node excludes others until the session expires, so the holder's lease may run its course.
func TestAnAbandonedSessionsHolderIsNotCalledGone(t *testing.T) {
	d, req := newSite(t).driver(), request("k")
	acquire(t, d, req, driver.Granted)
	d.link.abandoned.Store(d.conn.SessionID())
	results, err := d.Renew(t.Context(), []driver.Ref{req.Ref})
	check(t, err)
	wantErr(t, results[0].Err, errAbandoned)
}

func TestTokensRiseAfterTheServerLosesItsData(t *testing.T) {
	s, server := ownSite(t, testserver.ZooKeeperOptions{})
	l := s.open(ttl)
	before := lock(t, l, "k")
	check(t, server.Wipe())
	if after := lock(t, l, "k"); after.Token() <= before.Token() {
		t.Errorf("token %d came after %d", after.Token(), before.Token())
	}
	wantErr(t, before.Err(), interlock.ErrLost)
}

func TestADeletedNamespaceIsMadeAgain(t *testing.T) {
	s := newSite(t)
	l := s.open(ttl)
	before := lock(t, l, "k")
	check(t, s.driver().Purge(t.Context()))
	if after := lock(t, l, "k"); after.Token() <= before.Token() {
		t.Errorf("token %d came after %d", after.Token(), before.Token())
	}
	wantErr(t, before.Err(), interlock.ErrLost)
}

func TestASpoiltCounterStopsGrantsButNotReleases(t *testing.T) {
	s := newSite(t)
	d, held := s.driver(), request("k")
	acquire(t, d, held, driver.Granted)
	_, err := s.dial(longTTL).Create(s.path("@tokens/junk"), nil, zk.FlagPersistent, zk.WorldACL(zk.PermAll))
	check(t, err)
	wantErr(t, acquire(t, d, request("other"), driver.Failed).Err, driver.ErrUnsupported)
	d.prepared.Store(nil) // as when the minute is up
	release(t, d, held)
}
