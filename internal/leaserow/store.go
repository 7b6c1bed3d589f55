// Package leaserow is the locking that the SQL backends share.
//
// A key is one row, which holds the line of its holders and waiters. Joining and
// leaving are single statements that splice the line in the server, so clients do
// not conflict and no transaction stays open. Whatever a client works out from a
// row that it has read, it writes back by compare-and-swap: on the text of one
// entry to renew, label or evict it, and on the row's version to reissue tokens.
//
// An entry's tokens are reserved when it joins, so they rise along the line. An
// idle row keeps its highest token until pruning has moved that to the floor.
package leaserow

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/keyname"
)

// maxBatch lets 10,000 leases renew in five batches.
const maxBatch = 2048

// Parts is what a backend supplies.
type Parts struct {
	Backend   string
	Database  Database
	Waker     Waker
	Mailboxes *driver.Mailboxes // to which the Waker posts
	Client    string            // stored in each entry, for a Waker that needs an address
}

// A Store is the driver of a SQL backend.
type Store struct {
	driver.Reviewer
	parts     Parts
	namespace string
	ttl       time.Duration
	table     table
	attempts  attempts
	pruner    *pruner
	durable   atomic.Bool
}

var (
	_ driver.Driver  = (*Store)(nil)
	_ driver.Labeler = (*Store)(nil)
	_ driver.Purger  = (*Store)(nil)
)

// New returns a Store, which takes over the closing of its parts.
func New(cfg *driver.Config, parts Parts) *Store {
	t := newTable(parts.Database, cfg.Namespace)
	return &Store{
		Reviewer:  parts.Database,
		parts:     parts,
		namespace: cfg.Namespace,
		ttl:       cfg.TTL,
		table:     t,
		attempts:  attempts{waker: parts.Waker, mailboxes: parts.Mailboxes, byID: map[string]*attempt{}},
		pruner:    startPruner(t, cfg.TTL),
	}
}

func (s *Store) Info() driver.Info {
	return driver.Info{
		Guarantees: driver.Guarantees{Backend: s.parts.Backend, TTL: s.ttl, Fleet: true, Durable: s.durable.Load()},
		MaxBatch:   maxBatch,
	}
}

func (s *Store) Ping(ctx context.Context) error {
	durable, err := s.parts.Database.Prepare(ctx)
	if err == nil {
		s.durable.Store(durable)
	}
	return err
}

func (s *Store) Wait(ctx context.Context, ref driver.Ref) driver.Result {
	return s.parts.Mailboxes.Wait(ctx, ref)
}

func (s *Store) List(ctx context.Context, key string) (entries []driver.Entry, err error) {
	var rows map[string]row
	if key == "" {
		rows, err = s.table.readBusy(ctx)
	} else {
		rows, err = s.table.read(ctx, []string{keyname.Escape(key)})
	}
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(rows)) {
		if err := rows[name].err; err != nil {
			return nil, err
		}
		if key, ok := keyname.Unescape(name); ok {
			entries = appendLive(entries, key, rows[name])
		}
	}
	return entries, nil
}

func appendLive(entries []driver.Entry, key string, r row) []driver.Entry {
	holders := r.line.holders()
	for place, e := range r.line {
		if e.expires <= r.now {
			continue
		}
		listed := driver.Entry{
			Ref: driver.Ref{Key: key, ID: e.id}, Held: place < holders, Shared: e.shared,
			Owner: e.owner, Note: e.note, Since: time.UnixMicro(e.since),
		}
		if listed.Held {
			listed.Token = e.token
		}
		entries = append(entries, listed)
	}
	return entries
}

func (s *Store) Raise(ctx context.Context, name string, n int64) (old int64, err error) {
	// Grants do not write the floor, so whoever looks at it brings it up to date.
	var granted int64
	if name == driver.Floor {
		if granted, err = s.table.highestToken(ctx); err != nil {
			return 0, err
		}
	}
	if n = max(n, granted); n == 0 {
		return s.table.register(ctx, keyname.Escape(name))
	}
	old, err = s.parts.Database.Raise(ctx, keyname.Escape(name), n)
	return max(old, granted), err
}

func (s *Store) Purge(ctx context.Context) error {
	if s.namespace == "" {
		return driver.ErrPurgeAll
	}
	s.pruner.stop()
	return s.table.purge(ctx)
}

func (s *Store) Close(ctx context.Context) error {
	s.parts.Waker.Close()
	s.pruner.finish(ctx)
	return s.parts.Database.Close(ctx)
}

func isName(name string) bool {
	_, ok := keyname.Unescape(name)
	return ok
}
