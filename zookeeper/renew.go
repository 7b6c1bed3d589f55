package zookeeper

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/interlock-go/interlock/driver"
)

var errAbandoned = errors.New("the session was given up, because no server answered on it")

// Renew makes one write however many entries there are. They last as long as the
// session, and a watch on each tells if someone deletes it.
func (s *store) Renew(ctx context.Context, refs []driver.Ref) ([]driver.Result, error) {
	refs = slices.Clone(refs) // the call may outlast ctx
	return call(ctx, s, func() ([]driver.Result, error) {
		if err := s.beat(len(refs) > 0); err != nil {
			return nil, err
		}
		if err := s.watchOwn(refs); err != nil {
			return nil, err
		}
		expires := s.live.expires()
		session := s.conn.SessionID() // read second, so that expires is not about a later one
		results := make([]driver.Result, len(refs))
		s.mu.Lock()
		defer s.mu.Unlock()
		for i, ref := range refs {
			switch e := s.entries[ref.ID]; {
			case e != nil && e.path != "" && e.token != 0 && s.link != nil && e.session == s.link.abandoned.Load():
				results[i].Err = errAbandoned // not Gone: its node still excludes others, until the lease runs out
			case e == nil || e.path == "" || e.session != session || e.removal.fired():
				results[i].Status = driver.Gone
			case e.token == 0:
				results[i] = driver.Result{Status: driver.Queued, Expires: expires}
			default:
				results[i] = driver.Result{Status: driver.Granted, Expires: expires}
			}
		}
		return results, nil
	})
}

// beat touches the session. With nothing to renew a read will do: the write that
// makes the next entry proves that it counted.
func (s *store) beat(prove bool) error {
	if s.live.justWrote() {
		return nil
	}
	if prove {
		err := s.barrier()
		if errors.Is(err, errNoCounter) { // the entries may have gone with it
			if _, err = s.prepare(); err == nil {
				err = s.barrier()
			}
		}
		return err
	}
	sent := time.Now()
	_, _, err := s.conn.Exists(s.paths.counter())
	if err == nil {
		s.live.answered(sent, false)
	}
	return err
}

// watchOwn sets the watches that the entries of refs lack.
func (s *store) watchOwn(refs []driver.Ref) error {
	type target struct {
		entry *entry
		path  string
	}
	var targets []target
	s.mu.Lock()
	for _, ref := range refs {
		if e := s.entries[ref.ID]; e != nil && e.path != "" && e.removal == nil {
			targets = append(targets, target{e, e.path})
		}
	}
	s.mu.Unlock()
	return pipelined(targets, func(_ int, t target) error {
		_, _, events, err := s.conn.ChildrenW(t.path)
		if errors.Is(err, zk.ErrNoNode) {
			gone := make(chan zk.Event)
			close(gone)
			events, err = gone, nil
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if t.entry.path == t.path {
			t.entry.removal = events
		}
		return err
	})
}
