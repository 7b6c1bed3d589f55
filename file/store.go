package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/sleep"
)

const (
	// lifetime stands for "as long as this process": no entry ever expires.
	lifetime = 100 * 365 * 24 * time.Hour
	// touchEvery keeps files in use young, for the cleaners of temporary folders.
	touchEvery = time.Hour
)

// A store is the driver. Each key with holders or waiters has a file that lists
// them, and is locked only while it is being changed. Nobody is granted a key by
// another: a waiter watches the file, and takes the key when its way is clear.
type store struct {
	dir       string
	namespace string
	ttl       time.Duration

	mu      sync.Mutex
	current *client
	closed  bool

	swept, touched periodic
}

func newStore(dir string, cfg *driver.Config) (driver.Driver, error) {
	if dir == "" {
		return nil, fmt.Errorf("%w: the folder's path is empty", driver.ErrConfig)
	}
	dir, err := filepath.Abs(dir)
	if err = cmp.Or(err, cfg.Params.Err()); err != nil {
		return nil, err
	}
	return &store{dir: dir, namespace: cfg.Namespace, ttl: cfg.TTL}, nil
}

func (s *store) Info() driver.Info {
	return driver.Info{Guarantees: driver.Guarantees{Backend: "file", TTL: s.ttl}}
}

// client returns the store's presence in the folder. If someone has removed it,
// its locks are gone, and the store starts afresh.
func (s *store) client(ctx context.Context) (*client, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, os.ErrClosed
	}
	if s.current != nil {
		if visible, err := s.current.visible(); visible || err != nil {
			return s.current, s.classify(err)
		}
		_ = s.current.leave(ctx) // of a folder that no longer matters
	}
	var err error
	s.current, err = newClient(ctx, s.dir, s.namespace)
	return s.current, s.classify(err)
}

func (s *store) Ping(ctx context.Context) error {
	c, err := s.client(ctx)
	if err == nil {
		s.sweep(ctx, c) // a short-lived process has no heartbeat to do it
	}
	return err
}

// sweep leaves most of its caller's time to the caller.
func (s *store) sweep(ctx context.Context, c *client) {
	if s.swept.due(s.ttl) {
		ctx, cancel := context.WithTimeout(ctx, s.ttl/10)
		defer cancel()
		c.sweep(ctx)
	}
}

func (s *store) Acquire(ctx context.Context, reqs []driver.Request) ([]driver.Result, error) {
	c, err := s.client(ctx)
	if err != nil {
		return nil, err
	}
	floor, err := c.openRegister(ctx, driver.Floor, os.O_CREATE)
	if err != nil {
		return nil, s.classify(err)
	}
	defer floor.close()
	return each(ctx, s, reqs, func(ctx context.Context, req driver.Request) (result driver.Result, err error) {
		c.track(req.ID, true)
		err = c.update(ctx, hashName(req.Key), os.O_CREATE, func(q *queue) (err error) {
			result, err = s.acquire(c, q, req, floor)
			return err
		})
		c.track(req.ID, err != nil || result.Status != driver.Busy)
		return result, err
	}), nil
}

func (s *store) acquire(c *client, q *queue, req driver.Request, floor *register) (driver.Result, error) {
	now := time.Now()
	q.key = req.Key
	q.remove(func(e *entry) bool { return e.id == req.ID && e.client != c.id }) // from before a fresh start
	e := q.find(req.ID)
	if e != nil && e.held() && e.token >= req.MinToken {
		return standing(e), nil
	}
	if e == nil {
		e = &entry{id: req.ID, client: c.id, shared: req.Shared, since: now, owner: req.Owner, note: req.Note}
		q.add(e)
	}
	e.due, q.changed = now.Add(s.ttl), true
	if !e.held() && len(q.liveBlockers(e, now, c.alive)) > 0 {
		if req.Queue {
			return standing(e), nil
		}
		q.remove(func(other *entry) bool { return other == e })
		return driver.Result{Status: driver.Busy}, nil
	}
	count := max(req.Tokens, 1)
	token, err := floor.reserve(max(now.UnixMicro(), req.MinToken), count)
	e.token, e.since = token, now
	result := standing(e)
	result.Tokens = count
	return result, err
}

func standing(e *entry) driver.Result {
	result := driver.Result{Status: driver.Queued, Token: e.token, Expires: time.Now().Add(lifetime)}
	if e.held() {
		result.Status = driver.Granted
	}
	return result
}

func (s *store) Wait(ctx context.Context, ref driver.Ref) driver.Result {
	for {
		pause := s.watch(ctx, ref)
		if pause == 0 || !sleep.For(ctx, pause) {
			return driver.Result{}
		}
	}
}

// watch returns how soon to look at a waiter's key again, or zero if it is time
// to ask for it.
func (s *store) watch(ctx context.Context, ref driver.Ref) time.Duration {
	c, err := s.client(ctx)
	if err != nil {
		return 0
	}
	q, err := c.peek(ctx, hashName(ref.Key))
	if err != nil {
		return 0
	}
	e, now := q.find(ref.ID), time.Now()
	if e == nil || e.held() {
		return 0
	}
	blockers := q.liveBlockers(e, now, c.alive)
	if len(blockers) == 0 {
		return 0
	}
	return pauseBehind(blockers, now)
}

func (s *store) Renew(ctx context.Context, refs []driver.Ref) ([]driver.Result, error) {
	c, err := s.client(ctx)
	if err != nil {
		return nil, err
	}
	if s.touched.due(touchEvery) {
		_, _ = c.presence.WriteAt([]byte("\n"), 0) // for its time alone
	}
	defer s.sweep(ctx, c)
	return each(ctx, s, refs, func(ctx context.Context, ref driver.Ref) (driver.Result, error) {
		name := hashName(ref.Key)
		q, err := c.peek(ctx, name)
		if err != nil {
			return driver.Result{}, err
		}
		e := q.find(ref.ID)
		if e == nil || !c.alive(e.client) {
			return driver.Result{Status: driver.Gone}, nil
		}
		if !e.held() || time.Since(e.due) > touchEvery {
			err = c.amend(ctx, ref, func(e *entry) { e.due = time.Now().Add(s.ttl) })
		}
		return standing(e), err
	}), nil
}

func (s *store) Label(ctx context.Context, labels []driver.Label) error {
	c, err := s.client(ctx)
	if err != nil {
		return err
	}
	for _, label := range labels {
		err = errors.Join(err, c.amend(ctx, label.Ref, func(e *entry) {
			if e.held() {
				e.token, e.note = cmp.Or(label.Token, e.token), label.Note
			}
		}))
	}
	return s.classify(err)
}

// amend changes an entry, if it exists.
func (f *folder) amend(ctx context.Context, ref driver.Ref, change func(*entry)) error {
	return f.update(ctx, hashName(ref.Key), 0, func(q *queue) error {
		if e := q.find(ref.ID); e != nil {
			change(e)
			q.changed = true
		}
		return nil
	})
}

func (s *store) Release(ctx context.Context, refs []driver.Ref) ([]driver.Result, error) {
	c, err := s.client(ctx)
	if err != nil {
		return nil, err
	}
	return each(ctx, s, refs, func(ctx context.Context, ref driver.Ref) (driver.Result, error) {
		result := driver.Result{Status: driver.Gone}
		err := c.update(ctx, hashName(ref.Key), 0, func(q *queue) error {
			q.remove(func(e *entry) bool {
				if e.id == ref.ID && c.alive(e.client) {
					result.Status = driver.Released
				}
				return e.id == ref.ID
			})
			return nil
		})
		if err == nil {
			c.track(ref.ID, false)
		}
		return result, err
	}), nil
}

// each runs step on the items of a batch. Those whose files are in use go last,
// so that a process stopped in the middle of one key does not fail the others.
func each[T any](ctx context.Context, s *store, items []T, step func(context.Context, T) (driver.Result, error)) []driver.Result {
	results := make([]driver.Result, len(items))
	for _, pass := range []context.Context{noWait, ctx} {
		for i, item := range items {
			if results[i].Status != driver.Failed {
				continue
			}
			if err := ctx.Err(); err != nil {
				results[i].Err = cmp.Or(results[i].Err, err)
			} else if results[i], err = step(pass, item); err != nil {
				results[i] = driver.Result{Err: s.classify(err)}
			}
		}
	}
	return results
}

func (s *store) List(ctx context.Context, key string) ([]driver.Entry, error) {
	c, err := s.client(ctx)
	if err != nil {
		return nil, err
	}
	names := []string{hashName(key)}
	if key == "" {
		if names, err = c.keyFiles(); err != nil {
			return nil, s.classify(err)
		}
	}
	var entries []driver.Entry
	alive := c.census()
	for _, name := range names {
		q, err := c.peek(ctx, name)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, s.classify(err)
		}
		for _, held := range []bool{true, false} {
			for _, e := range q.entries {
				if e.held() == held && alive(e.client) {
					entries = append(entries, driver.Entry{
						Ref:  driver.Ref{Key: q.key, ID: e.id},
						Held: held, Shared: e.shared, Token: e.token, Owner: e.owner, Note: e.note, Since: e.since,
					})
				}
			}
		}
	}
	slices.SortStableFunc(entries, func(a, b driver.Entry) int { return cmp.Compare(a.Key, b.Key) })
	return entries, nil
}

func (s *store) Raise(ctx context.Context, name string, n int64) (int64, error) {
	c, err := s.client(ctx)
	if err != nil {
		return 0, err
	}
	old, err := c.raise(ctx, name, n)
	return old, s.classify(err)
}

func (s *store) Close(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.current
	s.current, s.closed = nil, true
	if c == nil {
		return nil
	}
	return c.leave(ctx)
}

// A periodic lets a chore be done by whichever call comes first once it is due.
type periodic struct{ last atomic.Int64 }

func (p *periodic) due(every time.Duration) bool {
	now, last := time.Now().UnixNano(), p.last.Load()
	return time.Duration(now-last).Abs() >= every && p.last.CompareAndSwap(last, now)
}
