package leaserow

import (
	"context"
	"os"

	"github.com/interlock-go/interlock/driver"
)

// A Database is what differs between SQL servers. Each method that writes is one
// statement that commits by itself, so a client that vanishes leaves no row locked.
//
// The rows of a batch are distinct, and sorted so that batches do not deadlock.
// No string in them needs escaping in SQL, in JSON or in an array. One is Crowded
// if its line had CrowdedLine bytes when last read, so that many may be writing to it.
type Database interface {
	driver.Reviewer

	// Prepare refuses an unsafe server, and makes sure of the schema.
	Prepare(ctx context.Context) (durable bool, err error)

	// Query and Exec run a statement that every server understands.
	Query(ctx context.Context, statement string) (rows [][]string, err error)
	Exec(ctx context.Context, statement string) error
	// Quote returns the literal for text that needs no escaping.
	Quote(text string) string
	// Clock returns the expression for the server's time, in Unix microseconds.
	Clock() string

	// Join appends entries to lines, and reserves their tokens. For each it
	// returns the first token if it knows that the entry is new and holds the key,
	// and otherwise 0.
	Join(ctx context.Context, arrivals []Arrival) (tokens []int64, err error)
	// Leave cuts entries from lines, and reports which were certainly not there.
	Leave(ctx context.Context, departures []Departure) (gone []bool, err error)
	// Patch edits lines, keeps their rows for another TTL, and counts those that changed.
	Patch(ctx context.Context, patches []Patch) (changed int, err error)
	// Prune deletes those of the rows that are idle and have no token above floor.
	Prune(ctx context.Context, names []string, floor int64) error
	// Raise lifts a register to at least n, and returns what it held.
	Raise(ctx context.Context, name string, n int64) (old int64, err error)

	Close(ctx context.Context) error
}

// An Arrival is an entry without the three numbers that the server fills in. It is
// appended unless the line has Mark already, or has MaxLine bytes, or has Conflict
// when Queue is false. Unless it is Crowded, CrowdedLine may stand for MaxLine.
type Arrival struct {
	Name     string
	Mark     string // what comes before the numbers
	Tail     string // what comes after them
	Conflict string // found in every entry that excludes this one, and in no other
	Queue    bool
	Tokens   int
	MinToken int64
	Crowded  bool
}

// A Departure names the entry that starts with Mark.
type Departure struct {
	Name, Mark string
	Crowded    bool
}

// A Patch is 1 to maxEdits changes to one line.
type Patch struct {
	Name    string
	Edits   []Edit
	Crowded bool
}

// An Edit replaces a part of one entry, if that part still reads as it did.
type Edit struct{ Old, New string }

// maxEdits bounds how deeply a statement nests.
const maxEdits = 32

// A Waker spares waiters their polling, by posting to their mailboxes. Its
// methods do not block. Exclusion never depends on it.
type Waker interface {
	// Queued says that an entry waits for the one called blocker, and reports
	// whether the waiter will be woken.
	Queued(id, blocker string) bool
	// Held says that an entry holds its key, and whether anyone waits for it.
	Held(id string, awaited bool)
	// Left says that an entry is no more.
	Left(id string)
	Close()
}

// NoWaker leaves waiters to poll.
type NoWaker struct{}

func (NoWaker) Queued(_, _ string) bool { return false }
func (NoWaker) Held(string, bool)       {}
func (NoWaker) Left(string)             {}
func (NoWaker) Close()                  {}

// Vars gives the SQL that stands for each $name in a statement.
type Vars map[string]string

// Expand fills in statement from the first of vars to have each name. Statements
// are sent as plain text: that takes one round trip on any pool and any pooler.
func Expand(statement string, vars ...Vars) string {
	return os.Expand(statement, func(name string) string {
		for _, v := range vars {
			if sql, ok := v[name]; ok {
				return sql
			}
		}
		panic("leaserow: no value for $" + name)
	})
}
