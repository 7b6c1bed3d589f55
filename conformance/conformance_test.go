package conformance_test

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/conformance"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/bubble"
	"github.com/interlock-go/interlock/memory"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// bubbleTTL costs nothing in a synctest bubble.
const bubbleTTL = 2 * time.Second

// A build says how to make a Locker over a store. The zero value makes a sound one.
type build struct {
	driver func(driver.Driver) driver.Driver
	locker func(interlock.Locker) interlock.Locker
}

func (b build) open(ctx context.Context, store func(*driver.Config) driver.Driver, opts ...interlock.Option) (interlock.Locker, error) {
	l, err := interlock.Connect(ctx, func(cfg *driver.Config) (driver.Driver, error) {
		if b.driver != nil {
			return b.driver(store(cfg)), nil
		}
		return store(cfg), nil
	}, opts...)
	if err == nil && b.locker != nil {
		l = b.locker(l)
	}
	return l, err
}

// inMemory returns a Harness with Open alone.
func (b build) inMemory(store *memory.Store, opts ...interlock.Option) conformance.Harness {
	opts = append([]interlock.Option{interlock.WithTTL(bubbleTTL)}, opts...)
	return conformance.Harness{Open: func(ctx context.Context) (interlock.Locker, error) {
		return b.open(ctx, store.Driver, opts...)
	}}
}

// bare hides everything but the Locker interface.
func bare(l interlock.Locker) interlock.Locker { return struct{ interlock.Locker }{l} }

func mustPass(t *testing.T, h conformance.Harness) conformance.Report {
	t.Helper()
	report, err := conformance.Check(t.Context(), h, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, r := range report.Failures() {
		t.Errorf("%s: %s", r.Name, r.Detail)
	}
	return report
}

// distant makes each call take rtt.
func distant(rtt time.Duration) func(driver.Driver) driver.Driver {
	return func(d driver.Driver) driver.Driver {
		return &hookedDriver{Driver: d, acquire: delayed(rtt, d.Acquire), renew: delayed(rtt, d.Renew), release: delayed(rtt, d.Release)}
	}
}

func delayed[T any](rtt time.Duration, call batchFunc[T]) batchFunc[T] {
	return func(ctx context.Context, items []T) ([]driver.Result, error) {
		time.Sleep(rtt / 2)
		defer time.Sleep(rtt / 2)
		return call(ctx, items)
	}
}

// unfair admits to no order, and has no notifications.
type unfair struct{ *hookedDriver }

func (d unfair) Info() driver.Info {
	info := d.Driver.Info()
	info.Fair = false
	return info
}

func (unfair) Wait(ctx context.Context, ref driver.Ref) driver.Result {
	return driver.Polled{}.Wait(ctx, ref)
}

func TestSoundLockersPassWithinSixTTLs(t *testing.T) {
	for name, tc := range map[string]struct {
		build
		opts []interlock.Option
	}{
		"Plain":        {},
		"NotExtended":  {build: build{locker: bare}},
		"Distant":      {build: build{driver: distant(bubbleTTL / 100)}},
		"DistantBare":  {build: build{driver: distant(bubbleTTL / 100), locker: bare}},
		"Unfair":       {build: build{driver: func(d driver.Driver) driver.Driver { return unfair{&hookedDriver{Driver: d}} }}},
		"NoLabeler":    {build: build{driver: func(d driver.Driver) driver.Driver { return struct{ driver.Driver }{d} }}},
		"StrictOrder":  {opts: []interlock.Option{interlock.WithStrictOrder()}},
		"ShortestTTL":  {opts: []interlock.Option{interlock.WithTTL(driver.MinTTL)}},
		"TTLOfAMinute": {opts: []interlock.Option{interlock.WithTTL(time.Minute)}},
	} {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				start := time.Now()
				report := mustPass(t, tc.inMemory(new(memory.Store), tc.opts...))
				ttls := float64(time.Since(start)) / float64(report.Guarantees.TTL)
				if t.Logf("took %.1f x TTL", ttls); ttls > 6 {
					t.Fail()
				}
			})
		})
	}
}

func TestMinTokenIsNotTakenForAFastClock(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		least := time.Now().AddDate(1, 0, 0).UnixMicro()
		h := build{}.inMemory(new(memory.Store), interlock.WithMinToken(least))
		h.MinToken = least
		mustPass(t, h)
	})
}

func TestProgressAndReport(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		seen := map[string]conformance.Result{}
		var last [2]int
		report, err := conformance.Check(t.Context(), build{}.inMemory(new(memory.Store)), func(r conformance.Result, done, total int) {
			seen[r.Name], last = r, [2]int{done, total}
		})
		if n := len(report.Results); err != nil || len(seen) != n || last != [2]int{n, n} {
			t.Fatalf("%d results, progress for %d names ending at %v, error %v", n, len(seen), last, err)
		}
		for _, r := range report.Results {
			if r != seen[r.Name] || r.Status == conformance.Skipped && !strings.HasPrefix(r.Detail, "needs Harness.") {
				t.Errorf("the report has %+v, and progress had %+v", r, seen[r.Name])
			}
		}

		var decoded conformance.Report
		text, err := json.Marshal(report)
		if err = errors.Join(err, json.Unmarshal(text, &decoded)); err != nil || !reflect.DeepEqual(decoded, report) {
			t.Errorf("the report does not survive JSON (%v): %s", err, text)
		}
	})
}

func TestCancelledCheckStopsAndHoldsNothing(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		h := build{}.inMemory(new(memory.Store))
		ctx, cancel := context.WithTimeout(t.Context(), bubbleTTL/3)
		defer cancel()
		start := time.Now()
		report, err := conformance.Check(ctx, h, nil)
		if !errors.Is(err, context.DeadlineExceeded) || len(report.Results) == 0 || len(report.Failures()) > 0 {
			t.Errorf("got %+v, %v", report, err)
		}
		if took := time.Since(start); took > bubbleTTL*2/3 {
			t.Errorf("Check took %v", took)
		}
		l, err := h.Open(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		defer l.Close()
		if left, err := l.(interlock.Extended).List(t.Context(), ""); len(left) > 0 || err != nil {
			t.Errorf("the store still has %+v, %v", left, err)
		}
	})
}

func TestTouchesOnlyItsOwnKeys(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var keys sync.Map
		store := new(memory.Store)
		l, err := memory.New(store)
		if err != nil {
			t.Fatal(err)
		}
		defer l.Close()
		bystander, err := l.Lock(t.Context(), "a")
		if err != nil {
			t.Fatal(err)
		}
		mustPass(t, build{driver: onRequest(func(r *driver.Request) { keys.Store(r.Key, nil) })}.inMemory(store))
		for key := range keys.Range {
			if !strings.Contains(key.(string), "conformance-") {
				t.Errorf("the suite asked for the key %q", key)
			}
		}
		if err := bystander.Unlock(t.Context()); err != nil {
			t.Error(err)
		}
	})
}

func TestBadHarness(t *testing.T) {
	if _, err := conformance.Check(t.Context(), conformance.Harness{}, nil); !errors.Is(err, interlock.ErrConfig) {
		t.Errorf("with no Open, got %v", err)
	}
	denied := conformance.Harness{Open: func(context.Context) (interlock.Locker, error) { return nil, interlock.ErrDenied }}
	if _, err := conformance.Check(t.Context(), denied, nil); !errors.Is(err, interlock.ErrDenied) {
		t.Errorf("with an Open that fails, got %v", err)
	}
}

func TestOverANetwork(t *testing.T) {
	t.Parallel()
	conformance.Run(t, build{}.remote(startServer(t)))
}
