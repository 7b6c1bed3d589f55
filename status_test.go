package interlock_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/interlock-go/interlock"
)

func summary(keys []interlock.KeyStatus) (text string) {
	for _, s := range keys {
		text += fmt.Sprintf("%s:%d+%d ", s.Key, len(s.Holders), len(s.Waiters))
	}
	return text
}

func TestStatusGroupsByKey(t *testing.T) {
	inWorld(t, func(w *world) {
		lockers := w.fleet(3)
		w.hold(lockers[0], "b", interlock.Shared())
		w.hold(lockers[1], "b", interlock.Shared())
		w.queue(lockers[2], "b")
		w.hold(lockers[0], "a")
		for key, want := range map[string]string{"": "a:1+0 b:2+1 ", "b": "b:2+1 ", "c": ""} {
			keys, err := interlock.Status(w.Context(), lockers[0], key)
			if w.expect(err); summary(keys) != want {
				w.Errorf("the status of %q is %q, want %q", key, summary(keys), want)
			}
		}
	})
}

func TestWatchYieldsChangesAndOutlastsAnOutage(t *testing.T) {
	inWorld(t, func(w *world) {
		lockers := w.fleet(2)
		steps := []func(){
			func() { w.store.SetDown(true) },
			func() { w.store.SetDown(false) },
			func() { _, _ = lockers[0].Lock(w.Context(), "k") },
			func() { _ = lockers[1].Close() },
		}
		for i, step := range steps {
			time.AfterFunc(time.Duration(i+1)*time.Second, step)
		}
		var seen []string
		for keys, err := range interlock.Watch(w.Context(), lockers[1], "k") {
			switch {
			case errors.Is(err, interlock.ErrUnavailable):
				seen = append(seen, "down")
			case errors.Is(err, interlock.ErrClosed):
				seen = append(seen, "closed")
			default:
				seen = append(seen, summary(keys))
			}
		}
		if want := []string{"", "down", "", "k:1+0 ", "closed"}; !slices.Equal(seen, want) {
			w.Errorf("saw %q, want %q", seen, want)
		}
	})
}

func TestBreakFreesOnlyTheHolderWithTheToken(t *testing.T) {
	inWorld(t, func(w *world) {
		lockers := w.fleet(3)
		stuck := w.hold(lockers[0], "k")
		waiter := w.queue(lockers[1], "k")
		w.expect(interlock.Break(w.Context(), lockers[2], "k", stuck.Token()+1), interlock.ErrNotHeld)
		w.expect(interlock.Break(w.Context(), lockers[2], "k", stuck.Token()))
		next := w.granted(waiter)
		w.expect(interlock.Break(w.Context(), lockers[2], "k", stuck.Token()), interlock.ErrNotHeld)
		time.Sleep(ttl / 3)
		w.expect(stuck.Err(), interlock.ErrLost)
		w.free(next)
	})
}

// Within a Locker the key passes on with no word to the store, which shows the
// old token for a while.
func TestBreakSparesTheNextHolderOfATurn(t *testing.T) {
	inWorld(t, func(w *world) {
		lockers := w.fleet(2)
		blocker := w.hold(lockers[1], "k")
		first, second := w.queue(lockers[1], "k"), w.queue(lockers[1], "k")
		w.free(blocker)
		old := w.granted(first)
		w.free(old)
		next := w.granted(second)
		if shown := w.entries("k")[0].Token; shown != old.Token() {
			w.Fatalf("the store shows token %d, so the key did not pass in a turn", shown)
		}
		w.expect(interlock.Break(w.Context(), lockers[0], "k", old.Token()), interlock.ErrNotHeld)
		w.free(next)
	})
}
