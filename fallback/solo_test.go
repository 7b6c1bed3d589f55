package fallback_test

import (
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/fallback"
	"github.com/interlock-go/interlock/memory"
)

func TestOneStoreFailsFastAndRecovers(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world) {
		var log strings.Builder
		a := w.open(w.url(), interlock.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
		w.set(0, blackhole)
		time.Sleep(ttl * 12 / 10)
		began := time.Now()
		if _, err := a.Lock(t.Context(), "key"); !errors.Is(err, interlock.ErrUnavailable) || time.Since(began) > 0 {
			t.Errorf("Lock = %v after %v", err, time.Since(began))
		}
		if s := a.status().Stores[0]; s.Breaker != fallback.Open || s.Err == nil {
			t.Errorf("status: %+v", s)
		}
		w.set(0, healthy)
		time.Sleep(ttl)
		if got := a.details(driver.EventBreaker); !slices.Equal(got, []string{"open", "half-open", "closed"}) {
			t.Errorf("the breaker went %q", got)
		}
		a.expect("key", nil)
		if a.Close(); !strings.Contains(log.String(), `msg="breaker state set" backend=sim detail=open`) {
			t.Errorf("the log is:\n%s", &log)
		}
	})
}

func TestBreakerSettings(t *testing.T) {
	// One request in three fails, three in a row.
	for _, tt := range []struct {
		name, params string
		settings     fallback.Breaker
		opens        bool
	}{
		{name: "default"},
		{name: "ratio", params: "breaker_ratio=0.1", opens: true},
		{name: "ratio in Go", settings: fallback.Breaker{Ratio: 0.1}, opens: true},
		{name: "short window", params: "breaker_ratio=0.1&breaker_window=50ms"},
		{name: "short window in Go", settings: fallback.Breaker{Ratio: 0.1, Window: 50 * time.Millisecond}},
		{name: "failures", settings: fallback.Breaker{Failures: 3}, opens: true},
	} {
		t.Run(tt.name, func(t *testing.T) {
			inWorld(t, 1, func(t *testing.T, w *world) {
				a := w.open("fallback://?"+tt.params+" @0", fallback.WithBreaker(tt.settings))
				for range 4 {
					for _, f := range []fault{healthy, healthy, healthy, healthy, healthy, healthy, grantsNone} { // TryLock asks three times
						w.set(0, f)
						if lease, err := a.TryLock(t.Context(), "key"); err == nil {
							must(t, lease.Unlock(t.Context()))
						}
						time.Sleep(20 * time.Millisecond)
					}
				}
				if opened := len(a.details(driver.EventBreaker)) > 0; opened != tt.opens {
					t.Errorf("opened: %v", opened)
				}
			})
		})
	}
}

func TestBreakerOpenTimeAndProbes(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world) {
		a := w.open(w.url(), fallback.WithBreaker(fallback.Breaker{Failures: 1, Open: 2 * ttl, Probes: 10}))
		w.set(0, grantsNone)
		a.expect("key", interlock.ErrUnavailable)
		w.set(0, healthy)
		for _, want := range []fallback.BreakerState{fallback.Open, fallback.Open, fallback.HalfOpen, fallback.Closed} {
			time.Sleep(ttl * 9 / 10)
			if got := a.status().Stores[0].Breaker; got != want {
				t.Fatalf("the breaker is %s, want %s", got, want)
			}
		}
	})
}

func TestOverlapAllowsTwoHolders(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world) {
		local := driver.NewID()
		a, b := w.open("fallback://?overlap=allow @0 memory://"+local), w.open("fallback:// @0 memory://"+local, fallback.AllowOverlap())
		first := a.lock("key")
		b.expect("key", interlock.ErrBusy)

		b.set(0, refusing)
		second := b.lock("key")
		must(t, errors.Join(first.Err(), second.Err()))
		for backend, g := range map[string]interlock.Guarantees{"sim": first.Guarantees(), "memory": second.Guarantees(), "fallback": a.Guarantees()} {
			if g.Backend != backend || g.Fleet {
				t.Errorf("%s guarantees %+v", backend, g)
			}
		}

		b.set(0, healthy)
		time.Sleep(2 * ttl)
		b.expectActive(0)
		must(t, second.Unlock(t.Context()))
		if memory.Named(local).Lose("key") {
			t.Error("Unlock did not reach the store that granted")
		}
		b.expect("key", interlock.ErrBusy)
	})
}

func TestOverlapStillExcludesWithinAProcess(t *testing.T) {
	inWorld(t, 2, func(t *testing.T, w *world) {
		w.set(0, refusing)
		a := w.open("fallback://?overlap=allow @0 @1")
		held := a.lock("key")
		w.set(0, healthy)
		time.AfterFunc(3*ttl, func() {
			if err := held.Unlock(t.Context()); err != nil {
				t.Error(err)
			}
		})
		began := time.Now()
		if _, err := a.Lock(t.Context(), "key"); err != nil || time.Since(began) < 3*ttl {
			t.Errorf("Lock = %v after %v", err, time.Since(began))
		}
		a.expectActive(0)
	})
}
