package etcd

import (
	"math/rand/v2"
	"time"

	"github.com/interlock-go/interlock/driver"
)

// An attempt is what this client knows of one of its entries, from before the
// entry is first sent until it is certainly gone.
type attempt struct {
	driver.Request
	session *session
	path    string
	since   time.Time // of arrival, and then of the grant
	keep    time.Time // until when the engine may count on it

	created int64 // the entry's create revision; zero until it has been seen
	strays  int   // requests to make the entry that may still be on their way
	leaving bool  // a request that deletes it has been sent

	blocker blocker // while it waits
	token   int64   // the first of the grant
	tokens  int
	label   int64 // the token that List is to show
}

// A blocker is the nearest entry ahead that conflicts with a waiter.
type blocker struct {
	path    string
	created int64
	seenAt  int64 // a revision at which it was there
}

func (a *attempt) granted() bool { return a.token != 0 }

func (a *attempt) value() string {
	return record{id: a.ID, owner: a.Owner, note: a.Note, since: a.since, token: a.label}.encode()
}

// standing answers for an entry that was just seen in the store.
func (a *attempt) standing() driver.Result {
	expires := a.session.expires()
	if expires.After(a.keep) {
		a.keep = expires
	}
	if a.granted() {
		return driver.Result{Status: driver.Granted, Token: a.token, Tokens: a.tokens, Expires: expires}
	}
	return driver.Result{Status: driver.Queued, Expires: expires}
}

// join starts the attempt afresh, with a path of its own in sess.
//
// Paths are used again as soon as they are free. etcd keeps every deleted path in
// its index until the next compaction, and walks them all to read a queue, so a
// new path for each attempt would slow a busy key down without limit.
func (a *attempt) join(sess *session, l layout) {
	queue := l.queue(a.Key)
	for slots, taken := 1, true; taken; slots *= 2 {
		a.path = entryPath(queue, a.Shared, sess.lease, rand.IntN(slots))
		_, taken = sess.paths[a.path]
	}
	sess.paths[a.path] = struct{}{}
	a.session, a.strays = sess, 0
	a.restart()
}

// restart sends an attempt whose entry is gone to the back of the queue.
func (a *attempt) restart() { a.created, a.token, a.label, a.blocker = 0, 0, 0, blocker{} }

// forget drops an attempt that has no entry and can get none. The caller holds mu.
func (s *store) forget(a *attempt) {
	if s.attempts[a.ID] != a {
		return
	}
	delete(s.attempts, a.ID)
	delete(s.unlabelled, a)
	if a.session != nil {
		delete(a.session.paths, a.path)
	}
}
