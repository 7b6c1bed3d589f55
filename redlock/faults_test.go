package redlock_test

import (
	"errors"
	"testing"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/internal/faultproxy"
	rt "github.com/interlock-go/interlock/internal/redisnode/redistest"
	"github.com/interlock-go/interlock/internal/testserver"
)

func TestStalledMinorityIsNotWaitedFor(t *testing.T) {
	t.Parallel()
	servers := start(t, 3)
	links, addrs := proxied(t, servers)
	a, b := rt.Open(t, slowURL(addrs...)), rt.Open(t, slowURL(addrs...))
	links[0].Stall(faultproxy.Both)
	for range 600 { // more calls than a lane keeps
		rt.Unlock(t, rt.Lock(t, a, "other"))
	}
	held := rt.Lock(t, a, "k")
	_, err := b.TryLock(rt.Patient(t), "k")
	rt.WantError(t, err, interlock.ErrBusy, "")
	granted := rt.Queue(t, b, "k")
	rt.Unlock(t, held)
	rt.Unlock(t, granted())

	links[0].Heal()
	testserver.Must(t, errors.Join(a.Ping(t.Context()), b.Ping(t.Context())))
	awaitLocks(t, 0, servers...)
}

func TestNoMajorityIsAnOutageAndLeavesNothing(t *testing.T) {
	t.Parallel()
	servers := start(t, 3)
	l := rt.Open(t, slowURL(servers.Addrs()...))
	servers[0].Kill()
	servers[1].Kill()
	_, err := l.TryLock(t.Context(), "k")
	if rt.WantError(t, err, interlock.ErrUnavailable, "no majority"); errors.Is(err, interlock.ErrBusy) {
		t.Errorf("an outage is reported as busy: %v", err)
	}
	awaitLocks(t, 0, servers[2])
	testserver.Must(t, errors.Join(servers[0].Start(), servers[1].Start()))
}

func TestSlowServerEndsUpWithNoKey(t *testing.T) {
	t.Parallel()
	servers := start(t, 3)
	links, addrs := proxied(t, servers)
	l := rt.Open(t, slowURL(addrs...))

	late := links[0].HoldRequest(faultproxy.Match{Contains: "interlock:k"})
	rt.Unlock(t, rt.Lock(t, l, "k"))
	<-late.Sprung()
	late.Release()
	testserver.Must(t, servers[0].Await("1", "EXISTS", "interlock:{}floor"))
	awaitLocks(t, 0, servers...)

	held := rt.Lock(t, l, "k")
	awaitLocks(t, 3, servers...)
	links[0].Refuse()
	rt.Unlock(t, held)
	awaitLocks(t, 1, servers...)
	links[0].Heal()
	awaitLocks(t, 0, servers...)
}

func TestRenewalNeedsAMajorityThatKeptTheLock(t *testing.T) {
	t.Parallel()
	servers := start(t, 3)
	lease := rt.Lock(t, rt.Open(t, urlOf(servers.Addrs()...)), "k")
	awaitLocks(t, 3, servers...)
	testserver.Must(t, servers[0].Restart())
	time.Sleep(ttl)
	if err := lease.Err(); err != nil {
		t.Fatalf("lost with a minority: %v", err)
	}
	testserver.Must(t, servers[1].Restart())
	rt.Told(t, lease)
}

func TestRestartedServerDoesNotVote(t *testing.T) {
	t.Parallel()
	servers := start(t, 3)
	const params = "ttl=2s&restart_wait=2s"
	aLinks, aAddrs := proxied(t, servers)
	bLinks, bAddrs := proxied(t, servers)
	aLinks[2].Refuse()
	bLinks[0].Refuse()
	a, b := rt.Open(t, urlWith(params, aAddrs...)), rt.Open(t, urlWith(params, bAddrs...))
	rt.Unlock(t, rt.Lock(t, b, "k"))
	forgotten := rt.Lock(t, a, "k")

	servers[1].Kill()
	killed := time.Now()
	testserver.Must(t, servers[1].Start())
	next := rt.Lock(t, b, "k")
	if waited := time.Since(killed); waited < ttl || forgotten.Err() == nil || next.Token() <= forgotten.Token() {
		t.Errorf("granted %v after the restart, with token %d; the old lease has token %d and error %v",
			waited, next.Token(), forgotten.Token(), forgotten.Err())
	}
}
