package zookeeper

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/interlock-go/interlock/driver"
)

// Tokens come from the version of one node, the counter. Each write to it is worth
// a block of tokens, so a transaction draws them without reading anything first.
//
// A block is as many microseconds, so tokens stay behind the clock up to a million
// a second, or 62,500 transactions.
const block = 16

// An anchor ties one version of the counter to a token. It is the name of the
// counter's only child, so the counter's own Stat shows when it has been moved.
type anchor struct {
	token   int64
	version int32

	pzxid, ctime int64 // of the counter, while this is its anchor
}

const anchorFormat = "%d_%d"

func (a anchor) name() string { return fmt.Sprintf(anchorFormat, a.token, a.version) }

// reach is how far a version may get from its anchor. Versions wrap round, and
// their difference holds for twice this.
const reach = 1 << 30

// A reading is the counter as one write left it.
type reading struct {
	anchor
	stat *zk.Stat
}

// top is the highest token drawn so far.
func (r reading) top() int64 { return r.token + block*int64(r.stat.Version-r.version) }

// drawn returns the tokens that the write drew.
func (r reading) drawn() (first int64, count int) {
	count = block * int(r.stat.DataLength)
	return r.top() - int64(count) + 1, count
}

// draw returns the writes that draw count tokens. The length of the counter's
// data says how many there were.
func (s *store) draw(count int) txn {
	blocks := (max(count, 1) + block - 1) / block
	write := &zk.SetDataRequest{Path: s.paths.counter(), Data: make([]byte, blocks), Version: anyVersion}
	return slices.Repeat(txn{write}, blocks)
}

func (s *store) readCounter() (reading, error) {
	children, stat, err := s.conn.Children(s.paths.counter())
	if err != nil {
		return reading{}, err
	}
	a := anchor{pzxid: stat.Pzxid, ctime: stat.Ctime}
	if len(children) == 1 {
		if _, err := fmt.Sscanf(children[0], anchorFormat, &a.token, &a.version); err == nil {
			s.anchor.Store(&a)
			return reading{a, stat}, nil
		}
	}
	return reading{}, fmt.Errorf("%w: %s has been tampered with; delete it, and tokens restart from the clock", driver.ErrUnsupported, s.paths.counter())
}

// interpret finds the anchor for a Stat of the counter. It returns nil if the
// anchor has moved since.
func (s *store) interpret(stat *zk.Stat) (*reading, error) {
	fits := func(a anchor) bool { return a.pzxid == stat.Pzxid && a.ctime == stat.Ctime }
	if known := s.anchor.Load(); known != nil && fits(*known) {
		return &reading{*known, stat}, nil
	}
	now, err := s.readCounter()
	if err != nil || !fits(now.anchor) {
		return nil, err
	}
	return &reading{now.anchor, stat}, nil
}

// liftFloor puts every later token above n, and returns the highest before that.
func (s *store) liftFloor(n int64) (old int64, err error) {
	for {
		counter, err := s.readCounter()
		if errors.Is(err, zk.ErrNoNode) {
			if err := s.makeCounter(); err != nil {
				return 0, err
			}
			continue
		}
		if err != nil {
			return 0, err
		}
		if counter.top() >= n && counter.stat.Version-counter.version < reach {
			return counter.top(), nil
		}
		// Draws since the reading only put later tokens higher still, so they do not
		// conflict. The write to the counter voids a draw that nobody has taken up.
		moved := anchor{token: max(n, counter.top()), version: counter.stat.Version + 1}
		_, _, err = s.commit(txn{
			&zk.DeleteRequest{Path: s.anchorPath(counter.anchor), Version: anyVersion},
			s.create(s.anchorPath(moved), nil, zk.FlagPersistent),
			&zk.SetDataRequest{Path: s.paths.counter(), Version: anyVersion},
		})
		if !errors.Is(err, zk.ErrNoNode) {
			return counter.top(), err
		}
	}
}

func (s *store) makeCounter() error {
	for {
		_, _, err := s.commit(txn{
			s.create(s.paths.counter(), nil, zk.FlagPersistent),
			s.create(s.anchorPath(anchor{token: time.Now().UnixMicro()}), nil, zk.FlagPersistent),
		})
		if !errors.Is(err, zk.ErrNoNode) {
			return ignore(zk.ErrNodeExists, err)
		}
		if err := s.makePath(s.paths.root()); err != nil {
			return err
		}
	}
}

func (s *store) anchorPath(a anchor) string { return s.paths.counter() + "/" + a.name() }
