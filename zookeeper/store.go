package zookeeper

import (
	"context"
	"errors"
	"path"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/sleep"
)

// maxBatch keeps a transaction of the longest keys and notes under the server's 1 MB.
const maxBatch = 128

// A store is the driver.
type store struct {
	*session
	paths         layout
	sequenceLimit uint32
	anchor        atomic.Pointer[anchor] // as last read

	preparing sync.Mutex
	prepared  atomic.Pointer[preparation]

	calls             sync.WaitGroup // every goroutine that may use the client
	stopChores        context.CancelFunc
	labelling         sync.Mutex // keeps an old label from overwriting a new one
	labeller, sweeper chore

	mu         sync.Mutex
	entries    map[string]*entry // by id
	pathBytes  int               // of all entries
	unlabelled grants
	parents    parents
	sightings  map[string]sighting // by path
}

// A preparation says which session the namespace was last checked on.
type preparation struct {
	session int64
	server  string
	at      time.Time
}

func newStore(session *session, namespace string) *store {
	s := &store{
		session:       session,
		paths:         newLayout(namespace),
		sequenceLimit: sequenceLimit,
		labeller:      newChore(),
		sweeper:       newChore(),
		entries:       map[string]*entry{},
		parents:       newParents(),
		sightings:     map[string]sighting{},
	}
	ctx, stop := context.WithCancel(context.Background())
	s.stopChores = stop
	s.calls.Go(func() { s.labeller.run(ctx, labelDelay, s.labelHolders) })
	s.calls.Go(func() { s.sweeper.run(ctx, idleLimit/2, s.tidy) })
	return s
}

func (s *store) tidy() (more bool) {
	watching := s.forgetSightings()
	return s.sweep(idleLimit) || watching
}

func (s *store) Info() driver.Info {
	return driver.Info{
		Guarantees: driver.Guarantees{Backend: "zookeeper", TTL: s.live.ttl(), Fleet: true, Durable: true, Fair: true},
		Heartbeat:  s.live.interval(),
		MaxBatch:   maxBatch,
	}
}

func (s *store) Ping(ctx context.Context) error {
	if err := s.awaitServer(ctx, true); err != nil {
		return err
	}
	_, err := call(ctx, s, func() (struct{}, error) {
		// A lease granted on a session that is not known to be fresh could not be kept.
		for {
			if err := s.barrier(); err != nil || time.Until(s.live.expires()) > s.live.ttl()/2 {
				return struct{}{}, err
			}
			if !sleep.For(ctx, s.live.interval()/2) {
				return struct{}{}, ctx.Err()
			}
		}
	})
	return err
}

// call runs f on a prepared connection, and returns when ctx ends.
func call[T any](ctx context.Context, s *store, f func() (T, error)) (none T, err error) {
	if err := s.awaitServer(ctx, false); err != nil {
		return none, err
	}
	return detach(ctx, &s.calls, func() (T, error) {
		if _, err := s.prepare(); err != nil {
			return none, err
		}
		return f()
	})
}

// prepare makes the namespace and lifts its tokens to the clock, for each new
// session, since the store may have lost its data, and then once a minute.
func (s *store) prepare() (session int64, err error) {
	now := preparation{session: s.conn.SessionID(), at: time.Now()}
	if s.link == nil {
		now.server = s.conn.Server() // another may have granted another timeout
	}
	current := func() bool {
		last := s.prepared.Load()
		return last != nil && last.session == now.session && last.server == now.server && now.at.Sub(last.at) < time.Minute
	}
	if current() {
		return now.session, nil
	}
	s.preparing.Lock()
	defer s.preparing.Unlock()
	if current() {
		return now.session, nil
	}
	if err := s.introduce(); err != nil {
		return 0, err
	}
	if _, err := s.liftFloor(now.at.UnixMicro()); err != nil {
		return 0, err
	}
	s.prepared.Store(new(now))
	return now.session, nil
}

// barrier passes through the leader and a quorum. That proves the session alive,
// and lets later reads see every earlier write, neither of which Sync does.
func (s *store) barrier() error {
	_, _, err := s.commit(txn{&zk.CheckVersionRequest{Path: s.paths.counter(), Version: anyVersion}})
	return s.checkCounter(err)
}

// checkCounter has the next call prepare again if err says that the counter is gone.
func (s *store) checkCounter(err error) error {
	if errors.Is(err, zk.ErrNoNode) {
		s.prepared.Store(nil)
		return errNoCounter
	}
	return err
}

var errNoCounter = errors.New("the namespace has been deleted")

// makePath creates a lasting node and whichever of its ancestors are missing.
func (s *store) makePath(node string) error {
	_, _, err := s.commit(txn{s.create(node, nil, zk.FlagPersistent)})
	if errors.Is(err, zk.ErrNoNode) {
		if err = s.makePath(path.Dir(node)); err == nil {
			return s.makePath(node)
		}
	}
	return ignore(zk.ErrNodeExists, err)
}

func (s *store) Close(ctx context.Context) error {
	s.stopChores()
	if s.conn.State() == zk.StateHasSession {
		// The server reaps whatever this leaves.
		_, _ = detach(ctx, &s.calls, func() (bool, error) { return s.sweep(0), nil })
	}
	// Work may still be running under an entry that was not released.
	abandoned := len(s.allRefs()) > 0
	if s.link != nil {
		s.link.close(ctx, !abandoned)
	} else if abandoned {
		s.expireLater(10)
	}
	await(ctx, s.calls.Wait)
	return nil
}

// expireLater stands in for expiry, which the user's own session may never meet.
func (s *store) expireLater(tries int) {
	time.AfterFunc(s.live.ttl(), func() {
		ctx, cancel := context.WithTimeout(context.Background(), s.live.ttl()/5)
		defer cancel()
		_, _ = s.Release(ctx, s.allRefs()) // what remains shows the outcome
		if tries > 1 && len(s.allRefs()) > 0 {
			s.expireLater(tries - 1)
		}
	})
}
