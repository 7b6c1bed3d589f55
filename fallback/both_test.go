package fallback_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/internal/bubble"
)

// A fleet under load and faults is restarted one process at a time: from the old
// store to both, and then to the new one.
func TestRollingMove(t *testing.T) {
	for seed := range uint64(max(*seeds/10, 4)) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				w := newWorld(t, 2, seed)
				w.ahead[int(seed%2)] = time.Hour
				s := &simulation{world: w, audit: newAudit(t), tally: &tally{}}
				stops := []func(){func() {}, func() {}, func() {}}
				for _, url := range []string{"@0", "both:// @0 @1", "@1"} {
					for slot := range stops {
						stops[slot]()
						p := w.open(url)
						ctx, cancel := context.WithCancel(t.Context())
						var workers sync.WaitGroup
						workers.Go(func() { s.work(ctx, p) })
						workers.Go(func() { s.work(ctx, p) })
						stops[slot] = func() {
							cancel()
							workers.Wait()
							p.Close()
						}
						store := w.intN(2)
						p.set(store, fault(w.intN(int(faultKinds))))
						time.Sleep(w.upTo(ttl))
						p.set(store, healthy)
					}
					time.Sleep(ttl * 3 / 2)
				}
				for _, stop := range stops {
					stop()
				}
				if s.tally.grants.Load() < 3 {
					t.Error("hardly anything was granted")
				}
			})
		})
	}
}

func TestBothCarriesOverWhatItNeverLocked(t *testing.T) {
	inWorld(t, 2, func(t *testing.T, w *world) {
		w.ahead[0] = time.Hour
		old, mover := w.open("@0"), w.open("both:// @0 @1")
		expectRaise(t, old, 7, 0)
		time.Sleep(ttl)
		last := old.token("key")
		expectRaise(t, mover, 0, 7)
		time.Sleep(ttl / 4)

		moved := w.open("@1")
		expectRaise(t, moved, 0, 7)
		if token := moved.token("key"); token <= last {
			t.Errorf("token %d after %d", token, last)
		}
	})
}

func TestBothHoldsNothingHalfway(t *testing.T) {
	inWorld(t, 2, func(t *testing.T, w *world) {
		old, mover, moved := w.open("@0"), w.open("both:// @0 @1"), w.open("@1")
		held := moved.lock("key")
		mover.expect("key", interlock.ErrBusy)
		old.expect("key", nil)
		must(t, interlock.Break(t.Context(), mover.Locker, "key", held.Token()))

		for _, f := range []fault{refusing, deaf} {
			mover.set(1, f)
			mover.expect("key", interlock.ErrUnavailable)
			old.token("key")
		}
	})
}
