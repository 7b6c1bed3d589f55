package config_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/config"
	"github.com/interlock-go/interlock/conformance"
	"github.com/interlock-go/interlock/driver"
	_ "github.com/interlock-go/interlock/file"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, routes ...config.Route) interlock.Extended {
	t.Helper()
	locker, err := (&config.Config{Routes: routes}).Open(t.Context())
	check(t, err)
	t.Cleanup(func() { check(t, locker.Close()) })
	return locker.(interlock.Extended)
}

func storeURL(t *testing.T, name string) string { return "memory://" + t.TempDir() + name }

func TestConformance(t *testing.T) {
	text := fmt.Sprintf("default: %s?ttl=2s\nroutes:\n", storeURL(t, "default"))
	for _, prefix := range []string{"a", "a/", ".", "conformance-"} { // the suite's keys start with these
		text += fmt.Sprintf("- prefix: %q\n  url: %s?ttl=2s\n", prefix, storeURL(t, prefix))
	}
	c, err := config.Parse([]byte(text))
	check(t, err)
	conformance.Run(t, conformance.Harness{
		Open:       func(ctx context.Context) (interlock.Locker, error) { return c.Open(ctx) },
		OpenStrict: func(ctx context.Context) (interlock.Locker, error) { return c.Open(ctx, interlock.WithStrictOrder()) },
		Scratch:    true,
	})
}

func TestLongestPrefixWins(t *testing.T) {
	c := config.Config{Routes: []config.Route{
		{Prefix: "a/b", URL: storeURL(t, "long")}, {URL: storeURL(t, "default")}, {Prefix: "a", URL: storeURL(t, "short")},
	}}
	router := open(t, c.Routes...)
	for key, want := range map[string]int{"a/b": 0, "a/b/c": 0, "A": 1, "ba": 1, "a": 2, "a/": 2, "a/c": 2} {
		if got := c.Route(key); got.URL != c.Routes[want].URL {
			t.Errorf("%s takes %v, want %v", key, got, c.Routes[want])
		}
		_, err := router.Lock(t.Context(), key)
		check(t, err)
		_, err = router.Raise(t.Context(), key, 7)
		check(t, err)
		for i, route := range c.Routes {
			direct := open(t, config.Route{URL: route.URL})
			_, err := direct.TryLock(t.Context(), key)
			mark, _ := direct.Raise(t.Context(), key, 0)
			if errors.Is(err, interlock.ErrBusy) != (i == want) || (mark == 7) != (i == want) {
				t.Errorf("%s in the store of %v: %v, register %d", key, route, err, mark)
			}
		}
	}
}

func TestListAndFloorCoverEveryStoreOnce(t *testing.T) {
	shared := storeURL(t, "shared")
	router := open(t, config.Route{URL: shared}, config.Route{Prefix: "b", URL: shared + "?ttl=5s"}, config.Route{Prefix: "a", URL: storeURL(t, "own")})
	floor := time.Now().Add(time.Hour).UnixMicro()
	_, err := router.Raise(t.Context(), driver.Floor, floor)
	check(t, err)
	want := []string{"a", "b", "c"}
	for _, key := range want {
		lease, err := router.Lock(t.Context(), key)
		check(t, err)
		if lease.Token() <= floor {
			t.Errorf("%s has token %d, under the floor", key, lease.Token())
		}
	}
	entries, err := router.List(t.Context(), "")
	check(t, err)
	if !slices.EqualFunc(entries, want, func(e driver.Entry, key string) bool { return e.Key == key }) {
		t.Errorf("listed %+v", entries)
	}
}

func TestGuaranteesAreTheWeakest(t *testing.T) {
	router := open(t, config.Route{URL: storeURL(t, "")}, config.Route{Prefix: "f", URL: "file://" + t.TempDir() + "?ttl=3s"})
	if got, want := router.Guarantees(), (interlock.Guarantees{Backend: "memory,file", TTL: 3 * time.Second}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestEachRouteKeepsItsRequirement(t *testing.T) {
	url := storeURL(t, "")
	c := config.Config{Routes: []config.Route{
		{URL: storeURL(t, "default")}, {Prefix: "a", URL: url}, {Prefix: "b", URL: url, Require: []interlock.Trait{interlock.Fleet}},
	}}
	if _, err := c.Open(t.Context()); !errors.Is(err, interlock.ErrUnsupported) || !strings.Contains(err.Error(), `route "a"`) {
		t.Errorf("got %v, want ErrUnsupported that names the store", err)
	}
}
