package zookeeper

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"sync"

	"github.com/go-zookeeper/zk"

	"github.com/interlock-go/interlock/driver"
)

func (s *store) Wait(ctx context.Context, ref driver.Ref) driver.Result {
	for {
		if s.lockUnclaimed(ctx, []driver.Ref{ref}) != nil {
			return driver.Result{}
		}
		var ahead watch
		if e := s.entries[ref.ID]; e != nil {
			ahead = e.ahead
		}
		s.mu.Unlock()
		if ahead == nil {
			return driver.Result{}
		}
		select {
		case <-ahead:
		case <-ctx.Done():
			return driver.Result{}
		}
		results, err := s.withEntries(ctx, []driver.Ref{ref}, func(int, *entry) {}, func(tasks []task) error {
			if tasks[0].path == "" {
				return errVanished
			}
			return s.examine(tasks[0], nil)
		})
		switch {
		case err == nil && results[0].Status == driver.Granted:
			return results[0]
		case err != nil || results[0].Status != driver.Queued:
			return driver.Result{} // the next Acquire deals with it
		}
	}
}

// examine answers for an entry that has a node, by reading its queue. counter is
// what the entry drew on arrival, if it has only just arrived.
func (s *store) examine(t task, counter *reading) error {
	if t.session != s.conn.SessionID() {
		return s.withdraw(t, errVanished)
	}
	if s.overflowed(t.entry) {
		err := s.withdraw(t, errOverflow)
		_ = s.conn.Delete(t.parent.path, anyVersion) // succeeds for the last to leave
		return err
	}
	var counterRead sync.WaitGroup
	if counter == nil {
		counterRead.Go(func() {
			if now, err := s.readCounter(); err == nil {
				counter = &now
			}
		})
	}
	queue, changed, err := s.readQueue(t.parent)
	counterRead.Wait()
	if err != nil {
		return err
	}
	own := slices.IndexFunc(queue, func(p place) bool { return p.name == path.Base(t.path) })
	if own < 0 {
		s.setNode(t.entry, node{})
		return errVanished
	}

	switch blocked, err := s.blocked(t, queue[:own]); {
	case errors.Is(err, zk.ErrNoNode): // the queue has moved on
		return s.examine(t, nil)
	case err != nil:
		return err
	case blocked && t.queue:
		return s.answer(t, driver.Queued)
	case blocked:
		t.result.Status = driver.Busy
		return s.withdraw(t, nil)
	}
	if counter != nil && !s.drawnInTurn(t.entry, counter.stat.Mzxid, changed) {
		counter = nil
	}
	for !s.take(t.entry, counter) {
		if counter, err = s.redraw(t.entry, counter); err != nil {
			return err
		}
	}
	return s.answer(t, driver.Granted)
}

// drawnInTurn reports whether tokens were drawn while e was at the head of its
// queue, given a zxid at which it was. Whoever drew them, they are then above the
// tokens of all who went before, and below those of all to come.
func (s *store) drawnInTurn(e *entry, drawn, atHead int64) bool {
	if drawn <= atHead {
		return drawn == atHead
	}
	stillThere, _ := s.isEntry(e.path) // if in doubt, draw again
	return stillThere
}

// blocked reports whether an entry ahead conflicts with t. If t is to wait, it
// watches the nearest, so that a release wakes nobody else.
func (s *store) blocked(t task, ahead []place) (bool, error) {
	for _, p := range slices.Backward(ahead) {
		if t.shared && p.shared {
			continue
		}
		var isEntry bool
		var err error
		if path := t.parent.path + "/" + p.name; t.queue {
			isEntry, err = s.watchAhead(t.entry, path)
		} else {
			isEntry, err = s.isEntry(path)
		}
		if isEntry || err != nil {
			return isEntry, err
		}
	}
	return false, nil
}

func (s *store) isEntry(path string) (bool, error) {
	_, stat, err := s.conn.Children(path)
	return err == nil && stat.EphemeralOwner != 0, err
}

// A sighting is a node ahead in a queue, known until its watch fires.
type sighting struct {
	watch
	isEntry bool
}

// watchAhead shares one watch on a node among all who wait for it, because the
// client cannot remove the watch of one who gives up.
func (s *store) watchAhead(e *entry, path string) (isEntry bool, err error) {
	s.mu.Lock()
	seen, known := s.sightings[path]
	s.mu.Unlock()
	if !known || seen.fired() {
		// A watch on the children, unlike one on the data, sleeps through a new label.
		_, stat, events, err := s.conn.ChildrenW(path)
		if err != nil {
			return false, err
		}
		seen = sighting{events, stat.EphemeralOwner != 0}
		s.mu.Lock()
		s.sightings[path] = seen
		s.mu.Unlock()
		s.sweeper.schedule()
	}
	if seen.isEntry {
		e.ahead = seen.watch
	}
	return seen.isEntry, nil
}

// forgetSightings drops those that are out of date, and reports whether others remain.
func (s *store) forgetSightings() (more bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.sightings, func(_ string, seen sighting) bool { return seen.fired() })
	return len(s.sightings) > 0
}

// take gives e the tokens of counter, if it has none and they will do.
func (s *store) take(e *entry, counter *reading) (hasTokens bool) {
	if e.token != 0 {
		return true
	}
	if counter == nil {
		return false
	}
	first, count := counter.drawn()
	if first < e.minToken || count < int(e.tokens) {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	e.token, e.label.token = first, first
	s.unlabelled.add(e)
	s.labeller.schedule()
	return true
}

// redraw draws tokens for e, provided that it still has its node.
func (s *store) redraw(e *entry, last *reading) (*reading, error) {
	if last != nil && last.top() < e.minToken-1 {
		if _, err := s.liftFloor(e.minToken - 1); err != nil {
			return nil, err
		}
	}
	draws := s.draw(int(e.tokens))
	results, culprit, err := s.commit(append(draws, &zk.CheckVersionRequest{Path: e.path, Version: anyVersion}))
	switch {
	case err == nil:
		return s.interpret(results[len(draws)-1].Stat)
	case culprit < len(draws):
		return nil, s.checkCounter(err)
	}
	return nil, err
}

// answer reports an entry as granted or queued, for as long as its session is sure to last.
func (s *store) answer(t task, status driver.Status) error {
	expires := s.live.expires()
	if t.session != s.conn.SessionID() { // then expires is about another session
		return errVanished
	}
	*t.result = driver.Result{Status: status, Expires: expires}
	if status == driver.Granted {
		t.result.Token, t.result.Tokens = t.token, int(t.tokens)
	}
	return nil
}
