package etcd

import (
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"pgregory.net/rapid"

	"github.com/interlock-go/interlock/driver"
)

func TestTokensFollowTheClockFromBehind(t *testing.T) {
	t.Parallel()
	opened := time.Now().UnixMicro()
	d := newSite(t).store()
	last := opened - 1
	turn := func() {
		t.Helper()
		req := request("k")
		req.Tokens = driver.MaxTurn
		r := acquire(t, d, req, driver.Granted)
		if now := time.Now().UnixMicro(); r.Token <= last || r.Token > now {
			t.Fatalf("token %d follows %d, at %d", r.Token, last, now)
		}
		last = r.Token + int64(r.Tokens) - 1
		release(t, d, req.Ref, driver.Released)
	}
	for range 100 {
		turn()
	}

	time.Sleep(2 * maxLag)
	beat := time.Now().UnixMicro()
	must(t, d.Ping(t.Context()))
	if turn(); last < beat {
		t.Errorf("after a pause, token %d is behind the heartbeat at %d", last, beat)
	}
}

// However fast turns come and whatever else writes, the mark stays with the clock.
func TestMeterNeverRunsAhead(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		now := time.UnixMicro(1_800_000_000_000_000)
		floor := reading{base: now.UnixMicro() - 1, created: 1, revision: 1, sent: now}
		m := newMeter(floor)
		for _, micros := range rapid.SliceOfN(rapid.Int64Range(10, 2_000_000), 1, 200).Draw(t, "gaps") {
			now = now.Add(time.Duration(micros) * time.Microsecond)
			if m.lagging() || m.affordsBlock(now) {
				floor.base, floor.blocks = m.baseFor(m.least), floor.blocks+1
			}
			floor.revision, floor.sent = floor.revision+1, now
			m.update(floor)
			if floor.mark() > now.UnixMicro()+1 {
				t.Fatalf("the mark is %d ahead", floor.mark()-now.UnixMicro())
			}
		}
	})
}

func TestQueuedEntryIsGrantedAboveALaterFloor(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	a, b := s.store(), s.store()
	holder, waiter := request("k"), request("k")
	held := acquire(t, a, holder, driver.Granted)
	acquire(t, b, waiter, driver.Queued)
	high := held.Token + time.Hour.Microseconds()
	if old, err := a.Raise(t.Context(), driver.Floor, high); err != nil || old < held.Token {
		t.Fatalf("the floor was %d (%v) after token %d", old, err, held.Token)
	}
	release(t, a, holder.Ref, driver.Released)
	if r := b.Wait(within(t, promptly), waiter.Ref); r.Status != driver.Granted || r.Token <= high {
		t.Errorf("got %+v under a floor of %d", r, high)
	}
}

func TestTokensRiseAfterTheFloorIsDeleted(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	d, req := s.store(), request("a")
	req.MinToken = time.Now().Add(time.Hour).UnixMicro()
	first := acquire(t, d, req, driver.Granted)
	_, err := s.client().Delete(t.Context(), "/"+s.namespace+"/", clientv3.WithPrefix())
	must(t, err)
	if second := acquire(t, d, request("a"), driver.Granted); first.Token < req.MinToken || second.Token <= first.Token {
		t.Errorf("tokens %d and %d, with a least of %d", first.Token, second.Token, req.MinToken)
	}
}

func TestRegisters(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	d, client := s.store(), s.client()
	for _, name := range []string{driver.Floor, "r"} {
		if old, err := d.Raise(t.Context(), name, 0); old != 0 || err != nil || len(s.stored(client, "")) > 0 {
			t.Fatalf("reading %q gave %d, %v, or stored something", name, old, err)
		}
	}
	for _, step := range []struct{ n, old int64 }{{9, 0}, {10, 9}, {10, 10}, {2, 10}, {driver.MaxToken, 10}, {0, driver.MaxToken}} {
		if old, err := d.Raise(t.Context(), "r", step.n); old != step.old || err != nil {
			t.Fatalf("raising to %d gave %d, %v; want %d", step.n, old, err, step.old)
		}
	}
	_, err := client.Put(t.Context(), d.layout.floor(), "not a number")
	must(t, err)
	wantError(t, d.Ping(t.Context()), driver.ErrUnsupported)
}
