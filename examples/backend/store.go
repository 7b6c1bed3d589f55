package main

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/interlock-go/interlock/driver"
)

// A store stands for a server. Each method is one atomic step, as a script or a
// transaction would be. It is its own client, since it has no connections.
type store struct {
	driver.Polled
	ttl time.Duration

	mu        sync.Mutex
	queues    map[string][]*entry // holders, then waiters in order
	registers map[string]int64
}

type entry struct {
	driver.Entry
	minToken int64
	expires  time.Time
}

func newStore(ttl time.Duration) *store {
	return &store{ttl: ttl, queues: map[string][]*entry{}, registers: map[string]int64{}}
}

func (s *store) Info() driver.Info {
	return driver.Info{Guarantees: driver.Guarantees{Backend: "example", TTL: s.ttl, Fair: true}}
}

func (s *store) Ping(context.Context) error  { return nil }
func (s *store) Close(context.Context) error { return nil }

// settle drops the entries of key that have expired, and grants those that are next.
func (s *store) settle(key string) []*entry {
	now := time.Now()
	queue := slices.DeleteFunc(s.queues[key], func(e *entry) bool { return !now.Before(e.expires) })
	for i, e := range queue {
		if i > 0 && (!e.Shared || !queue[0].Shared) {
			break
		}
		if !e.Held {
			e.Held, e.Since, e.Token = true, now, max(s.registers[driver.Floor]+1, e.minToken, now.UnixMicro())
			s.registers[driver.Floor] = e.Token
		}
	}
	if s.queues[key] = queue; len(queue) == 0 {
		delete(s.queues, key)
	}
	return queue
}

// extend gives ref's entry the time to live, and says how it stands.
func (s *store) extend(ref driver.Ref, life time.Duration) driver.Result {
	for _, e := range s.settle(ref.Key) {
		if e.Ref != ref {
			continue
		}
		if e.expires = time.Now().Add(life); e.Held {
			return driver.Result{Status: driver.Granted, Token: e.Token}
		}
		return driver.Result{Status: driver.Queued, Retry: 2 * time.Millisecond}
	}
	return driver.Result{Status: driver.Gone}
}

func (s *store) remove(ref driver.Ref) driver.Result {
	if r := s.extend(ref, 0); r.Status == driver.Gone {
		return r
	}
	s.settle(ref.Key)
	return driver.Result{Status: driver.Released}
}

func (s *store) Acquire(_ context.Context, reqs []driver.Request) ([]driver.Result, error) {
	return each(s, reqs, func(req driver.Request) driver.Result {
		if r := s.extend(req.Ref, s.ttl); r.Status != driver.Gone {
			return r // asked again
		}
		e := driver.Entry{Ref: req.Ref, Shared: req.Shared, Owner: req.Owner, Note: req.Note, Since: time.Now()}
		s.queues[req.Key] = append(s.queues[req.Key], &entry{e, req.MinToken, e.Since.Add(s.ttl)})
		r := s.extend(req.Ref, s.ttl)
		if r.Status == driver.Queued && !req.Queue {
			s.remove(req.Ref)
			return driver.Result{Status: driver.Busy}
		}
		return r
	})
}

func (s *store) Renew(_ context.Context, refs []driver.Ref) ([]driver.Result, error) {
	return each(s, refs, func(ref driver.Ref) driver.Result { return s.extend(ref, s.ttl) })
}

func (s *store) Release(_ context.Context, refs []driver.Ref) ([]driver.Result, error) {
	return each(s, refs, s.remove)
}

func (s *store) List(_ context.Context, key string) (entries []driver.Entry, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for k := range s.queues {
		if key == "" || key == k {
			for _, e := range s.settle(k) {
				entries = append(entries, e.Entry)
			}
		}
	}
	return entries, nil
}

func (s *store) Raise(_ context.Context, name string, n int64) (int64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.registers[name]
	if n > old {
		s.registers[name] = n
	}
	return old, nil
}

func each[T any](s *store, items []T, answer func(T) driver.Result) ([]driver.Result, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	results := make([]driver.Result, len(items))
	for i, item := range items {
		results[i] = answer(item)
	}
	return results, nil
}
