package memory

import (
	"sync"
	"time"

	"github.com/interlock-go/interlock/driver"
)

// A Store holds locks for any number of Lockers in one process. Its methods
// cause faults, for tests. The zero value is ready to use.
type Store struct {
	mu         sync.Mutex
	down       bool
	namespaces map[string]*namespace
}

// A namespace holds the keys, and the registers, of the Lockers that share it.
type namespace struct {
	queues    map[string]*queue
	entries   map[driver.Ref]*entry
	floor     int64 // set by Raise: every grant is above it
	retired   int64 // the highest token of any key that has been forgotten
	highest   int64 // the highest token of all
	registers map[string]int64
	swept     time.Time
}

var named sync.Map // name -> *Store

// Named returns the store behind memory://name.
func Named(name string) *Store {
	s, _ := named.LoadOrStore(name, &Store{})
	return s.(*Store)
}

// SetDown starts or ends an outage, during which every call to the store fails.
// It keeps its data, so leases outlast an outage shorter than TTL/4, and are
// lost in one longer than 0.75 x TTL.
func (s *Store) SetDown(down bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.down = down
}

// Lose removes the holders of key, in every namespace, as an operator or a
// failover might. Their leases end with ErrLost within TTL/3, and the next
// waiter is granted the key at once. It reports whether there were any.
func (s *Store) Lose(key string) (found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, ns := range s.namespaces {
		if q := ns.queues[key]; q != nil {
			found = found || !q.holders.Empty()
			for holder := range q.holders.All() {
				ns.remove(holder)
			}
			ns.promote(q, time.Now())
		}
	}
	return found
}

func (s *Store) namespace(name string) *namespace {
	ns := s.namespaces[name]
	if ns == nil {
		ns = &namespace{queues: map[string]*queue{}, entries: map[driver.Ref]*entry{}, registers: map[string]int64{}}
		if s.namespaces == nil {
			s.namespaces = map[string]*namespace{}
		}
		s.namespaces[name] = ns
	}
	return ns
}
