package etcd

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/interlock-go/interlock/driver"
)

// glance is how many of a queue's newest entries are read at first. The blocker
// is nearly always among them.
const glance = 4

var errLeaving = errors.New("the entry is being released")

// A plan is one round's Txn: two operations for each ask, and last a Get of the floor.
type plan struct {
	conditions []clientv3.Cmp
	ops        []clientv3.Op
	before     reading // the floor as known before sending
	block      bool    // it sets aside a block of tokens
	local      bool    // it only reads, and any member may answer alone
}

// round makes the entries that are missing, and reads where each one stands.
func (s *store) round(ctx context.Context, sess *session, asks []*ask) error {
	s.mu.Lock()
	if slices.ContainsFunc(asks, func(k *ask) bool { return k.leaving }) {
		s.mu.Unlock()
		return errLeaving // swept, while the process was paused
	}
	p := s.plan(sess, asks)
	s.mu.Unlock()

	var otherwise []clientv3.Op
	if len(p.conditions) > 0 {
		otherwise = append(otherwise, clientv3.OpGet(sess.fence()))
	}
	r, err := s.conn.txn(ctx, p.conditions, p.ops, otherwise...)

	s.mu.Lock()
	defer s.mu.Unlock()
	// A put stays a stray until it is known to have failed, or its entry is recorded.
	account := func(k *ask) {
		if k.entering && !r.repeated {
			k.strays--
		}
	}
	switch {
	case errors.Is(err, rpctypes.ErrLeaseNotFound):
		sess.ended = true
		return nil
	case err != nil:
		return err
	case !r.Succeeded:
		for _, k := range asks {
			account(k)
		}
		for _, fence := range r.Responses[0].GetResponseRange().Kvs {
			sess.fencedAt = max(sess.fencedAt, fence.ModRevision)
		}
		return nil
	}
	floor, err := r.floor(len(p.ops) - 1)
	if err != nil {
		return err
	}
	if !p.local {
		sess.observe(p.before, floor)
	} else if floor.precedes(p.before) || floor.created != p.before.created {
		return nil // that member is behind
	}
	for i, k := range asks {
		if k.leaving {
			k.answer(driver.Result{Err: errLeaving})
		} else if !sess.ended {
			if account(k); k.isFirst(r.Responses[2*i], r.Responses[2*i+1].GetResponseRange(), p.local) {
				s.grant(k, floor, p.block)
			}
		}
	}
	return nil
}

func (s *store) plan(sess *session, asks []*ask) plan {
	p := plan{ops: make([]clientv3.Op, 0, 2*len(asks)+2), before: sess.tokens.last}
	least, entering, several := sess.tokens.least, false, false
	for _, k := range asks {
		if k.session != sess {
			k.join(sess)
		}
		k.path = k.attempt.path()
		if k.entering = k.created == 0; k.entering {
			k.strays++
			entering = true
		}
		several = several || k.Tokens > 1 && (k.entering || k.woken)
		least = max(least, k.MinToken)
	}
	if entering {
		p.conditions = []clientv3.Cmp{sess.unfenced()}
	}
	p.block = p.before.value() < least || entering && sess.tokens.lagging() || several && sess.tokens.affordsBlock(time.Now())
	// An entry that is first at any revision stays first, so one member's word will do.
	p.local = asks[0].local && !entering && !p.block
	for _, k := range asks {
		k.local = false
		p.ops = k.appendOps(p.ops, s.layout.queue(k.Key), p.local)
	}
	if p.block {
		if several && p.before.value() < least {
			least += blockSize
		}
		p.ops = append(p.ops, s.layout.advanceFloor(sess.tokens.baseFor(least)))
	}
	p.ops = append(p.ops, get(s.layout.floor(), p.local))
	return p
}

// appendOps adds an operation on the entry itself, and a read of the queue, newest first.
func (k *ask) appendOps(ops []clientv3.Op, queue string, local bool) []clientv3.Op {
	var own clientv3.Op
	if k.entering {
		// Putting an entry again keeps its create revision, and so its place.
		own = clientv3.OpPut(k.path, k.value(), clientv3.WithLease(k.session.lease))
		if !k.Queue && !k.thorough {
			empty := clientv3.Compare(clientv3.CreateRevision(queue), "=", 0).WithPrefix()
			own = clientv3.OpTxn([]clientv3.Cmp{empty}, []clientv3.Op{own}, nil)
		}
	} else {
		own = get(k.path, local, clientv3.WithKeysOnly())
	}
	limit := int64(glance)
	if k.thorough {
		limit = 0
	}
	return append(ops, own, get(queue, local, clientv3.WithPrefix(), clientv3.WithKeysOnly(), clientv3.WithLimit(limit),
		clientv3.WithMaxCreateRev(k.created), clientv3.WithSort(clientv3.SortByCreateRevision, clientv3.SortDescend)))
}

func get(path string, local bool, opts ...clientv3.OpOption) clientv3.Op {
	if local {
		opts = append(opts, clientv3.WithSerializable())
	}
	return clientv3.OpGet(path, opts...)
}

// isFirst reads the answers to appendOps, and reports whether nothing conflicts
// ahead of the entry. If not, it answers the ask or prepares it for another round.
func (k *ask) isFirst(own *pb.ResponseOp, queue *pb.RangeResponse, local bool) bool {
	if !k.entering && createRevision(own) != k.created {
		if !local {
			k.restart() // someone removed it
		}
		return false
	}
	for _, kv := range queue.Kvs {
		if string(kv.Key) == k.path {
			k.created = kv.CreateRevision
		}
	}
	ahead := k.nearestConflict(queue)
	switch blocked := ahead != nil; {
	case blocked && local && k.blocker != nil && ahead.created == k.blocker.created:
		// That member is behind.
	case blocked && !k.Queue:
		k.answer(driver.Result{Status: driver.Busy})
	case blocked && k.created != 0:
		k.blocker = ahead
		k.answer(k.standing())
	case k.created == 0 || queue.More:
		k.thorough = true
	default:
		return true
	}
	return false
}

// nearestConflict searches a queue, newest first. Until the entry has been seen
// in it, everything counts as ahead.
func (k *ask) nearestConflict(queue *pb.RangeResponse) *blocker {
	if k.created == 0 && queue.More && k.strays > 0 {
		return nil // an earlier request's entry may be further on
	}
	leafAt := strings.LastIndexByte(k.path, '/') + 1
	for _, kv := range queue.Kvs {
		if k.created != 0 && kv.CreateRevision >= k.created {
			continue
		}
		if shared, isEntry := parseLeaf(string(kv.Key[leafAt:])); isEntry && (!shared || !k.Shared) {
			return &blocker{path: string(kv.Key), created: kv.CreateRevision, seenAt: queue.Header.Revision}
		}
	}
	return nil
}

// grant gives tokens to an entry that was first at floor's revision. If they
// would be too low it leaves the ask open, and the next round lifts the floor.
func (s *store) grant(k *ask, floor reading, block bool) {
	if !k.granted() || k.token < k.MinToken {
		available := floor.value() - max(k.session.tokens.least, k.MinToken) + 1
		if available < 1 {
			return
		}
		k.tokens = 1
		if block {
			k.tokens = int16(min(int64(max(k.Tokens, 1)), blockSize, available))
		}
		k.token, k.since = floor.mark()-int64(k.tokens)+1, time.Now().UnixMicro()
		k.label, k.blocker = k.token, nil
		s.labelLater(k.attempt)
	}
	k.answer(k.standing())
}
