// Package driver is the contract between the lock engine and a store.
//
// The engine does everything that is the same on every store: it checks keys,
// queues local callers, batches, retries, keeps the lease clock and cleans up
// after failed calls. A [Driver] only says how its store does each step. Hand
// one to interlock.New, or [Register] it under a URL scheme.
//
// # Entries
//
// Each attempt on a key has an id, and owns at most one entry in the store,
// either holding the key or waiting for it. Conflicting entries never hold
// together, and a waiting exclusive entry holds back later shared ones. An
// entry lives for the TTL after the last Acquire or Renew that named it. Being
// granted by someone else's call neither lengthens nor shortens that life, so
// dead waiters expire together.
//
// Calls can be lost, repeated or late, so each is idempotent on the id. The
// engine never acquires an id again after a [Busy] answer, after releasing it, or
// after the entry may have expired. It releases every attempt whose answers were
// not all Busy or [Refused], and after a [Failed] Acquire it repeats that release
// for two TTLs, in case the request is still on its way. A store whose entries
// live as long as a session must itself remove one that arrives later than that.
//
// # Tokens
//
// A grant's tokens are above all that were granted for the key before (a shared
// grant need only pass the exclusive ones), and above the [Floor] as it stands
// at the grant. They follow the wall clock in microseconds: they may lag it,
// but must not run ahead of it, since the clock is what keeps them rising when
// a store loses its data.
package driver

import (
	"context"
	"time"
)

// Limits on what a Driver is given.
const (
	MaxKey   = 512       // bytes in a key or a register's name
	MaxNote  = 1024      // bytes in a note
	MaxOwner = 256       // bytes in an owner
	MaxTurn  = 256       // tokens asked for in one request
	MaxToken = 1<<53 - 1 // the largest token or register value
)

// Floor names the register that tokens stay above. Its value is at least the
// highest token granted so far in the namespace.
const Floor = ""

// A Driver is one client of one store, in one namespace. It is safe for
// concurrent use.
//
// Every method returns once its context ends; Acquire, Renew and Release need
// only honour the deadline. Those three return one Result for each item, in
// order, or an error that counts as [Failed] for all. An error means an outage,
// and is retried, unless it is [Permanent].
type Driver interface {
	// Info describes the store. It is cheap, does no I/O, and may change once
	// the store has been reached.
	Info() Info

	// Ping reaches the store. The first time, it also prepares the store, and
	// returns ErrUnsupported if its settings would break exclusion. Only Info and
	// Close are called before a Ping has succeeded.
	Ping(ctx context.Context) error

	// Acquire answers Granted, Queued, Busy or Refused, without waiting for a
	// holder. Asked again, it renews the entry and reports how it stands now.
	// The keys in one batch are distinct.
	Acquire(ctx context.Context, reqs []Request) ([]Result, error)

	// Wait blocks until a queued entry may have been granted, and does not miss
	// a release since the entry's last Acquire. It returns the grant if the store
	// pushed it, and otherwise a zero Result, upon which the engine asks again.
	// A store with no notifications embeds [Polled].
	Wait(ctx context.Context, ref Ref) Result

	// Renew checks and extends entries, answering Granted, Queued or Gone. It
	// never creates one, and may run beside other calls on the same id. It is
	// called at every heartbeat, with no refs if there are none, so that a
	// driver can keep a session alive or prune without a timer of its own.
	Renew(ctx context.Context, refs []Ref) ([]Result, error)

	// Release removes entries, this client's or any that List returned, and
	// wakes whoever is next. It answers Gone if it is sure that the entry had
	// vanished before this call, and otherwise Released.
	Release(ctx context.Context, refs []Ref) ([]Result, error)

	// List returns the live entries of key, or of every key if key is empty.
	// Within a key, holders come first, then waiters in order.
	List(ctx context.Context, key string) ([]Entry, error)

	// Raise atomically lifts a lasting register to at least n, and returns what
	// it held before, 0 at first. Raising to 0 reads it and stores nothing.
	// Registers do not share names with keys.
	Raise(ctx context.Context, name string, n int64) (old int64, err error)

	// Close stops the driver's goroutines and closes the connections that it
	// opened, whether or not the store answers. Entries that remain may be
	// removed or left to expire.
	Close(ctx context.Context) error
}

// A Labeler is a Driver that can change what List shows for a holder. Only on
// such a driver does the engine pass a grant among its own waiters, which is what
// makes a hot key fast: when one of them keeps it, Label lets status and break
// see that lease.
type Labeler interface {
	// Label skips entries that no longer exist.
	Label(ctx context.Context, labels []Label) error
}

// A Label is the token and note of the lease that now uses an entry.
type Label struct {
	Ref
	Token int64
	Note  string
}

// Guarantees says what a store promises beyond exclusion and rising tokens.
type Guarantees struct {
	Backend string        `json:"backend"`
	TTL     time.Duration `json:"ttl_ns"`  // what the store granted; the ttl parameter is only a request
	Fleet   bool          `json:"fleet"`   // excludes across hosts
	Durable bool          `json:"durable"` // exclusion survives the store's own failover
	Fair    bool          `json:"fair"`    // Lockers are served in arrival order
}

// Info is what the engine needs to know about a store. Only Guarantees must be set.
type Info struct {
	Guarantees
	Heartbeat time.Duration // between renewals; TTL/4 if zero
	MaxBatch  int           // items in one call; 256 if zero
	Flights   int           // concurrent calls of each kind; 2 if zero
}

// A Ref names one attempt's entry.
type Ref struct {
	Key string // any 1 to MaxKey bytes
	ID  string // see NewID
}

// A Request asks for a key.
type Request struct {
	Ref
	Shared   bool
	Queue    bool   // wait in line if the key is taken, instead of answering Busy
	Tokens   int    // consecutive tokens wanted, 1 to MaxTurn; fewer may be granted
	MinToken int64  // the least acceptable token
	Owner    string // any bytes, for List
	Note     string // any bytes, for List
}

// Status is a store's answer about one entry.
type Status uint8

// The answers. Failed and Refused come with an error.
const (
	Failed   Status = iota // the outcome is unknown
	Refused                // the call certainly changed nothing
	Granted                // the entry holds the key
	Queued                 // the entry waits for the key
	Busy                   // the key is taken, and no entry was made
	Gone                   // there is no such entry
	Released               // there is no such entry any more
)

// A Result is the outcome for one item of a batch.
type Result struct {
	Status Status
	Err    error

	// Token is the first of Tokens consecutive tokens, when Acquire or Wait
	// grants. Zero Tokens means one.
	Token  int64
	Tokens int

	// Expires is the earliest moment, derived from time.Now, at which the store
	// could drop the entry. Zero means one TTL after the call began or, from
	// Wait, no change. The holder is told of a loss TTL/4 before it. A later
	// answer never shortens it, not even the grant.
	Expires time.Time

	// Retry, with Queued, is how soon to ask again if Wait stays silent. Zero
	// means a slow poll. The engine spaces out repeated asks regardless.
	Retry time.Duration

	// Guarantees, with a grant, replaces the driver's own for that lease.
	Guarantees *Guarantees
}

// An Entry is a holder or a waiter, as List reports it. One made by another
// lock library has only what the store can tell about it.
type Entry struct {
	Ref
	Held   bool
	Shared bool
	Token  int64 // zero unless Held
	Owner  string
	Note   string
	Since  time.Time // of the grant where the store records it, else of arrival
}

// Polled gives a Driver the Wait of a store without notifications. Such a
// driver sets [Result.Retry].
type Polled struct{}

// Wait blocks until the engine's next poll.
func (Polled) Wait(ctx context.Context, _ Ref) Result {
	<-ctx.Done()
	return Result{}
}
