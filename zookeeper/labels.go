package zookeeper

import (
	"context"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/interlock-go/interlock/driver"
)

// labelDelay is the least that a lease lasts before its token is written to its node.
// The token is not known when the node is made, and a brief lease is not worth a
// second write.
const labelDelay = 25 * time.Millisecond

func (s *store) Label(ctx context.Context, labels []driver.Label) error {
	var changed []*entry
	s.mu.Lock()
	for _, l := range labels {
		if e := s.entries[l.ID]; e != nil {
			e.label.token, e.label.note = l.Token, l.Note
			changed = append(changed, e)
		}
	}
	s.mu.Unlock()
	_, err := call(ctx, s, func() (struct{}, error) { return struct{}{}, s.writeLabels(changed) })
	return err
}

// labelHolders writes the labels that are due, and reports whether others remain.
func (s *store) labelHolders() (more bool) {
	if s.conn.State() != zk.StateHasSession {
		return true
	}
	s.mu.Lock()
	due := s.unlabelled.age()
	s.mu.Unlock()

	err := s.writeLabels(due)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil && !denied(err) {
		s.unlabelled.older = append(s.unlabelled.older, due...)
	}
	return len(s.unlabelled.older) > 0
}

// grants are the entries granted since the last round of labels, and in the one before.
type grants struct{ newer, older []*entry }

func (g *grants) add(e *entry) { g.newer = append(g.newer, e) }

// age starts a new round, and returns the entries that have lasted a whole one.
func (g *grants) age() (due []*entry) {
	due, g.older, g.newer = g.older, g.newer, nil
	return due
}

func (s *store) writeLabels(entries []*entry) error {
	s.labelling.Lock()
	defer s.labelling.Unlock()
	var writes txn
	s.mu.Lock()
	for _, e := range entries {
		if e.path != "" {
			writes = append(writes, &zk.SetDataRequest{Path: e.path, Data: e.label.encode(), Version: anyVersion})
		}
	}
	s.mu.Unlock()
	return s.commitEach(writes)
}
