package etcd

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/interlock-go/interlock/driver"
)

// A removal deletes the entry at path, unless it was made after newest. So a
// delete that arrives late never meets the path's next entry.
type removal struct {
	path    string
	newest  int64
	session *session // if set, its fence is raised first, and gives newest
	certain bool     // nothing of ours can have deleted the entry before
	result  *driver.Result
}

func (s *store) Release(ctx context.Context, refs []driver.Ref) ([]driver.Result, error) {
	results := make([]driver.Result, len(refs))
	var own []*attempt
	var ownAt, othersAt []int
	s.mu.Lock()
	for i, ref := range refs {
		if a := s.attempts[ref.ID]; a != nil && a.Key == ref.Key {
			own, ownAt = append(own, a), append(ownAt, i)
		} else {
			othersAt = append(othersAt, i)
		}
	}
	s.mu.Unlock()
	for i, r := range s.remove(ctx, own) {
		results[ownAt[i]] = r
	}
	inTxns(othersAt, func(at []int) { s.removeListed(ctx, refs, results, at) })
	return results, nil
}

// remove deletes the entries of this client's attempts, and forgets those that are gone for good.
func (s *store) remove(ctx context.Context, attempts []*attempt) []driver.Result {
	if len(attempts) == 0 {
		return nil
	}
	results := make([]driver.Result, len(attempts))
	removals := make([]removal, 0, len(attempts))
	s.mu.Lock()
	for i, a := range attempts {
		switch {
		case s.attempts[a.ID] != a || a.strays == 0 && a.created == 0:
			results[i].Status = driver.Released
		case a.strays > 0:
			removals = append(removals, removal{a.path(), a.created, a.session, a.created != 0 && !a.leaving, &results[i]})
		default:
			removals = append(removals, removal{a.path(), a.created, nil, !a.leaving, &results[i]})
		}
		a.leaving = true
	}
	s.mu.Unlock()

	s.fence(ctx, removals)
	inTxns(removals, func(removals []removal) { s.delete(ctx, removals) })

	s.mu.Lock()
	defer s.mu.Unlock()
	for i, a := range attempts {
		if results[i].Err == nil {
			s.forget(a)
		}
	}
	return results
}

// fence raises each session's fence once. A removal whose fence fails has failed,
// but still deletes what it can: a store that is full takes deletes, though no puts.
func (s *store) fence(ctx context.Context, removals []removal) {
	var (
		fenced   *session
		revision int64
		err      error
	)
	for i := range removals {
		r := &removals[i]
		if r.session == nil {
			continue
		}
		if r.session != fenced {
			fenced = r.session
			if revision, err = s.raiseFence(ctx, fenced); errors.Is(err, rpctypes.ErrNoSpace) {
				floor, _ := s.readFloor(ctx) // without it, only a known entry is deleted
				revision = floor.revision
			}
		}
		r.newest, r.result.Err = max(r.newest, revision), err
	}
}

func (s *store) delete(ctx context.Context, removals []removal) {
	ops := make([]clientv3.Op, len(removals))
	for i, r := range removals {
		ours := clientv3.Compare(clientv3.CreateRevision(r.path), "<", r.newest+1)
		ops[i] = clientv3.OpTxn([]clientv3.Cmp{ours}, []clientv3.Op{clientv3.OpDelete(r.path)}, nil)
	}
	resp, err := s.conn.do(ctx, ops...)
	for i, r := range removals {
		switch {
		case r.result.Err != nil:
		case err != nil:
			r.result.Err = err
		case r.certain && !resp.repeated && !resp.deleted(i):
			r.result.Status = driver.Gone
		default:
			r.result.Status = driver.Released
		}
	}
}

func (r reply) deleted(i int) bool {
	txn := r.Responses[i].GetResponseTxn()
	return txn.Succeeded && txn.Responses[0].GetResponseDeleteRange().Deleted > 0
}

// removeListed deletes the refs at the given indexes, which only List can have named.
func (s *store) removeListed(ctx context.Context, refs []driver.Ref, results []driver.Result, at []int) {
	gets := make([]clientv3.Op, len(at))
	for n, i := range at {
		gets[n] = clientv3.OpGet(s.layout.queue(refs[i].Key), clientv3.WithPrefix())
	}
	r, err := s.conn.do(ctx, gets...)
	var removals []removal
	for n, i := range at {
		if err != nil {
			results[i] = driver.Result{Status: driver.Refused, Err: err}
			continue
		}
		results[i].Status = driver.Gone
		for _, e := range s.layout.entries(r.Responses[n].GetResponseRange().Kvs) {
			if e.Ref == refs[i] {
				results[i].Status = driver.Failed
				removals = append(removals, removal{path: e.path, newest: e.created, certain: true, result: &results[i]})
			}
		}
	}
	inTxns(removals, func(removals []removal) { s.delete(ctx, removals) })
}

// removeAbandoned does what expiry does on other stores: the lease would keep an
// entry for ever, even though the engine has stopped renewing it.
func (s *store) removeAbandoned() {
	var abandoned []*attempt
	now := instantOf(time.Now())
	s.mu.Lock()
	for _, a := range s.attempts {
		if now > a.keep {
			a.leaving = true // from here on, Renew does not extend it
			abandoned = append(abandoned, a)
		}
	}
	s.mu.Unlock()
	ctx, cancel := s.detached()
	defer cancel()
	s.remove(ctx, abandoned) // those that fail come up again
}

func (s *store) Purge(ctx context.Context) error {
	if s.layout == newLayout("") {
		return driver.ErrPurgeAll
	}
	r, err := s.conn.do(ctx, clientv3.OpGet(s.layout.root, clientv3.WithPrefix(), clientv3.WithKeysOnly()))
	if err != nil {
		return err
	}
	// Not the whole prefix, which nested namespaces share.
	deletes := []clientv3.Op{clientv3.OpDelete(s.layout.floor()), clientv3.OpDelete(s.layout.register(""), clientv3.WithPrefix())}
	for _, e := range s.layout.entries(r.Responses[0].GetResponseRange().Kvs) {
		deletes = append(deletes, clientv3.OpDelete(e.path))
	}
	for piece := range slices.Chunk(deletes, itemsPerTxn) {
		if _, err := s.conn.do(ctx, piece...); err != nil {
			return err
		}
	}
	return nil
}
