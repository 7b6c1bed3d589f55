// Package redistest has the steps that the tests of the Redis family share. Each
// fails the test if it does not succeed.
package redistest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/testserver"
)

// Password is a secret that no error may show.
const Password = "correct-horse-battery"

const patience = 30 * time.Second

// Patient is a context for steps that should succeed, however busy the machine.
func Patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// Keep takes what a constructor returned, and closes it when the test ends.
func Keep[T io.Closer](made T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		testserver.Must(t, err)
		t.Cleanup(func() { _ = made.Close() }) // tests end with stores in any state
		return made
	}
}

// Start returns a new server.
func Start(t *testing.T, args ...string) *testserver.Redis {
	t.Helper()
	return Keep(testserver.StartRedis(args...))(t)
}

// Do runs a command.
func Do(t *testing.T, server *testserver.Redis, command ...string) string {
	t.Helper()
	reply, err := server.Do(command...)
	if err != nil {
		t.Fatalf("%s: %v", command, err)
	}
	return reply
}

// Calls returns how often the server has run each command, in scripts too.
func Calls(t *testing.T, server *testserver.Redis) map[string]int {
	t.Helper()
	calls := map[string]int{}
	for line := range strings.Lines(Do(t, server, "INFO", "commandstats")) {
		name, stats, _ := strings.Cut(strings.TrimPrefix(line, "cmdstat_"), ":")
		var n int
		if _, err := fmt.Sscanf(stats, "calls=%d", &n); err == nil && !strings.HasPrefix(name, "config") {
			calls[name] = n
		}
	}
	return calls
}

// Open returns a Locker.
func Open(t *testing.T, url string) interlock.Extended {
	t.Helper()
	return Keep(interlock.Open(Patient(t), url))(t).(interlock.Extended)
}

// Opener is Open for a conformance.Harness.
func Opener(url string) func(context.Context) (interlock.Locker, error) {
	return func(ctx context.Context) (interlock.Locker, error) { return interlock.Open(ctx, url) }
}

// Driver returns a driver that has not reached its store.
func Driver(t *testing.T, url string) driver.Driver {
	t.Helper()
	u, err := driver.ParseURL(url)
	testserver.Must(t, err)
	d, err := driver.Open(u, driver.NewConfig())
	testserver.Must(t, err)
	t.Cleanup(func() { _ = d.Close(context.Background()) })
	return d
}

// Review returns the verdict on each setting.
func Review(t *testing.T, url string) map[string]driver.Verdict {
	t.Helper()
	findings, err := Driver(t, url).(driver.Reviewer).Review(Patient(t))
	testserver.Must(t, err)
	verdicts := map[string]driver.Verdict{}
	for _, f := range findings {
		if verdicts[f.Setting] = f.Verdict; (f.Advice == "") != (f.Verdict == driver.Fine) {
			t.Errorf("finding %+v: there should be advice unless it is fine", f)
		}
	}
	return verdicts
}

// Lock returns a lease.
func Lock(t *testing.T, l interlock.Locker, key string, opts ...interlock.LockOption) interlock.Lease {
	t.Helper()
	lease, err := l.Lock(Patient(t), key, opts...)
	if err != nil {
		t.Fatalf("Lock(%q): %v", key, err)
	}
	return lease
}

// Unlock ends a lease that was still held.
func Unlock(t *testing.T, lease interlock.Lease) {
	t.Helper()
	if err := lease.Unlock(t.Context()); err != nil {
		t.Fatalf("Unlock(%q): %v", lease.Key(), err)
	}
}

// Queue returns once l waits for key in the store. Call granted for the lease.
func Queue(t *testing.T, l interlock.Extended, key string, opts ...interlock.LockOption) (granted func() interlock.Lease) {
	t.Helper()
	ctx := Patient(t)
	entries := func() int {
		listed, err := l.List(ctx, key)
		testserver.Must(t, err)
		return len(listed)
	}
	before, done := entries(), make(chan error, 1)
	var lease interlock.Lease
	go func() {
		var err error
		lease, err = l.Lock(ctx, key, opts...)
		done <- err
	}()
	Eventually(t, "the waiter is in line", func() bool { return entries() > before })
	return func() interlock.Lease {
		t.Helper()
		if err := <-done; err != nil {
			t.Fatalf("Lock(%q): %v", key, err)
		}
		return lease
	}
}

// Told waits for a holder to hear that it has lost its lease.
func Told(t *testing.T, lease interlock.Lease) {
	t.Helper()
	Eventually(t, "the holder is told", func() bool { return lease.Context().Err() != nil })
	WantError(t, context.Cause(lease.Context()), interlock.ErrLost, "")
}

// Eventually waits until done.
func Eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// WantError checks that err is of a kind, mentions something, and has no Password.
func WantError(t *testing.T, err, kind error, mention string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), mention) || strings.Contains(err.Error(), Password) {
		t.Fatalf("got error %v; want %q with %q and no password", err, kind, mention)
	}
}
