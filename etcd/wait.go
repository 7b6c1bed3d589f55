package etcd

import (
	"context"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/interlock-go/interlock/driver"
)

// Wait watches the one entry that blocks this one, so a release reaches the next
// waiter and nobody else. The watch is only a hint: a grant always rests on a
// read of the queue.
func (s *store) Wait(ctx context.Context, ref driver.Ref) driver.Result {
	for {
		s.mu.Lock()
		a := s.attempts[ref.ID]
		var ahead *blocker
		if a != nil && !a.leaving {
			ahead = a.blocker
		}
		s.mu.Unlock()
		if ahead == nil || !s.awaitRemoval(ctx, ahead) {
			return driver.Result{}
		}
		switch r := s.lookAgain(ctx, a); r.Status {
		case driver.Granted:
			return r
		case driver.Queued: // behind someone else
		default:
			return driver.Result{}
		}
	}
}

// lookAgain reads where a waiter stands, once its blocker has gone.
func (s *store) lookAgain(ctx context.Context, a *attempt) (result driver.Result) {
	ctx, cancel := context.WithTimeout(ctx, s.heartbeat())
	defer cancel()
	s.settle(ctx, []*ask{{attempt: a, result: &result, woken: true, local: true}})
	return result
}

// awaitRemoval reports false if it gave up, or cannot tell.
func (s *store) awaitRemoval(ctx context.Context, b *blocker) bool {
	var w watch
	select {
	case w = <-s.startWatch(ctx, b.path):
	case <-ctx.Done():
	}
	if w.events == nil {
		return false
	}
	defer w.cancel()
	// A watch from a past revision would wait for the server's 100 ms catch-up
	// loop, and could meet a compaction. So it starts now, and a read covers the gap.
	if w.after > b.seenAt {
		if there, err := s.stillThere(ctx, b); !there {
			return err == nil
		}
	}
	select {
	case resp := <-w.events:
		return len(resp.Events) > 0
	case <-ctx.Done():
		return false
	}
}

func (s *store) stillThere(ctx context.Context, b *blocker) (bool, error) {
	r, err := s.conn.do(ctx, clientv3.OpGet(b.path, clientv3.WithKeysOnly()))
	return err == nil && createRevision(r.Responses[0]) == b.created, err
}

// A watch reports the deletes of one path.
type watch struct {
	events clientv3.WatchChan
	after  int64 // a revision since which it misses none
	cancel context.CancelFunc
}

// startWatch delivers a running watch, or closes the channel. The start outlives
// ctx, since a watch that is cancelled before it is confirmed stays on the server.
func (s *store) startWatch(ctx context.Context, path string) <-chan watch {
	started := make(chan watch)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() != nil {
		close(started)
		return started
	}
	stream := s.openStream()
	s.background.Go(func() {
		defer close(started)
		life, cancel := context.WithCancel(stream.ctx)
		silent := time.AfterFunc(s.heartbeat(), stream.close)
		events := s.conn.Watch(life, path, clientv3.WithFilterPut(), clientv3.WithCreatedNotify())
		first, open := <-events
		if silent.Stop(); open && first.Err() == nil {
			select {
			case started <- watch{events, first.Header.Revision, cancel}:
				return
			case <-ctx.Done():
			}
		} else {
			stream.close() // its member has no leader, or its login has expired
		}
		cancel()
	})
	return started
}

// A watchStream is the gRPC stream that all of a Locker's watches share.
type watchStream struct {
	ctx   context.Context
	close context.CancelFunc
}

// openStream returns the stream, opening one if need be. The caller holds mu.
func (s *store) openStream() *watchStream {
	if s.watching == nil || s.watching.ctx.Err() != nil {
		ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(s.life))
		s.watching = &watchStream{ctx, cancel}
		// clientv3 closes a stream with its last watch. This one hears nothing,
		// and keeps it open between waits.
		s.background.Go(func() {
			defer cancel()
			<-s.conn.Watch(ctx, s.layout.floor(), clientv3.WithFilterPut(), clientv3.WithFilterDelete())
		})
	}
	return s.watching
}
