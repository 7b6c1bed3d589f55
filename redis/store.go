package redis

import (
	"context"
	"sync/atomic"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/redisnode"
)

// A store is the driver, over any topology.
type store struct {
	settings
	topology  topology
	clustered bool
	scripts   redisnode.Scripts
	crew      *redisnode.Crew
	inbox     *redisnode.Inbox // nil on a cluster
	mail      driver.Mailboxes

	replicated atomic.Bool // grants have had to wait for replicas
}

func newStore(settings settings, t topology) *store {
	s := &store{settings: settings, topology: t, crew: redisnode.NewCrew()}
	_, s.clustered = t.(*cluster)
	s.scripts = redisnode.NewScripts(redisnode.NewLayout(s.namespace, s.clustered), s.Settings, 0)
	if !s.clustered {
		s.inbox = s.newInbox(s.solePrimary)
	}
	if watched, ok := t.(*sentinel); ok {
		watched.watch(s.crew)
	}
	return s
}

func (s *store) Info() driver.Info {
	return driver.Info{Guarantees: driver.Guarantees{Backend: "redis", TTL: s.TTL, Fleet: true, Fair: true}}
}

func (s *store) Acquire(ctx context.Context, reqs []driver.Request) ([]driver.Result, error) {
	asks := make([]redisnode.Ask, len(reqs))
	for i, req := range reqs {
		asks[i].Request = req
		if req.Queue {
			s.mail.Open(req.ID)
		}
	}
	results := send(ctx, s, s.runAcquires, asks, func(a redisnode.Ask) string { return a.Key }, s.scripts.Acquire)
	for i, req := range reqs {
		r := &results[i]
		r.Tokens = min(r.Tokens, req.Tokens)
		if r.Status != driver.Queued {
			s.mail.Close(req.ID)
		}
	}
	return results, nil
}

func (s *store) Wait(ctx context.Context, ref driver.Ref) driver.Result {
	r := s.mail.Wait(ctx, ref)
	if r.Status == driver.Granted {
		s.mail.Close(ref.ID)
	}
	return r
}

func (s *store) Renew(ctx context.Context, refs []driver.Ref) ([]driver.Result, error) {
	return send(ctx, s, s.run, refs, keyOfRef, s.scripts.Renew), nil
}

func (s *store) Release(ctx context.Context, refs []driver.Ref) ([]driver.Result, error) {
	for _, ref := range refs {
		s.mail.Close(ref.ID)
	}
	return send(ctx, s, s.run, refs, keyOfRef, s.scripts.Release), nil
}

func (s *store) Label(ctx context.Context, labels []driver.Label) error {
	word := func(labels []driver.Label, _ int64) redisnode.Call { return s.scripts.Label(labels, 1) }
	for _, r := range send(ctx, s, s.run, labels, func(l driver.Label) string { return l.Key }, word) {
		if r.Err != nil {
			return r.Err
		}
	}
	return nil
}

func (s *store) Close(ctx context.Context) error { return s.crew.Dismiss(ctx, s.topology.close) }

func keyOfRef(ref driver.Ref) string { return ref.Key }

// send makes one call for a batch or, on a cluster, one for each slot in it.
func send[T any](ctx context.Context, s *store, run runner, items []T, keyOf func(T) string, word func(items []T, least int64) redisnode.Call) []driver.Result {
	results := make([]driver.Result, len(items))
	if len(items) == 0 {
		return results
	}
	if !s.clustered {
		call := word(items, 0)
		s.dispatch(ctx, run, &call)
		for i := range results {
			results[i] = call.Result(i)
		}
		return results
	}

	slots := map[int][]int{}
	for i, item := range items {
		slot := s.scripts.Slot(keyOf(item))
		slots[slot] = append(slots[slot], i)
	}
	calls, members := make([]*redisnode.Call, 0, len(slots)), make([][]int, 0, len(slots))
	for _, indexes := range slots {
		share := make([]T, len(indexes))
		for j, i := range indexes {
			share[j] = items[i]
		}
		calls, members = append(calls, new(word(share, 0))), append(members, indexes)
	}
	s.dispatch(ctx, run, calls...)
	for c, indexes := range members {
		for j, i := range indexes {
			results[i] = calls[c].Result(j)
		}
	}
	return results
}
