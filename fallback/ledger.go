package fallback

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/interlock-go/interlock/driver"
)

// A ledger is the part that the three drivers share. It records which entries
// each of the engine's attempts has in which stores, and looks after them in
// the background, so that a store that hangs never delays another.
//
// Its mutex guards the policy's state too. The driver's methods and spawn take
// it. Unless it says otherwise, every other method of the ledger or a policy
// expects it held, and lets go of it around I/O.
type ledger struct {
	name   string
	cfg    *driver.Config
	stores []*store
	policy policy
	mode   mode
	info   atomic.Pointer[driver.Info]

	unlabelled bool // some store is no driver.Labeler

	running context.Context
	stop    context.CancelFunc
	tasks   sync.WaitGroup

	mu       sync.Mutex
	started  bool
	claims   map[string]*claim // by the engine's id
	active   int               // the store that grants, or last did
	switches []driver.Event    // yet to be emitted
	emitNow  alarm
	changed  chan struct{} // closed at the next change, if anything awaits one
}

// A policy is what differs among the drivers, beyond Ping and Acquire.
type policy interface {
	// addTasks starts its own background tasks.
	addTasks()
	// visit is the rest of a probe that the store has answered.
	visit(ctx context.Context, s *store) error
	// review acts on the present state.
	review(now time.Time)
	// uphold returns until when c's holder is safe from any other.
	uphold(c *claim, now time.Time) time.Time
	// serves reports whether others look for c's key in s, so that a release
	// must wait for it. c is nil for another client's entry.
	serves(s *store, c *claim) bool
}

type mode uint8

const (
	modeFleet   mode = iota // fallback:// with several stores
	modeBreaker             // fallback:// with one
	modeOverlap             // fallback://?overlap=allow with several
	modeBoth                // both://
)

func (l *ledger) Info() driver.Info { return *l.info.Load() }

func (l *ledger) timing() timing { return timing{l.info.Load().TTL} }

// describe works out Info, which is the weakest of what the stores offer.
func (l *ledger) describe() {
	info := driver.Info{
		Guarantees: driver.Guarantees{
			Backend: l.name, TTL: driver.MaxTTL,
			Fleet: l.mode != modeOverlap, Durable: l.mode != modeOverlap, Fair: l.mode == modeBreaker,
		},
		MaxBatch: l.stores[0].batchSize(),
		Flights:  l.stores[l.active].Info().Flights,
	}
	for _, s := range l.stores {
		own := s.Info()
		info.TTL, info.MaxBatch = min(info.TTL, own.TTL), min(info.MaxBatch, s.batchSize())
		info.Fleet, info.Fair = info.Fleet && own.Fleet, info.Fair && own.Fair
		// A store that is down at the start cannot say, and must not be taken on trust.
		info.Durable = info.Durable && own.Durable
	}
	info.Heartbeat = info.TTL / 20 // Renew does no I/O, and a switch has little time to spare
	if old := l.info.Load(); old != nil && *old == info {
		return
	}
	l.info.Store(&info)
	for _, s := range l.stores {
		own := info.Guarantees
		if l.mode != modeBoth {
			own.Backend = s.backend
		}
		s.guarantees = &own
	}
}

func (l *ledger) unlocked(io func()) {
	l.mu.Unlock()
	defer l.mu.Lock()
	io()
}

// bounded is unlocked for a round trip that has no deadline yet.
func (l *ledger) bounded(ctx context.Context, io func(context.Context) error) error {
	return l.within(ctx, l.timing().patience(), io)
}

func (l *ledger) within(ctx context.Context, limit time.Duration, io func(context.Context) error) (err error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	l.unlocked(func() { err = io(ctx) })
	return err
}

// update has the policy act on a change, and wakes whatever awaits one.
func (l *ledger) update() {
	if l.running.Err() == nil {
		l.policy.review(time.Now())
	}
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}

// await reports whether ready came true before ctx ended.
func (l *ledger) await(ctx context.Context, ready func() bool) bool {
	for !ready() {
		if ctx.Err() != nil {
			return false
		}
		if l.changed == nil {
			l.changed = make(chan struct{})
		}
		changed := l.changed
		l.unlocked(func() {
			select {
			case <-changed:
			case <-ctx.Done():
			}
		})
	}
	return true
}

// spawn starts a task, with the mutex held. Close waits for it.
func (l *ledger) spawn(task func()) {
	l.tasks.Go(func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		task()
	})
}

// every runs task at once, and then at each tick and whenever early rings.
func (l *ledger) every(early alarm, task func(context.Context)) {
	l.spawn(func() {
		timer := time.NewTimer(0)
		defer timer.Stop()
		for l.running.Err() == nil {
			timer.Reset(l.timing().tick())
			task(l.running)
			l.unlocked(func() {
				select {
				case <-timer.C:
				case <-early:
				case <-l.running.Done():
				}
			})
		}
	})
}

// activate makes s the store that grants.
func (l *ledger) activate(s *store) {
	if from := l.stores[l.active]; from != s {
		l.active = s.index
		l.describe()
		l.switches = append(l.switches, driver.Event{
			Kind: driver.EventSwitched, Backend: s.backend, Detail: "from " + from.String() + " to " + s.String(), Err: from.err,
		})
		l.emitNow.ring()
	}
}

func (l *ledger) announce(ctx context.Context) {
	events := l.switches
	l.switches = nil
	for _, event := range events {
		l.unlocked(func() { l.cfg.Emit(ctx, event) })
	}
}
