package redis

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/redisnode"
)

const (
	// longestWait bounds one WAIT, so that a long TTL does not hide a lost replica.
	longestWait = time.Second
	// recountAfter is how long a count of replicas is trusted.
	recountAfter = time.Second
	// replicaSilence is how long a replica can go unheard and still count as
	// connected. A healthy one reports every second.
	replicaSilence = 2 * time.Second
)

// A primary is a server that takes writes, and what is known of its replicas.
type primary struct {
	*redisnode.Node

	mu        sync.Mutex
	connected int
	countedAt time.Time
	inbox     *redisnode.Inbox // on a cluster
}

func (p *primary) count(info redisnode.Info) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.connected, p.countedAt = info.Replicas(replicaSilence), time.Now()
}

// acksNeeded is how many replicas must have a grant, and whether to count them again.
func (s *store) acksNeeded(p *primary) (n int, stale bool) {
	if n = s.replicas; n == connectedReplicas {
		p.mu.Lock()
		n, stale = p.connected, time.Since(p.countedAt) > recountAfter
		p.mu.Unlock()
	}
	if n > 0 {
		s.replicated.Store(true)
	}
	return n, stale
}

// runAcknowledged fails the grants that too few replicas have. The second try is
// for a count that had changed.
func (s *store) runAcknowledged(ctx context.Context, p *primary, calls []*redisnode.Call) {
	acks, needed := s.runAndWait(ctx, p, calls, false)
	if acks < needed && s.replicas == connectedReplicas && slices.ContainsFunc(calls, (*redisnode.Call).Grants) {
		acks, needed = s.runAndWait(ctx, p, calls, true)
		for _, c := range calls {
			if c.Err != nil {
				c.Err = fmt.Errorf("asking again for replicas: %s", c.Err.Error()) // no refusal, as the first try wrote
			}
		}
	}
	for _, c := range calls {
		if acks < needed && c.Grants() {
			c.Err = fmt.Errorf("%d of %d replicas acknowledged the grant; restore them, or set replicas=%d", acks, needed, acks)
		}
	}
}

func (s *store) runAndWait(ctx context.Context, p *primary, calls []*redisnode.Call, recount bool) (acks, needed int) {
	needed, stale := s.acksNeeded(p)
	if needed == 0 && !stale {
		s.run(ctx, p, calls)
		return 0, 0
	}
	// WAIT covers only its own connection's writes, so it shares the round trip.
	wait := goredis.NewIntCmd(ctx, "wait", needed, min(s.TTL/16, longestWait).Milliseconds())
	info := goredis.NewStringCmd(ctx, "info", "replication")
	var after []goredis.Cmder
	if needed > 0 {
		after = append(after, wait)
	}
	if stale || recount {
		after = append(after, info)
	}
	p.Run(ctx, s.inboxOf(p).Name, calls, after...)
	if info.Val() != "" {
		p.count(redisnode.ParseInfo(info.Val()))
		needed, _ = s.acksNeeded(p)
	}
	for _, c := range calls {
		if goredis.IsPermissionError(wait.Err()) && c.Grants() {
			c.Err = fmt.Errorf("%w: %w", driver.ErrDenied, wait.Err())
		}
	}
	return int(wait.Val()), needed
}
