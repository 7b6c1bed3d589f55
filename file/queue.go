package file

import (
	"slices"
	"time"
)

// An entry is one attempt, holding its key or waiting for it.
type entry struct {
	id     string
	client string // the entry lives as long as this client does
	shared bool
	token  int64 // zero while it waits
	since  time.Time
	// due is when a waiter must next show that it is awake. After that it is
	// passed over, so that a stopped process does not hold up the line.
	due   time.Time
	owner string
	note  string
}

func (e *entry) held() bool { return e.token != 0 }

// A queue is the entries of one key, in order of arrival.
type queue struct {
	key     string
	entries []*entry
	changed bool
}

func (q *queue) find(id string) *entry {
	if i := slices.IndexFunc(q.entries, func(e *entry) bool { return e.id == id }); i >= 0 {
		return q.entries[i]
	}
	return nil
}

func (q *queue) add(e *entry) { q.entries, q.changed = append(q.entries, e), true }

func (q *queue) remove(matches func(*entry) bool) {
	before := len(q.entries)
	q.entries = slices.DeleteFunc(q.entries, matches)
	q.changed = q.changed || len(q.entries) < before
}

// blockers returns the entries that keep e from the key: those that conflict
// with it and either hold the key or wait ahead of it. e need not be in q.
func (q *queue) blockers(e *entry, now time.Time) []*entry {
	var blockers []*entry
	ahead := true
	for _, other := range q.entries {
		switch {
		case other == e:
			ahead = false
		case e.shared && other.shared:
		case other.held(), ahead && now.Before(other.due):
			blockers = append(blockers, other)
		}
	}
	return blockers
}

// liveBlockers is blockers, after removing the dead ones from its front. One
// live blocker settles the matter, so the rest are not probed.
func (q *queue) liveBlockers(e *entry, now time.Time, alive func(client string) bool) []*entry {
	blockers := q.blockers(e, now)
	for len(blockers) > 0 && !alive(blockers[0].client) {
		q.remove(func(other *entry) bool { return other == blockers[0] })
		blockers = blockers[1:]
	}
	return blockers
}

// pauseBehind is how long a waiter leaves between looks at its key: the longer,
// the further back it is and the longer the key has been held.
func pauseBehind(blockers []*entry, now time.Time) time.Duration {
	const (
		perBlocker, longest = 250 * time.Microsecond, 25 * time.Millisecond
		// In a long line every look costs more, and every turn takes longer.
		shortLine, perLaterWriter = 8, 600 * time.Microsecond
	)
	pause := now.Sub(blockers[0].since).Abs() / 8
	if !blockers[0].held() {
		pause /= 64 // its time in line says little: unless it is stopped, it is about to take the key
	}
	pause = min(pause, longest)
	for i, e := range blockers {
		if pause += perBlocker; i >= shortLine && !e.shared {
			pause += perLaterWriter
		}
	}
	return pause
}
