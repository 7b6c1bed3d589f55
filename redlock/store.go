package redlock

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/redisnode"
	"github.com/interlock-go/interlock/internal/sleep"
)

// tokenLag is how far behind its own clock a server follows a client's. Within
// it, servers whose clocks differ still grant the same token.
const tokenLag = time.Second

// A store is the driver.
type store struct {
	redisnode.Settings
	scripts  redisnode.Scripts
	crew     *redisnode.Crew
	lanes    []*lane
	quorum   int
	patience time.Duration // for a server that is slower than the majority

	nextToken atomic.Int64 // brings along a server whose floor has fallen behind

	mu      sync.Mutex
	ballots map[string]*ballot // by id, until won or released
}

func newStore(nodes []*redisnode.Node, namespace string, settings redisnode.Settings) *store {
	s := &store{
		Settings: settings,
		scripts:  redisnode.NewScripts(redisnode.NewLayout(namespace, false), settings, tokenLag),
		crew:     redisnode.NewCrew(),
		quorum:   len(nodes)/2 + 1,
		patience: min(settings.TTL/40, 50*time.Millisecond),
		ballots:  map[string]*ballot{},
	}
	for i, node := range nodes {
		l := &lane{store: s, index: i, node: node, wake: make(chan struct{}, 1)}
		l.inbox = redisnode.NewInbox(s.crew, settings, redisnode.Listener{
			Server:  func(context.Context) (*redisnode.Node, error) { return node, nil },
			Granted: func(g redisnode.Grant) { s.deliver(i, g) },
			Missed:  s.doubtBallots,
		})
		s.lanes = append(s.lanes, l)
		s.crew.Go(l.run)
	}
	return s
}

func (s *store) Info() driver.Info {
	return driver.Info{Guarantees: driver.Guarantees{Backend: "redlock", TTL: s.TTL, Fleet: true, Durable: s.quorum < len(s.lanes)}}
}

// expiry allows for a server's clock running one percent fast.
func (s *store) expiry(sent time.Time) time.Time { return sent.Add(s.TTL - s.TTL/100) }

func (s *store) Renew(ctx context.Context, refs []driver.Ref) ([]driver.Result, error) {
	// A waiter's majority may not be the one that grants it later, so only its
	// own asks say how long a grant lasts.
	waiting, since := make([]bool, len(refs)), make([]time.Time, len(refs))
	now := time.Now()
	s.mu.Lock()
	for i, ref := range refs {
		if since[i] = now; s.ballots[ref.ID] != nil {
			waiting[i], since[i] = true, s.ballots[ref.ID].asked
		}
	}
	s.mu.Unlock()

	p := &poll{word: func(least int64) redisnode.Call { return s.scripts.Renew(refs, least) }}
	results := s.decide(ctx, p, len(refs), func(i int, t tally) driver.Status {
		if waiting[i] {
			return t.renewal(driver.Queued, driver.Granted)
		}
		return t.renewal(driver.Granted)
	})
	for i := range results {
		results[i].Expires = s.expiry(since[i])
	}
	return results, nil
}

func (s *store) Release(ctx context.Context, refs []driver.Ref) ([]driver.Result, error) {
	return s.decide(ctx, s.releasing(refs), len(refs), func(_ int, t tally) driver.Status { return t.release() }), nil
}

// releasing forgets the ballots of refs, and returns the poll that removes their entries.
func (s *store) releasing(refs []driver.Ref) *poll {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, ref := range refs {
		delete(s.ballots, ref.ID)
	}
	return &poll{releases: refs, word: func(least int64) redisnode.Call { return s.scripts.Release(refs, least) }}
}

func (s *store) Label(ctx context.Context, labels []driver.Label) error {
	for _, r := range s.label(ctx, labels, 1) {
		if r.Err != nil {
			return r.Err
		}
	}
	return nil
}

// label answers Granted where a majority still holds, and has its floor above the tokens.
func (s *store) label(ctx context.Context, labels []driver.Label, tokens int) []driver.Result {
	p := &poll{word: func(int64) redisnode.Call { return s.scripts.Label(labels, tokens) }}
	return s.decide(ctx, p, len(labels), func(_ int, t tally) driver.Status { return t.renewal(driver.Granted) })
}

// Close first lets the slower servers catch up, or they would keep locks that
// the majority has released.
func (s *store) Close(ctx context.Context) error {
	for s.lagging() && ctx.Err() == nil {
		sleep.For(ctx, 100*time.Microsecond)
	}
	return s.crew.Dismiss(ctx, func() error {
		var errs []error
		for _, l := range s.lanes {
			errs = append(errs, l.node.Close())
		}
		return errors.Join(errs...)
	})
}

func (s *store) lagging() bool {
	now := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.lanes {
		idle := len(l.backlog) == 0 && l.busySince.IsZero()
		if !idle && !l.failing && (l.busySince.IsZero() || now.Sub(l.busySince) < s.longPatience()) {
			return true
		}
	}
	return false
}

// longPatience is for calls that are rare, and better for hearing from every server.
func (s *store) longPatience() time.Duration { return 4 * s.patience }
