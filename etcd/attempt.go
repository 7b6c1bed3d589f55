package etcd

import (
	"hash/maphash"
	"math/rand/v2"
	"time"

	"github.com/interlock-go/interlock/driver"
)

// An attempt is what this client knows of one of its entries, from before the
// entry is first sent until it is certainly gone. There is one for each held
// lease, so it is kept small.
type attempt struct {
	driver.Request
	session *session
	since   int64   // Unix microseconds of arrival, and then of the grant
	keep    instant // until when the engine may count on it

	created int64    // the entry's create revision; zero until it has been seen
	blocker *blocker // while it waits
	token   int64    // the first of the grant
	label   int64    // the token that List is to show
	slot    int32
	strays  int32 // requests to make the entry that may still be on their way
	tokens  int16
	leaving bool // a request that deletes it has been sent
}

// An instant is a reading of the monotonic clock, in a third of a Time's size.
type instant time.Duration

var origin = time.Now()

func instantOf(t time.Time) instant { return instant(t.Sub(origin)) }

// A blocker is the nearest entry ahead that conflicts with a waiter.
type blocker struct {
	path    string
	created int64
	seenAt  int64 // a revision at which it was there
}

func (a *attempt) granted() bool { return a.token != 0 }

func (a *attempt) path() string {
	return entryPath(a.session.layout.queue(a.Key), a.Shared, a.session.lease, int(a.slot))
}

func (a *attempt) value() string {
	return record{id: a.ID, owner: a.Owner, note: a.Note, since: time.UnixMicro(a.since), token: a.label}.encode()
}

// standing answers for an entry that was just seen in the store.
func (a *attempt) standing() driver.Result {
	expires := a.session.expires()
	a.keep = max(a.keep, instantOf(expires))
	if a.granted() {
		return driver.Result{Status: driver.Granted, Token: a.token, Tokens: int(a.tokens), Expires: expires}
	}
	return driver.Result{Status: driver.Queued, Expires: expires}
}

// join starts the attempt afresh, with a path of its own in sess.
//
// Paths are used again as soon as they are free. etcd keeps every deleted path in
// its index until the next compaction, and walks them all to read a queue, so a
// new path for each attempt would slow a busy key down without limit.
func (a *attempt) join(sess *session) {
	for slots, taken := int32(1), true; taken; slots = min(2*slots, 1<<29) {
		a.slot = rand.Int32N(slots)
		_, taken = sess.seats[a.seat()]
	}
	sess.seats[a.seat()] = struct{}{}
	a.session, a.strays = sess, 0
	a.restart()
}

var seatSeed = maphash.MakeSeed()

// seat stands for the key and slot. A collision only makes join choose another slot.
func (a *attempt) seat() uint64 { return maphash.String(seatSeed, a.Key) + uint64(a.slot) }

// restart sends an attempt whose entry is gone to the back of the queue.
func (a *attempt) restart() { a.created, a.token, a.label, a.blocker = 0, 0, 0, nil }

// forget drops an attempt that has no entry and can get none. The caller holds mu.
func (s *store) forget(a *attempt) {
	if s.attempts[a.ID] != a {
		return
	}
	delete(s.attempts, a.ID)
	delete(s.unlabelled, a)
	if a.session != nil {
		delete(a.session.seats, a.seat())
	}
}
