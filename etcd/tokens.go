package etcd

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/interlock-go/interlock/driver"
)

const (
	// blockSize is how many tokens each write of the floor sets aside.
	blockSize = 256
	// maxLag is how far tokens may fall behind the clock before a grant lifts them.
	maxLag = time.Second
)

// A reading is the floor at one revision.
type reading struct {
	base     int64 // its value
	blocks   int64 // its version
	created  int64 // its create revision; zero while there is no floor
	revision int64
	term     uint64
	sent     time.Time // when it was asked for
}

// mark is the token of a grant made at this revision. Every write to the cluster
// moves it by one, so a lone grant needs no write of its own; a grant of several
// tokens writes the floor, and takes them from the block that ends at the mark.
func (r reading) mark() int64 { return r.base + r.revision + blockSize*r.blocks }

// baseFor returns the base whose writing takes the mark to n.
func (r reading) baseFor(n int64) int64 { return max(r.base, r.base+n-r.mark()-blockSize) }

// precedes reports whether r shows an earlier state of the store than other. A
// restore may move the revision on, but not the floor's version.
func (r reading) precedes(other reading) bool {
	return r.revision < other.revision || r.created == other.created && r.blocks < other.blocks
}

// A meter keeps a session's tokens close behind the clock.
type meter struct {
	least  int64   // no token is granted below it
	last   reading // the newest
	lifted reading // the first with the present base
}

func newMeter(first reading) meter {
	return meter{least: first.sent.UnixMicro(), last: first, lifted: first}
}

func (m *meter) update(r reading) {
	if r.revision < m.last.revision {
		return
	}
	if m.last = r; r.base != m.lifted.base {
		m.lifted = r
	}
}

// lagging reports whether the floor is due to be lifted to the clock.
func (m *meter) lagging() bool { return m.last.sent.UnixMicro()-m.last.mark() > maxLag.Microseconds() }

// affordsBlock reports whether the mark would still have moved no faster than
// the clock, after one more block.
func (m *meter) affordsBlock(now time.Time) bool {
	return m.last.mark()+blockSize-m.lifted.mark() <= now.Sub(m.lifted.sent).Microseconds()
}

// baseFor returns a base that takes the mark to least, and to the clock if it lags.
// It aims at the time of the reading, as the mark has moved on since then too.
func (m *meter) baseFor(least int64) int64 {
	if m.lagging() {
		least = max(least, m.last.sent.UnixMicro())
	}
	return m.last.baseFor(least)
}

// advanceFloor sets aside a block, and lifts the base to at least base.
func (l layout) advanceFloor(base int64) clientv3.Op {
	path, value := l.floor(), encodeNumber(base)
	return clientv3.OpTxn(
		[]clientv3.Cmp{clientv3.Compare(clientv3.Value(path), ">", value)},
		[]clientv3.Op{clientv3.OpPut(path, "", clientv3.WithIgnoreValue())},
		[]clientv3.Op{clientv3.OpPut(path, value)})
}

func (s *store) readFloor(ctx context.Context) (reading, error) {
	r, err := s.conn.do(ctx, clientv3.OpGet(s.layout.floor()))
	if err != nil {
		return reading{}, err
	}
	return r.floor(0)
}

// floor reads the answer to operation i, a Get of the floor.
func (r reply) floor(i int) (reading, error) {
	got := r.Responses[i].GetResponseRange()
	base, err := decodeNumber(got)
	floor := reading{base: base, revision: got.Header.Revision, term: r.Header.RaftTerm, sent: r.sent}
	if len(got.Kvs) > 0 {
		floor.blocks, floor.created = got.Kvs[0].Version, got.Kvs[0].CreateRevision
	}
	return floor, err
}

// decodeNumber reads a register, which holds zero until it is written.
func decodeNumber(got *pb.RangeResponse) (int64, error) {
	if len(got.Kvs) == 0 {
		return 0, nil
	}
	value := string(got.Kvs[0].Value)
	n, err := strconv.ParseInt(value, 10, 64)
	if err != nil || n < 0 || n > driver.MaxToken || value != encodeNumber(n) {
		return 0, fmt.Errorf("%w: %q holds another program's data; delete it or choose another namespace", driver.ErrUnsupported, got.Kvs[0].Key)
	}
	return n, nil
}

func (s *store) Raise(ctx context.Context, name string, n int64) (int64, error) {
	if name == driver.Floor {
		return s.raiseFloor(ctx, n)
	}
	path, value := s.layout.register(name), encodeNumber(n)
	get := clientv3.OpGet(path)
	var high []clientv3.Cmp
	otherwise := []clientv3.Op{get}
	if n > 0 {
		high = append(high, clientv3.Compare(clientv3.Value(path), ">", encodeNumber(n-1)))
		otherwise = append(otherwise, clientv3.OpPut(path, value))
	}
	r, err := s.conn.txn(ctx, high, []clientv3.Op{get}, otherwise...)
	if err != nil {
		return 0, err
	}
	old, err := decodeNumber(r.Responses[0].GetResponseRange())
	if r.repeated && n > 0 && old == n {
		return 0, errors.New("the request was sent twice, and may have read its own write")
	}
	return old, err
}

func (s *store) raiseFloor(ctx context.Context, n int64) (int64, error) {
	floor, err := s.readFloor(ctx)
	if err == nil && n > floor.value() {
		var r reply
		if r, err = s.conn.do(ctx, clientv3.OpGet(s.layout.floor()), s.layout.advanceFloor(floor.baseFor(n))); err == nil {
			floor, err = r.floor(0)
		}
	}
	return floor.value(), err
}

// value is the floor as a register: zero until it is first written.
func (r reading) value() int64 {
	if r.created == 0 {
		return 0
	}
	return r.mark()
}
