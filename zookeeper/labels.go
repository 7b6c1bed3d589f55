package zookeeper

import (
	"context"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/interlock-go/interlock/driver"
)

// labelDelay is how long a lease lasts before its token is written to its node.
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
	var due, later []*entry
	cutoff := time.Now().Add(-labelDelay)
	s.mu.Lock()
	for _, e := range s.unlabelled {
		switch {
		case e.grantedAt.IsZero(): // released
		case e.grantedAt.After(cutoff):
			later = append(later, e)
		default:
			due = append(due, e)
		}
	}
	s.unlabelled = later
	s.mu.Unlock()

	if err := s.writeLabels(due); err == nil || denied(err) {
		return len(later) > 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unlabelled = append(s.unlabelled, due...)
	return true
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
