package redis

import (
	"context"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/redisnode"
)

func (s *store) newInbox(server func(context.Context) (*redisnode.Node, error)) *redisnode.Inbox {
	return redisnode.NewInbox(s.crew, s.Settings, redisnode.Listener{Server: server, Granted: s.deliver, Missed: s.mail.PostAll})
}

func (s *store) solePrimary(ctx context.Context) (*redisnode.Node, error) {
	p, err := s.topology.primaryOf(ctx, "")
	if err != nil {
		return nil, err
	}
	return p.Node, nil
}

// inboxOf is where p's grants go. A cluster would pass them on to any node, but
// its links hold small messages back for 40 ms, so each primary has its own.
func (s *store) inboxOf(p *primary) *redisnode.Inbox {
	if !s.clustered {
		return s.inbox
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.inbox == nil {
		p.inbox = s.newInbox(func(context.Context) (*redisnode.Node, error) { return p.Node, nil })
	}
	return p.inbox
}

// runAcquires is the runner of acquires. It listens for the grants of those that it queues.
func (s *store) runAcquires(ctx context.Context, p *primary, calls []*redisnode.Call) {
	s.runAcknowledged(ctx, p, calls)
	for _, c := range calls {
		c.Unheard = c.Queues() && !s.inboxOf(p).Listen()
	}
}

func (s *store) deliver(g redisnode.Grant) {
	if s.replicated.Load() {
		g.Result = driver.Result{} // only asking again waits for the replicas
	}
	s.mail.Post(g.ID, g.Result)
}
