package workload

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/interlock-go/interlock/internal/bubble"
	"github.com/interlock-go/interlock/memory"
)

// inBubble runs test on a fake clock.
func inBubble(t *testing.T, test func(*testing.T)) {
	hold = func(d time.Duration) error { time.Sleep(d); return nil }
	defer func() { hold = pauseExactly }()
	bubble.Test(t, test)
}

func TestHoldIsNeverShort(t *testing.T) {
	began := time.Now()
	if err := pauseExactly(3 * time.Millisecond); err != nil || time.Since(began) < 3*time.Millisecond {
		t.Errorf("it returned %v after %v", err, time.Since(began))
	}
}

func TestRunMeasuresAFairLock(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		var store memory.Store
		clients, err := Open(Fleet.Clients, func() (Client, error) {
			l, err := memory.New(&store)
			return Interlock{l}, err
		})
		if err != nil {
			t.Fatal(err)
		}
		defer Close(clients)
		r := Run(t.Context(), clients, Fleet, time.Second)
		// Sixteen take turns at 1 ms each, so each waits for the other fifteen.
		if r.Ops < 999 || r.Ops > 1001 || r.P50.Round(time.Millisecond) != 15*time.Millisecond || r.Fairness < 0.99 || r.Overlaps+r.Failures > 0 {
			t.Errorf("got %+v", r)
		}
	})
}

// noLock lets everyone in, or nobody.
type noLock struct{ err error }

func (l noLock) Lock(context.Context, string, bool) (Held, error) { return l, l.err }
func (noLock) Unlock(context.Context) error                       { return nil }
func (noLock) Close() error                                       { return nil }

func TestRunCatchesOverlapsAndFailures(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := Run(t.Context(), []Client{noLock{}, noLock{errors.New("down")}}, HotHold, 50*time.Millisecond)
		if r.Overlaps == 0 || r.Failures == 0 || r.Problem != "down" || r.Fairness > 0.51 {
			t.Errorf("got %+v", r)
		}
	})
}

func TestQuantilesAreWithinTwoPercent(t *testing.T) {
	for d := time.Duration(1); d < time.Hour; d = d*3/2 + 1 {
		var h histogram
		h.add(0)
		h.add(d)
		if got := h.quantile(0.99); got < d || got > d+d/50 {
			t.Errorf("%v came back as %v", d, got)
		}
	}
}
