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
	stream := s.watchStream()
	if stream == nil {
		return false
	}
	watch, cancel := context.WithCancel(stream.ctx)
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()

	// A watch from a past revision would wait for the server's 100 ms catch-up
	// loop, and could meet a compaction. So it starts now, and a read covers the gap.
	silent := time.AfterFunc(s.heartbeat()/2, stream.close)
	events := s.conn.Watch(watch, b.path, clientv3.WithFilterPut(), clientv3.WithCreatedNotify())
	start, open := <-events
	silent.Stop()
	if open && start.Err() == nil {
		if start.Header.Revision > b.seenAt {
			if there, err := s.stillThere(ctx, b); !there {
				return err == nil
			}
		}
		for resp := range events {
			if len(resp.Events) > 0 {
				return true
			}
		}
	}
	if ctx.Err() == nil {
		stream.close() // its member has no leader, or its login has expired
	}
	return false
}

func (s *store) stillThere(ctx context.Context, b *blocker) (bool, error) {
	r, err := s.conn.do(ctx, clientv3.OpGet(b.path, clientv3.WithKeysOnly()))
	return err == nil && createRevision(r.Responses[0]) == b.created, err
}

// A watchStream is the gRPC stream that all of a Locker's watches share.
type watchStream struct {
	ctx   context.Context
	close context.CancelFunc
}

// watchStream returns the stream, opening one if need be, or nil after Close.
func (s *store) watchStream() *watchStream {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() != nil {
		return nil
	}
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
