package zookeeper

import (
	"context"
	"errors"
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/interlock-go/interlock/driver"
)

func (s *store) Release(ctx context.Context, refs []driver.Ref) ([]driver.Result, error) {
	return s.withEntries(ctx, refs, func(_ int, e *entry) { e.unsure = e.unsure || e.stray }, s.release)
}

func (s *store) release(tasks []task) error {
	_, _ = s.prepare() // a counter that cannot be used must not keep keys locked
	tasks = s.resolve(tasks)
	for _, t := range tasks {
		t.result.Status = driver.Gone
	}
	for batch := range slices.Chunk(filter(tasks, func(t task) bool { return t.path != "" }), maxBatch) {
		together(batch, s.remove, func(t task, err error) {
			if errors.Is(err, zk.ErrNoNode) {
				s.setNode(t.entry, node{})
			} else {
				t.fail(err)
			}
		})
	}
	return nil
}

// remove deletes the tasks' nodes. Where an entry had to wait, another is likely
// to be waiting now, and tokens drawn here save that one a write.
func (s *store) remove(tasks []task) error {
	deletes := make(txn, len(tasks))
	var tokens int16
	for i, t := range tasks {
		deletes[i] = &zk.DeleteRequest{Path: t.path, Version: anyVersion}
		if t.ahead != nil {
			tokens = max(tokens, t.tokens)
		}
	}
	all := deletes
	if tokens > 0 {
		all = append(all, s.draw(int(tokens))...)
	}
	_, culprit, err := s.commit(all)
	if rejected(err) && culprit >= len(deletes) {
		_, _, err = s.commit(deletes)
	}
	if err != nil {
		return err
	}
	for _, t := range tasks {
		s.setNode(t.entry, node{})
		t.result.Status = driver.Released
	}
	return nil
}

// withdraw deletes the node of an entry that will not be granted, and returns reason.
func (s *store) withdraw(t task, reason error) error {
	if err := ignore(zk.ErrNoNode, s.conn.Delete(t.path, anyVersion)); err != nil {
		return err
	}
	s.setNode(t.entry, node{})
	return reason
}
