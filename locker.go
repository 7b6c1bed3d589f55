// Package interlock provides distributed locks with one interface over many
// stores. Every lease renews itself, carries a fencing token, and says when it
// has been lost.
//
// A lock cannot stop a paused process from waking up and writing. Pass
// [Lease.Token] to whatever the lock protects, and have it refuse a token below
// one that it has seen. Exclusion also assumes that clocks run at nearly the
// same rate, and that the store keeps the writes it acknowledged: see
// [Guarantees].
//
// Importing a backend's package registers its URL schemes with [Open]; package
// all registers every one.
package interlock

import (
	"context"

	"github.com/interlock-go/interlock/driver"
)

// A Locker takes locks in one store. It is safe for concurrent use, and its
// goroutines exclude each other just as separate processes do. A key is any 1
// to 512 bytes, compared exactly.
type Locker interface {
	// Lock waits for key, riding out outages, until ctx ends. The error then
	// matches ctx's, and also ErrBusy or ErrUnavailable. A call that fails holds
	// nothing. ctx bounds the wait only, never the lease.
	Lock(ctx context.Context, key string, opts ...LockOption) (Lease, error)

	// TryLock is Lock, but returns ErrBusy instead of waiting for a holder, and
	// ErrUnavailable within TTL/2 if the store does not answer.
	TryLock(ctx context.Context, key string, opts ...LockOption) (Lease, error)

	// Guarantees says what the store promises.
	Guarantees() Guarantees

	// Close ends every lease and wakes every waiter, with ErrClosed. It releases
	// the key of a running Do only after its function has returned. If the store
	// or such a function takes too long, it returns ErrUnavailable within TTL/2
	// and leaves the rest to expire.
	Close() error
}

// A Lease is one hold on one key. It is renewed until it is unlocked or lost.
type Lease interface {
	Key() string

	// Token is the fencing token: above that of every earlier lease on the key
	// that conflicts with this one, and below 2^53.
	Token() int64

	// Context has the values of the context given to Lock. It ends with the
	// lease, and its cause matches ErrLost, ErrReleased or ErrClosed. A holder
	// that is cut off from the store hears at least TTL/5 before anyone else can
	// be granted the key.
	Context() context.Context

	// Err is nil while the lease is held, and from then on the cause of its end.
	// It reads the clock, so it is right even straight after a pause.
	Err() error

	// Guarantees are those of the store that granted the lease.
	Guarantees() Guarantees

	// Unlock ends the lease and frees the key, even if ctx has ended. It returns
	// ErrLost if the lease had been lost, and ErrUnavailable if the store has not
	// confirmed within TTL/2; the lease is over regardless. Called again, it
	// repeats its first answer.
	Unlock(ctx context.Context) error
}

// Guarantees says what a store promises beyond exclusion and rising tokens.
type Guarantees = driver.Guarantees

// Extended is what recipes and operators need beyond Locker. Every Locker made
// by this module has it; given one that does not, they return ErrUnsupported.
// Each method makes one attempt, and gives up after TTL/2 or five seconds,
// whichever is longer.
type Extended interface {
	Locker

	// Ping checks that the store answers.
	Ping(ctx context.Context) error

	// List returns the holders and waiters of key, or of every key if it is empty.
	List(ctx context.Context, key string) ([]driver.Entry, error)

	// Evict removes an entry that List returned, and reports whether it was
	// still there. Its holder is told within TTL/3.
	Evict(ctx context.Context, ref driver.Ref) (bool, error)

	// Raise lifts a lasting register to at least n, and returns what it held
	// before. Names follow the rules for keys.
	Raise(ctx context.Context, name string, n int64) (old int64, err error)
}
