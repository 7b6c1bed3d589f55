package etcd

import (
	"context"
	"errors"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/interlock-go/interlock/driver"
)

var errUnseen = errors.New("the entry has not been confirmed yet")

// A check asks whether an entry is still the one that was made.
type check struct {
	*attempt
	path    string
	created int64
	result  *driver.Result
}

// Renew costs one keep-alive for all the batches of a heartbeat, and no write. A
// live lease does not prove that its entries exist, so it also reads each one.
func (s *store) Renew(ctx context.Context, refs []driver.Ref) ([]driver.Result, error) {
	sess, err := s.sessionWithin(ctx, s.heartbeat()/8)
	if err != nil {
		return nil, err
	}
	results := make([]driver.Result, len(refs))
	checks := make([]check, 0, len(refs))
	s.mu.Lock()
	for i, ref := range refs {
		switch a := s.attempts[ref.ID]; {
		case a == nil || a.leaving || a.session != sess:
			results[i].Status = driver.Gone
		case a.created == 0:
			results[i].Err = errUnseen
		default:
			checks = append(checks, check{a, a.path(), a.created, &results[i]})
		}
	}
	s.mu.Unlock()
	inTxns(checks, func(checks []check) { s.verify(ctx, checks) })
	return results, nil
}

// verify has the server compare the entries, and send them only if one differs.
func (s *store) verify(ctx context.Context, checks []check) {
	same := make([]clientv3.Cmp, len(checks))
	gets := make([]clientv3.Op, len(checks))
	for i, c := range checks {
		same[i], gets[i] = createdAt(c.path, c.created), clientv3.OpGet(c.path, clientv3.WithKeysOnly())
	}
	r, err := s.conn.txn(ctx, same, nil, gets...)
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, c := range checks {
		switch {
		case err != nil:
			c.result.Err = err
		case c.leaving || c.attempt.created != c.created || !r.Succeeded && createRevision(r.Responses[i]) != c.created:
			c.result.Status = driver.Gone
		default:
			*c.result = c.standing()
		}
	}
}

func createdAt(path string, revision int64) clientv3.Cmp {
	return clientv3.Compare(clientv3.CreateRevision(path), "=", revision)
}

// createRevision reads the answer to a Get of one path: zero if there is no such entry.
func createRevision(get *pb.ResponseOp) int64 {
	if kvs := get.GetResponseRange().Kvs; len(kvs) > 0 {
		return kvs[0].CreateRevision
	}
	return 0
}
