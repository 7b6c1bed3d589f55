package fallback_test

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/fallback"
	"github.com/interlock-go/interlock/memory"
)

func TestRefusals(t *testing.T) {
	config, unsupported := interlock.ErrConfig, interlock.ErrUnsupported
	for _, tt := range []struct {
		fleet, url string
		kind       error
		says       string
	}{
		{"", "fallback://", config, "followed by a blank"},
		{"", "fallback://redis://u:secret@host", config, ""},
		{"", "fallback://host @0", config, "followed by a blank"},
		{"", "fallback:// @0 @1 @2 @3 @4 @5", config, "the most is 5"},
		{"", "both:// @0", config, "the old one and then the new one"},
		{"", "both:// @0 fallback://", config, "nested"},
		{"", "fallback:// @0 nosuch://x", config, `store 2: invalid configuration: unknown scheme "nosuch"`},
		{"", "fallback:// @0 @1?tll=1s", config, `unknown parameter "tll"`},
		{"", "fallback://?overlap=yes @0 memory://x", config, "use deny or allow"},
		{"", "fallback://?breaker_ratio=2 @0", config, "breaker_ratio"},
		{"", "fallback://?breaker_probes=0 @0", config, "breaker_probes"},
		{"", "fallback://?breaker_open=0s @0", config, "breaker_open"},
		{"", "both://?overlap=allow @0 @1", config, "unknown parameter"},
		{"", "fallback://?namespace=" + strings.Repeat("n", 120) + " @0 @1", config, "the most is 119"},
		{"", "fallback:// @0 @0", config, "listed twice"},
		{"", "fallback:// @0 @00", config, "listed twice"},
		{"", "both:// @0 @00", config, "listed twice"},
		{"", "fallback:// @0 memory://x", unsupported, "overlap=allow"},
		{"", "fallback:// memory://x @0", unsupported, "host-local"},
		{"", "fallback://?order=strict @0 @1", unsupported, "order=strict"},
		{"", "both:// @0 @1?order=strict", unsupported, "order=strict"},
		{"", "fallback://?overlap=allow @0?require=fleet @1", unsupported, "require=fleet"},
		{"fallback:// @0 @1", "fallback:// @1 @0", config, "different order"},
		{"fallback:// @0 @1", "fallback:// @0 @2", config, "lists a different store 2"},
		{"fallback:// @0 @1", "fallback:// @2 @1", config, "lists a different store 1"},
		{"fallback:// @0 @1", "fallback:// @0 @1 @2", config, "the same stores"},
		{"fallback:// @0 @1", "fallback:// @0?namespace=other @1", config, `"sim/other sim/interlock"`},
	} {
		t.Run(tt.url, func(t *testing.T) {
			inWorld(t, 6, func(t *testing.T, w *world) {
				if tt.fleet != "" {
					member := w.open(tt.fleet)
					defer member.expect("key", nil)
				}
				_, err := w.tryOpen(tt.url)
				if !errors.Is(err, tt.kind) || !strings.Contains(err.Error(), tt.says) || strings.Contains(err.Error(), "secret") {
					t.Errorf("Open = %v; want %v, saying %q", err, tt.kind, tt.says)
				}
			})
		})
	}
}

func TestADifferentListIsFoundOutLater(t *testing.T) {
	inWorld(t, 3, func(_ *testing.T, w *world) {
		w.set(0, refusing)
		a, b := w.open("fallback:// @0 @1"), w.open("fallback:// @0 @2")
		b.set(0, refusing)
		w.set(0, healthy)
		time.Sleep(ttl)
		b.set(0, healthy)
		time.Sleep(ttl)
		a.expect("key", nil)
		b.expect("key", interlock.ErrConfig)
	})
}

func TestAStoppedFleetCanChangeItsList(t *testing.T) {
	inWorld(t, 3, func(t *testing.T, w *world) {
		must(t, w.open("fallback:// @0 @1").Close())
		w.open("fallback:// @1 @2 @0").expect("key", nil)
	})
}

func TestAFleetStartsAllAtOnce(t *testing.T) {
	inWorld(t, 3, func(t *testing.T, w *world) {
		var starts sync.WaitGroup
		began := time.Now()
		for range 10 {
			starts.Go(func() { w.open(w.url()) })
		}
		if starts.Wait(); time.Since(began) > ttl/20 {
			t.Errorf("it took %v", time.Since(began))
		}
	})
}

func TestAStoreThatLostItsDataIsTheSameStore(t *testing.T) {
	inWorld(t, 2, func(t *testing.T, w *world) {
		w.open(w.url())
		must(t, w.stores[0].Driver(&driver.Config{Namespace: "interlock.fallback"}).(driver.Purger).Purge(t.Context()))
		w.open(w.url()).expect("key", nil)
	})
}

func TestWrongCredentialsForASpareStoreFailOpen(t *testing.T) {
	inWorld(t, 3, func(t *testing.T, w *world) {
		w.set(2, denying)
		if _, err := w.tryOpen(w.url()); !errors.Is(err, interlock.ErrDenied) || !strings.Contains(err.Error(), "store 3") {
			t.Errorf("Open = %v", err)
		}
	})
}

func TestSettingsOfTheStores(t *testing.T) {
	inWorld(t, 2, func(t *testing.T, w *world) {
		const minToken = 4e15
		a := w.open("fallback://?ttl=8s @0?min_token=4000000000000000 @1?ttl=5s&owner=me")
		if g := a.Guarantees(); g != (interlock.Guarantees{Backend: "fallback", TTL: 5 * time.Second, Fleet: true}) {
			t.Errorf("guarantees %+v", g)
		}
		a.lock("key")
		if e := w.entries(0, "interlock")[0]; e.Token < minToken || e.Owner != "me" {
			t.Errorf("the entry is %+v", e)
		}
	})
}

func TestPurgeAndReviewReachEveryStore(t *testing.T) {
	_, a := startRedis(t)
	second, b := startRedis(t)
	u, err := driver.ParseURL(join("fallback://", direct, a, b))
	must(t, err)
	d, err := driver.Open(u, driver.NewConfig())
	must(t, err)
	defer d.Close(t.Context())

	findings, err := d.(driver.Reviewer).Review(t.Context())
	must(t, err)
	if first, last := findings[0].Setting, findings[len(findings)-1].Setting; !strings.HasPrefix(first, "store 1 (redis): ") || !strings.HasPrefix(last, "store 2") {
		t.Errorf("the findings run from %q to %q", first, last)
	}
	must(t, d.Ping(t.Context()))
	_, err = d.Raise(t.Context(), "mark", 1)
	must(t, errors.Join(err, d.(driver.Purger).Purge(t.Context())))
	if left, err := second.Do("KEYS", "*"); err != nil || strings.Contains(left, "interlock") {
		t.Errorf("left after Purge: %q, %v", left, err)
	}
}

func TestStatusOfAnotherLocker(t *testing.T) {
	plain, err := memory.New(&memory.Store{})
	must(t, err)
	defer plain.Close()
	if _, ok := fallback.StatusOf(plain); ok {
		t.Error("a plain Locker has a status")
	}
}
