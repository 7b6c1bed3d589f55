package zookeeper

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/keyname"
	"github.com/interlock-go/interlock/internal/sleep"
)

// A listed entry is one that List has read.
type listed struct {
	driver.Entry
	path   string
	native bool
	gone   bool
}

func (s *store) List(ctx context.Context, key string) ([]driver.Entry, error) {
	return call(ctx, s, func() ([]driver.Entry, error) {
		if err := s.barrier(); err != nil {
			return nil, err
		}
		all, err := s.listKeys(ctx, key)
		if err != nil {
			return nil, err
		}
		if err := s.awaitTokens(ctx, all); err != nil {
			return nil, err
		}
		var entries []driver.Entry
		for _, l := range all {
			if !l.gone {
				entries = append(entries, l.Entry)
			}
		}
		return entries, nil
	})
}

// listKeys reads the entries of one key, or of all if it is empty.
func (s *store) listKeys(ctx context.Context, only string) ([]*listed, error) {
	if only != "" {
		return s.listKey(only)
	}
	keys, err := s.keys()
	if err != nil {
		return nil, err
	}
	queues := make([][]*listed, len(keys))
	err = pipelined(keys, func(i int, key string) (err error) {
		if err = ctx.Err(); err == nil {
			queues[i], err = s.listKey(key)
		}
		return ignore(zk.ErrNoAuth, err) // a nested namespace with a login of its own
	})
	return slices.Concat(queues...), err
}

// keys returns, sorted, the keys that have a node.
func (s *store) keys() (keys []string, err error) {
	names, _, err := s.conn.Children(s.paths.root())
	for _, name := range names {
		if key, ok := keyname.Unescape(name); ok {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys, err
}

func (s *store) listKey(key string) ([]*listed, error) {
	dir := &parent{path: s.paths.key(key)}
	queue, _, err := s.readQueue(dir)
	if err != nil {
		return nil, err
	}
	all := make([]*listed, len(queue))
	for i, p := range queue {
		all[i] = &listed{Entry: driver.Entry{Ref: driver.Ref{Key: key, ID: p.id}, Shared: p.shared}, path: dir.path + "/" + p.name, native: p.native}
	}
	if err := pipelined(all, s.readLabel); err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(l *listed) bool { return l.gone })
	for i, l := range all {
		l.Held = i == 0 || l.Shared && all[i-1].Shared && all[i-1].Held
	}
	return all, nil
}

func (s *store) readLabel(_ int, l *listed) error {
	data, stat, err := s.conn.Get(l.path)
	if l.gone = errors.Is(err, zk.ErrNoNode) || err == nil && stat.EphemeralOwner == 0; l.gone || err != nil {
		return ignore(zk.ErrNoNode, err)
	}
	stored := parseLabel(data)
	l.Token, l.Owner, l.Note, l.Since = stored.token, stored.owner, stored.note, time.UnixMilli(stat.Ctime)
	return nil
}

// awaitTokens gives new holders time to write their tokens. One that has died never will.
func (s *store) awaitTokens(ctx context.Context, all []*listed) error {
	const rounds = 20
	for range rounds {
		all = filter(all, func(l *listed) bool { return l.native && l.Held && l.Token == 0 && !l.gone })
		if len(all) == 0 || !driver.WantsTokens(ctx) || !sleep.For(ctx, labelDelay) {
			break
		}
		if err := pipelined(all, s.readLabel); err != nil {
			return err
		}
	}
	return nil
}
