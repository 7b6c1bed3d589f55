// Package conformance tests that a Locker keeps Interlock's promises.
//
// Call [Run] from a test, or [Check] from a program. The suite uses only the
// Locker's public methods, on keys that it makes up, so it suits any
// implementation and can run against a store that is in use.
//
// A pass is evidence, not proof. Safety is checked exactly: every lease that
// the suite takes is compared with every other on its key. Time limits have
// slack, which grows with the store's round-trip time and with any CPU
// starvation that the suite measures while it waits.
package conformance

import (
	"context"
	"testing"

	"github.com/interlock-go/interlock"
)

// A Harness gives the suite a store. Only Open is needed, and the suite then
// takes under 6 x TTL. Each further field switches on further cases.
//
// The functions are called concurrently. All Lockers must be of the same store,
// namespace and TTL. The suite closes them.
type Harness struct {
	// Open returns a new, independent client of the store.
	Open func(ctx context.Context) (interlock.Locker, error)

	// OpenVia is Open for a client that reaches each server at route(addr) in
	// place of addr, a host and port. Call route for each address in a URL, or
	// from a dial hook for addresses that the client discovers. The suite puts a
	// faulty network there, and no traffic may go round it.
	OpenVia func(ctx context.Context, route func(addr string) string) (interlock.Locker, error)

	// OpenStrict is Open with order=strict. Where the store is not Fair, it must
	// fail with ErrUnsupported.
	OpenStrict func(ctx context.Context) (interlock.Locker, error)

	// OpenDenied is Open with wrong credentials.
	OpenDenied func(ctx context.Context) (interlock.Locker, error)

	// Password is the one that OpenDenied sends. No error may show it.
	Password string

	// Lose removes the holder of key from the store without telling it, as a
	// flush would, and touches no other key. Without it the suite uses
	// [interlock.Extended], where the Locker has that.
	Lose func(ctx context.Context, key string) error

	// Outage makes the store unavailable to every client until end is called. It
	// stands in for OpenVia on a store with no network. Its cases run one at a time.
	Outage func() (end func())

	// Restart stops the store, starts it at the same address, and returns once it
	// answers. The store must keep its data, or wait out the leases that it forgot.
	// Nothing else runs meanwhile.
	Restart func(ctx context.Context) error

	// Scratch says that nothing else uses the namespace, so the suite may take
	// keys too short to be made unique, such as "a" and "..".
	Scratch bool

	// FailsFast says that Lock may return ErrUnavailable in place of riding out an
	// outage, as it does behind a circuit breaker.
	FailsFast bool

	// MinToken is the min_token that Open sets, if any.
	MinToken int64

	// Parallel is how many cases run at once; the default is 12. The suite has
	// three clients of its own, and a case opens one more, or rarely three.
	Parallel int
}

// Run runs each case as a subtest of t, so that -run can select them. Cases run
// concurrently, whatever -parallel is.
func Run(t *testing.T, h Harness) {
	t.Helper()
	_, err := runSuite(t.Context(), h, func(name string, run func() Result) {
		t.Run(name, func(t *testing.T) {
			switch r := run(); r.Status {
			case Failed:
				t.Error(r.Detail)
			case Skipped:
				t.Skip(r.Detail)
			}
		})
	})
	if err != nil {
		t.Fatal(err)
	}
}
