package zookeeper

import (
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"
)

// idleLimit is how long a key's node outlasts its use. Deleting it at once would
// cost more, and fail zk.Lock, which gives up if it vanishes three times.
const idleLimit = 500 * time.Millisecond

// A parent is the node of a key that this client uses or has just used.
type parent struct {
	path  string
	state atomic.Int32 // a guess, which the server corrects by rejecting it
	users int32
}

// The states of a parent.
const (
	missing = iota
	present // it may hold another program's data, so it is neither written nor deleted
	blank
)

func (p *parent) saw(stat *zk.Stat) {
	if stat.DataLength == 0 && stat.EphemeralOwner == 0 {
		p.state.Store(blank)
	} else {
		p.state.Store(present)
	}
}

// parents holds them by key, under the store's mutex.
type parents struct {
	used map[string]*parent
	idle map[string]idleParent
}

type idleParent struct {
	*parent
	since time.Time
}

func newParents() parents { return parents{map[string]*parent{}, map[string]idleParent{}} }

func (ps parents) use(paths layout, key string) *parent {
	p := ps.used[key]
	if p == nil {
		if p = ps.idle[key].parent; p == nil {
			p = &parent{path: paths.key(key)}
		}
		delete(ps.idle, key)
		ps.used[key] = p
	}
	p.users++
	return p
}

func (ps parents) leave(key string) {
	p := ps.used[key]
	if p.users--; p.users > 0 {
		return
	}
	delete(ps.used, key)
	if p.state.Load() == blank {
		ps.idle[key] = idleParent{p, time.Now()}
	}
}

// sweep deletes the nodes of keys that have been idle for age, and reports whether
// others remain. They are containers, so the server reaps any that it misses.
func (s *store) sweep(age time.Duration) (more bool) {
	if s.conn.State() != zk.StateHasSession {
		return true
	}
	var due txn
	cutoff := time.Now().Add(-age)
	s.mu.Lock()
	for key, p := range s.parents.idle {
		if !p.since.After(cutoff) {
			due = append(due, &zk.DeleteRequest{Path: p.path, Version: anyVersion})
			delete(s.parents.idle, key)
		}
	}
	if more = len(s.parents.idle) > 0; !more {
		s.parents.idle = map[string]idleParent{} // a map keeps the room that it once needed
	}
	s.mu.Unlock()

	_ = s.commitEach(due) // one that is not empty falls to the client that is using it
	return more
}
