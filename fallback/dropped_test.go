package fallback_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/interlock-go/interlock"
)

// The first store forgets a key and then grants nothing, as a restarted Redis does.
// The switch away from it must not let anyone in before the holder has had its warning.
func TestAForgottenKeyIsNotGrantedElsewhereAtOnce(t *testing.T) {
	for delay := time.Duration(0); delay < ttl/4; delay += ttl / 40 {
		inWorld(t, 2, func(t *testing.T, w *world) {
			a, b := w.open(w.url()), w.open(w.url())
			lease := a.lock("held")
			told := make(chan time.Time, 1)
			context.AfterFunc(lease.Context(), func() { told <- time.Now() })
			b.set(0, refusing)
			time.AfterFunc(delay, func() { w.stores[0].Lose("held") })

			if _, err := b.Lock(t.Context(), "held", interlock.Wait(2*ttl)); err != nil {
				must(t, lease.Err()) // it was copied in time, and rode through
			} else if lease.Err() == nil {
				t.Errorf("forgotten after %v: two holders", delay)
			} else if warning := time.Since(<-told); warning < ttl/5 {
				t.Errorf("forgotten after %v: the holder had %v", delay, warning)
			}
		})
	}
}

// A copy that never reached the second store is missing there, and that is no loss.
func TestACopyThatFailedIsNotALoss(t *testing.T) {
	for delay := time.Duration(0); delay < ttl/2; delay += ttl / 40 {
		inWorld(t, 2, func(t *testing.T, w *world) {
			a := w.open(w.url())
			lease := a.lock("held")
			time.Sleep(ttl / 2)
			a.set(0, refusing)
			a.set(1, grantsNone)
			time.Sleep(delay)

			must(t, lease.Err())
			if err := lease.Unlock(t.Context()); errors.Is(err, interlock.ErrLost) {
				t.Errorf("%v into the switch: %v", delay, err)
			}
		})
	}
}
