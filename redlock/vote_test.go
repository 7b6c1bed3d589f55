package redlock_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/faultproxy"
	rt "github.com/interlock-go/interlock/internal/redisnode/redistest"
	"github.com/interlock-go/interlock/internal/testserver"
)

// One server's floor is far ahead of every clock, so only writing it back can
// carry it to a majority that lacks that server.
func TestTokensRiseAcrossMajorities(t *testing.T) {
	t.Parallel()
	servers := start(t, 3)
	rt.Do(t, servers[0], "SET", "interlock:{}floor", "5000000000000000")
	last := int64(5e15)
	for _, absent := range []int{2, 0, 1, 0, 2} {
		links, addrs := proxied(t, servers)
		links[absent].Refuse()
		l := rt.Open(t, slowURL(addrs...))
		lease := rt.Lock(t, l, "k")
		if lease.Token() <= last {
			t.Fatalf("without server %d, token %d follows %d", absent, lease.Token(), last)
		}
		last = lease.Token()
		if entries, err := l.List(t.Context(), "k"); err != nil || len(entries) != 1 || entries[0].Token != last {
			t.Errorf("List = %+v, %v; want the holder, with token %d", entries, err, last)
		}
		rt.Unlock(t, lease)
	}
}

func TestLockAndUnlockAreOneCallEach(t *testing.T) {
	t.Parallel()
	servers := start(t, 3)
	l := rt.Open(t, slowURL(servers.Addrs()...))
	const pairs = 100
	for range pairs {
		rt.Unlock(t, rt.Lock(t, l, "k"))
	}
	for _, server := range servers {
		// Only a label reads the floor with GET; a release reads its lock.
		if reads := rt.Calls(t, server)["get"]; reads > pairs+pairs/10 {
			t.Errorf("%d locks made %d reads: tokens are being written back", pairs, reads)
		}
	}
}

func TestMajorityOfMessagesGrants(t *testing.T) {
	t.Parallel()
	servers := start(t, 3)
	links, addrs := proxied(t, servers)
	held := rt.Lock(t, rt.Open(t, slowURL(servers.Addrs()...)), "k")
	awaitLocks(t, 3, servers...)
	waiter, req := rt.Driver(t, slowURL(addrs...)), driver.Request{Ref: driver.Ref{Key: "k", ID: "waiter"}, Queue: true, Tokens: 1}
	rt.Eventually(t, "the waiter listens to every server", func() bool {
		listening := 0
		for _, server := range servers {
			if rt.Do(t, server, "PUBSUB", "CHANNELS") != "" {
				listening++
			}
		}
		time.Sleep(100 * time.Millisecond)
		results, err := waiter.Acquire(rt.Patient(t), []driver.Request{req})
		return err == nil && results[0].Status == driver.Queued && results[0].Retry == 0 && listening == len(servers)
	})
	for _, link := range links {
		link.Stall(faultproxy.Requests)
	}
	rt.Unlock(t, held)
	var pushed driver.Result
	rt.Eventually(t, "the grant is pushed", func() bool {
		pushed = waiter.Wait(rt.Patient(t), req.Ref)
		return pushed.Status == driver.Granted
	})
	if pushed.Token <= held.Token() || pushed.Expires.IsZero() {
		t.Errorf("pushed %+v after token %d", pushed, held.Token())
	}
}

// splitVote returns three Lockers. Whatever each sends reaches only a server of its
// own, until heal.
func splitVote(t *testing.T, servers testserver.RedisGroup) (lockers []interlock.Locker, heal func()) {
	var stalled []*faultproxy.Proxy
	for own := range servers {
		links, addrs := proxied(t, servers)
		l := rt.Open(t, slowURL(addrs...))
		rt.Unlock(t, rt.Lock(t, l, "warm"))
		lockers = append(lockers, l)
		for i, link := range links {
			if i != own {
				link.Stall(faultproxy.Requests)
				stalled = append(stalled, link)
			}
		}
	}
	return lockers, func() {
		awaitLocks(t, len(servers), servers...)
		for _, link := range stalled {
			link.Heal()
		}
	}
}

func TestSplitVoteResolves(t *testing.T) {
	t.Parallel()
	servers := start(t, 3)
	lockers, heal := splitVote(t, servers)
	var contenders sync.WaitGroup
	var inside sync.Mutex
	for _, l := range lockers {
		ctx := rt.Patient(t)
		contenders.Go(func() {
			err := interlock.Do(ctx, l, "k", func(context.Context, interlock.Lease) error {
				if !inside.TryLock() {
					return errors.New("two holders")
				}
				defer inside.Unlock()
				time.Sleep(20 * time.Millisecond)
				return nil
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
	heal()
	contenders.Wait()
	awaitLocks(t, 0, servers...)
}

func TestSplitTriesLeaveAtMostOneHolder(t *testing.T) {
	t.Parallel()
	servers := start(t, 3)
	lockers, heal := splitVote(t, servers)
	leases := make(chan interlock.Lease, len(lockers))
	var contenders sync.WaitGroup
	for _, l := range lockers {
		contenders.Go(func() {
			if lease, err := l.TryLock(t.Context(), "k"); err == nil {
				leases <- lease
			} else if !errors.Is(err, interlock.ErrBusy) {
				t.Error(err)
			}
		})
	}
	heal()
	contenders.Wait()
	if close(leases); len(leases) > 1 {
		t.Errorf("%d tries won", len(leases))
	}
	for lease := range leases {
		rt.Unlock(t, lease)
	}
	awaitLocks(t, 0, servers...)
}

func TestRegisterThatWasReadStaysRead(t *testing.T) {
	t.Parallel()
	servers := start(t, 3)
	rt.Do(t, servers[0], "SET", "interlock:{}register:mark", "7") // left by a call that failed
	for _, absent := range []int{2, 0} {
		links, addrs := proxied(t, servers)
		links[absent].Refuse()
		if got, err := rt.Open(t, slowURL(addrs...)).Raise(t.Context(), "mark", 0); got != 7 || err != nil {
			t.Errorf("without server %d, Raise = %d, %v", absent, got, err)
		}
	}
}
