package interlock

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/interlock-go/interlock/driver"
)

// The engine is the one Locker that runs over every driver. Its parts:
//
//   - a waiter is a call to Lock, queued in its key's line (engine_line.go);
//   - a claim is an entry in the store, made for the waiter at the head of a
//     line (engine_claim.go);
//   - once granted, a claim backs leases, and passes among the waiters for one
//     turn (engine_turn.go, engine_lease.go), unless it is lost (engine_loss.go);
//   - batchers send concurrent calls together, the heartbeat renews every claim,
//     and the janitor releases those that no caller is waiting to see released.
//
// One mutex guards lines, waiters, claims and leases. It is never held across
// I/O or a user's callback.
type engine struct {
	store    driver.Driver
	cfg      *driver.Config
	observed bool

	connected    atomic.Bool
	connecting   chan struct{} // a lock that a context can give up on
	firstContact chan struct{} // closed once connected

	unanswered atomic.Int32 // items in any batcher
	crowded    atomic.Bool  // the last batch to return had company
	acquires   batcher[driver.Request]
	releases   batcher[driver.Ref]
	labels     batcher[driver.Label] // unused unless the driver is a Labeler
	janitor    janitor

	open      context.Context // ends when Close begins
	markClose context.CancelFunc
	alive     context.Context // ends when Close has stopped waiting
	kill      context.CancelFunc
	closeBy   atomic.Pointer[time.Time]
	closeOnce func() error
	workers   sync.WaitGroup // every goroutine that may call the store

	mu        sync.Mutex
	closed    bool
	lines     map[string]*line
	waiters   int
	unsettled int           // claims that may have an entry in the store
	settled   chan struct{} // closed when the last of them goes, after Close
	watchdog  *time.Timer
	wakeAt    time.Time // when the watchdog is set for, if it is
	events    []pendingEvent
}

type pendingEvent struct {
	values context.Context
	driver.Event
}

func newEngine(d driver.Driver, cfg *driver.Config) *engine {
	e := &engine{
		store:        d,
		cfg:          cfg,
		observed:     cfg.Observed(),
		connecting:   make(chan struct{}, 1),
		firstContact: make(chan struct{}),
		lines:        map[string]*line{},
		settled:      make(chan struct{}),
	}
	e.alive, e.kill = context.WithCancel(context.Background())
	e.open, e.markClose = context.WithCancel(e.alive)
	e.acquires.init(e, "acquire", d.Acquire, func(r driver.Request) string { return r.Key })
	e.releases.init(e, "release", d.Release, nil)
	if labeler, ok := d.(driver.Labeler); ok {
		e.labels.init(e, "label", labelCall(labeler), nil)
	}
	e.janitor.init(e)
	e.closeOnce = sync.OnceValue(e.shutDown)
	return e
}

func (e *engine) start() {
	e.workers.Go(e.heartbeat)
	e.workers.Go(e.janitor.run)
}

func (e *engine) Guarantees() Guarantees { return e.store.Info().Guarantees }

// Driver lets a backend's package reach its own driver from the Locker.
func (e *engine) Driver() driver.Driver { return e.store }

func (e *engine) ttl() time.Duration { return e.store.Info().TTL }

// unlock releases the mutex, and then emits the events that arose under it.
func (e *engine) unlock() {
	events := e.events
	e.events = nil
	e.mu.Unlock()
	for _, pending := range events {
		e.emit(pending.values, pending.Event)
	}
}

func (e *engine) emit(values context.Context, event driver.Event) {
	if e.observed {
		event.Backend = e.store.Info().Backend
		e.cfg.Emit(values, event)
	}
}
