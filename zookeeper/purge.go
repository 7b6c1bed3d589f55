package zookeeper

import (
	"context"

	"github.com/go-zookeeper/zk"

	"github.com/interlock-go/interlock/driver"
)

// Purge spares the namespaces that are nested in this one.
func (s *store) Purge(ctx context.Context) error {
	if s.paths == "" {
		return driver.ErrPurgeAll
	}
	_, err := call(ctx, s, func() (struct{}, error) { return struct{}{}, s.purge(ctx) })
	return err
}

func (s *store) purge(ctx context.Context) error {
	if err := s.barrier(); err != nil {
		return err
	}
	leaves, branches, err := s.ownNodes(ctx)
	if err != nil {
		return err
	}
	// Each level apart, since a rejected transaction is retried in no order.
	for _, level := range [][]string{leaves, branches, {s.paths.root()}} {
		var deletes txn
		for _, path := range level {
			deletes = append(deletes, &zk.DeleteRequest{Path: path, Version: anyVersion})
		}
		if err := s.commitEach(deletes); err != nil {
			return err
		}
	}
	return nil
}

// ownNodes returns the paths of the namespace's grandchildren and children.
func (s *store) ownNodes(ctx context.Context) (leaves, branches []string, err error) {
	entries, err := s.listKeys(ctx, "")
	if err != nil {
		return nil, nil, err
	}
	for _, l := range entries {
		leaves = append(leaves, l.path)
	}
	branches = []string{s.paths.counter(), s.paths.registers()}
	for _, branch := range branches {
		names, _, err := s.conn.Children(branch)
		if ignore(zk.ErrNoNode, err) != nil {
			return nil, nil, err
		}
		for _, name := range names {
			leaves = append(leaves, branch+"/"+name)
		}
	}
	keys, err := s.keys()
	for _, key := range keys {
		branches = append(branches, s.paths.key(key))
	}
	return leaves, branches, err
}
