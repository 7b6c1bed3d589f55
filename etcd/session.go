package etcd

import (
	"context"
	"errors"
	"fmt"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
)

// A session is one etcd lease, on which all of a Locker's entries live.
type session struct {
	lease  clientv3.LeaseID
	ttl    time.Duration
	layout layout
	idle   chan *keepAliveStream // holds the stream between keep-alives

	confirmed time.Time           // the lease lasts for at least ttl from here
	ended     bool                // the lease is gone, or is left to expire
	fencedAt  int64               // the last known revision of the fence
	seats     map[uint64]struct{} // of its attempts
	tokens    meter
}

func (s *session) expires() time.Time { return s.confirmed.Add(s.ttl) }

func (s *session) fence() string { return s.layout.fence(s.lease) }

// sessionWithin returns a session that was confirmed within age.
func (s *store) sessionWithin(ctx context.Context, age time.Duration) (*session, error) {
	if sess := s.confirmedWithin(age); sess != nil {
		return sess, nil
	}
	if err := s.refreshing.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer s.refreshing.Release(1)
	if sess := s.confirmedWithin(age); sess != nil {
		return sess, nil
	}
	return s.refresh(ctx)
}

func (s *store) confirmedWithin(age time.Duration) *session {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.session == nil || s.session.ended || time.Since(s.session.confirmed) >= age {
		return nil
	}
	return s.session
}

// refresh extends the session, or replaces one that has ended. The caller holds refreshing.
func (s *store) refresh(ctx context.Context) (*session, error) {
	if err := s.conn.hurryReconnect(ctx); err != nil {
		return nil, err
	}
	s.mu.Lock()
	sess := s.session
	s.mu.Unlock()
	if sess != nil {
		if alive, err := s.extend(ctx, sess); alive || err != nil {
			return sess, err
		}
		sess.closeStream()
	}
	return s.begin(ctx)
}

func (s *store) begin(ctx context.Context) (*session, error) {
	sent := time.Now()
	var (
		grant *clientv3.LeaseGrantResponse
		floor reading
		all   errgroup.Group
	)
	all.Go(func() error { return s.checkVersion(ctx) })
	all.Go(func() (err error) {
		grant, _, err = hedge(ctx, s.conn, func(ctx context.Context) (*clientv3.LeaseGrantResponse, error) {
			return s.conn.Grant(ctx, s.askedTTL)
		})
		return err
	})
	all.Go(func() (err error) {
		floor, err = s.readFloor(ctx)
		return err
	})
	if err := all.Wait(); err != nil {
		return nil, err
	}
	sess := &session{
		lease:     grant.ID,
		ttl:       time.Duration(grant.TTL) * time.Second,
		layout:    s.layout,
		idle:      make(chan *keepAliveStream, 1),
		confirmed: sent,
		seats:     map[uint64]struct{}{},
		tokens:    newMeter(floor),
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.session != nil {
		sess.tokens.least = max(sess.tokens.least, s.session.tokens.last.mark()+1)
	}
	s.session = sess
	s.ttl.Store(int64(sess.ttl))
	return sess, nil
}

// extend sends a keep-alive, and reports whether the session goes on.
//
// A keep-alive bypasses raft, so a leader that has been replaced still confirms
// one. It counts only if a quorum read, made afterwards, finds the same term:
// any later leader then restarts the lease's clock later than this did.
func (s *store) extend(ctx context.Context, sess *session) (alive bool, err error) {
	for {
		s.mu.Lock()
		ended, before := sess.ended, sess.tokens.last
		s.mu.Unlock()
		if ended {
			return false, nil
		}
		sent := time.Now()
		kept, _, err := hedge(ctx, s.conn, func(ctx context.Context) (*pb.LeaseKeepAliveResponse, error) {
			return s.keepAlive(ctx, sess)
		})
		if err != nil {
			return false, fmt.Errorf("keep the lease alive: %w", err)
		}
		if kept.TTL <= 0 {
			s.end(sess)
			return false, nil
		}
		floor, err := s.readFloor(ctx)
		if err != nil {
			return false, err
		}
		s.mu.Lock()
		sess.observe(before, floor)
		alive = !sess.ended && floor.term == kept.Header.RaftTerm
		if alive {
			sess.confirmed = sent
		}
		s.mu.Unlock()
		if alive {
			return true, nil
		}
	}
}

// observe takes in a quorum's reading of the floor, asked for after before was
// known.
func (s *session) observe(before, now reading) {
	if now.precedes(before) {
		// The store was restored. Entries released since are back, and only
		// letting the lease go gets rid of them.
		s.ended = true
		return
	}
	if before.created != 0 && now.created != before.created {
		// The floor was deleted, so only the clock keeps tokens rising.
		s.tokens.least = max(s.tokens.least, time.Now().UnixMicro(), before.mark()+1)
	}
	s.tokens.update(now)
}

func (s *store) end(sess *session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sess.ended = true
}

// A keepAliveStream outlives one keep-alive, since clientv3 logs in anew, at
// the cost of a password hash on the server, for each stream that it opens.
type keepAliveStream struct {
	pb.Lease_LeaseKeepAliveClient
	close context.CancelFunc
}

func (s *store) keepAlive(ctx context.Context, sess *session) (*pb.LeaseKeepAliveResponse, error) {
	select {
	case stream := <-sess.idle:
		// The stream may have broken, or its login expired, since it was last used.
		if resp, err := sess.exchange(ctx, stream); err == nil || ctx.Err() != nil {
			return resp, err
		}
	default:
	}
	life, closeStream := context.WithCancel(clientv3.WithRequireLeader(s.life))
	detach := context.AfterFunc(ctx, closeStream)
	opened, err := clientv3.RetryLeaseClient(s.conn.Client).LeaseKeepAlive(life)
	detach()
	if err != nil {
		closeStream()
		return nil, clientv3.ContextError(ctx, err)
	}
	return sess.exchange(ctx, &keepAliveStream{opened, closeStream})
}

// exchange sends one keep-alive, and then either keeps stream or closes it.
func (s *session) exchange(ctx context.Context, stream *keepAliveStream) (*pb.LeaseKeepAliveResponse, error) {
	detach := context.AfterFunc(ctx, stream.close)
	_ = stream.Send(&pb.LeaseKeepAliveRequest{ID: int64(s.lease)}) // Recv says why it failed
	resp, err := stream.Recv()
	if detach() && err == nil {
		select {
		case s.idle <- stream:
			return resp, nil
		default:
		}
	}
	stream.close()
	return resp, clientv3.ContextError(ctx, err)
}

func (s *session) closeStream() {
	select {
	case stream := <-s.idle:
		stream.close()
	default:
	}
}

// unfenced is the condition of every Txn that makes entries. It fails for one
// that was sent before the fence was last raised.
func (s *session) unfenced() clientv3.Cmp {
	return clientv3.Compare(clientv3.ModRevision(s.fence()), "<", s.fencedAt+1)
}

// raiseFence stops the session's requests that are still on their way from making
// entries, and returns a revision at or after the last that did.
func (s *store) raiseFence(ctx context.Context, sess *session) (int64, error) {
	r, err := s.conn.do(ctx, clientv3.OpPut(sess.fence(), "", clientv3.WithLease(sess.lease)))
	if errors.Is(err, rpctypes.ErrLeaseNotFound) {
		s.end(sess)
		return 0, nil // its entries went with it
	}
	if err != nil {
		return 0, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	sess.fencedAt = max(sess.fencedAt, r.Header.Revision)
	return r.Header.Revision, nil
}

// revokeIfIdle gives up the lease, unless work may still run under one of its
// entries. A lease that it leaves behind expires.
func (s *store) revokeIfIdle(ctx context.Context) {
	s.mu.Lock()
	sess := s.session
	for _, a := range s.attempts {
		if a.granted() && !a.leaving {
			sess = nil
		}
	}
	s.mu.Unlock()
	if sess != nil {
		ctx, cancel := context.WithTimeout(ctx, s.heartbeat()/2)
		defer cancel()
		_, _ = s.conn.Revoke(ctx, sess.lease)
	}
}
