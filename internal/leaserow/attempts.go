package leaserow

import (
	"sync"
	"time"

	"github.com/interlock-go/interlock/driver"
)

// An attempt is what this client remembers of one of its entries.
type attempt struct {
	expires time.Time // by the last write that was acknowledged; zero before the first
	granted bool
	crowded bool // its row, when last read
	pace    pace
}

// attempts tracks entries from their first Acquire to their Release, and keeps
// the Waker and the mailboxes in step.
type attempts struct {
	waker     Waker
	mailboxes *driver.Mailboxes

	mu   sync.Mutex
	byID map[string]*attempt
}

// open returns what is known of an entry, and whether it has been asked for before.
func (t *attempts) open(id string) (_ attempt, known bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if a, known := t.byID[id]; known {
		return *a, true
	}
	t.byID[id] = &attempt{}
	t.mailboxes.Open(id)
	return attempt{}, false
}

// find is open for an attempt that may be over, or another client's.
func (t *attempts) find(id string) (_ attempt, known bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if a := t.byID[id]; a != nil {
		return *a, true
	}
	return attempt{}, false
}

// update changes an attempt, unless a Release has overtaken the call that has news of it.
func (t *attempts) update(id string, expires time.Time, change func(*attempt)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if a := t.byID[id]; a != nil {
		if expires.After(a.expires) {
			a.expires = expires
		}
		change(a)
	}
}

func (t *attempts) granted(id string, latest attempt, awaited bool) {
	t.update(id, latest.expires, func(a *attempt) {
		a.granted, a.crowded = true, latest.crowded
		t.mailboxes.Close(id)
		t.waker.Held(id, awaited)
	})
}

// queued returns how soon the waiter at place should ask again, or 0 if it will be woken.
func (t *attempts) queued(r row, place int, expires time.Time) (retry time.Duration) {
	id := r.line[place].id
	t.update(id, expires, func(a *attempt) {
		a.granted, a.crowded = false, r.crowded()
		t.mailboxes.Open(id)
		retry = a.pace.nextPoll(r, place)
		if t.waker.Queued(id, r.line.blocker(place)) {
			retry = 0
		}
	})
	return retry
}

func (t *attempts) renewed(id string, expires time.Time, seen sighting) {
	t.update(id, expires, func(a *attempt) {
		if a.crowded = seen.row.crowded(); a.granted {
			t.waker.Held(id, seen.awaited)
		}
	})
}

func (t *attempts) close(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.byID, id)
	t.mailboxes.Close(id)
	t.waker.Left(id)
}
