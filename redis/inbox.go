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

// listen subscribes to the grants of key's server, and reports whether that is done yet.
func (s *store) listen(ctx context.Context, key string) bool {
	if !s.clustered {
		return s.inbox.Listen()
	}
	p, err := s.topology.primaryOf(ctx, s.scripts.Lock(key))
	return err == nil && s.inboxOf(p).Listen()
}

func (s *store) deliver(g redisnode.Grant) {
	if s.replicated.Load() {
		g.Result = driver.Result{} // only asking again waits for the replicas
	}
	s.mail.Post(g.ID, g.Result)
}
