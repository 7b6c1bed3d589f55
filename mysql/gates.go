package mysql

import (
	"context"
	"database/sql"
	"sync"
	"time"

	"github.com/interlock-go/interlock/driver"
)

const (
	// A holder that nobody is known to wait for gets a gate once it has held for
	// gateDelay, so that short locks cost no connection, and only maxEarlyGates at
	// a time do. The others get theirs when a renewal finds a waiter.
	gateDelay     = 25 * time.Millisecond
	maxEarlyGates = 4
	// gateRest is how long no gate is tried after one has failed.
	gateRest = 250 * time.Millisecond
	// keeperIdle is how long a connection waits for another gate.
	keeperIdle = 500 * time.Millisecond
)

// gates is the [leaserow.Waker] of ForUpdate.
//
// An entry's gate is a row that it has inserted and not committed. The entry
// behind it blocks on that row until the rollback, which wakes nobody else and
// leaves nothing to prune. Gates follow the order of the line, so they cannot
// deadlock. A gate that drops with its connection costs the waiter some polling
// and nothing more: the lease row alone says who holds the key.
type gates struct {
	db        *sql.DB
	ttl       time.Duration
	mailboxes *driver.Mailboxes
	open      context.Context
	close     context.CancelFunc
	handOver  chan *gate // to an idle keeper
	keepers   sync.WaitGroup

	mu        sync.Mutex
	byID      map[string]*gate
	early     map[string]*time.Timer
	spare     int64 // keepers that may yet start
	restUntil time.Time
}

// A gate is one entry's, from when a keeper is found for it.
type gate struct {
	id      string
	changed chan struct{}

	// Guarded by gates.mu.
	blocker string // whose gate to wait at, if any
	passed  string // the last blocker whose gate was open
	left    bool
}

func (g *gate) signal() {
	select {
	case g.changed <- struct{}{}:
	default:
	}
}

func newGates(db *sql.DB, limit int64, ttl time.Duration, mailboxes *driver.Mailboxes) *gates {
	gs := &gates{
		db: db, ttl: ttl, mailboxes: mailboxes, spare: limit,
		handOver: make(chan *gate), byID: map[string]*gate{}, early: map[string]*time.Timer{},
	}
	gs.open, gs.close = context.WithCancel(context.Background())
	return gs
}

func (gs *gates) Queued(id, blocker string) bool {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	g := gs.ensure(id)
	if g == nil {
		return false
	}
	g.blocker = blocker
	g.signal()
	// An entry that is still in line behind an open gate has not shut it yet, or never will.
	return g.passed != blocker
}

func (gs *gates) Held(id string, awaited bool) {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	switch g := gs.byID[id]; {
	case g != nil:
		g.blocker = ""
	case awaited:
		gs.ensure(id)
	case len(gs.early) < maxEarlyGates && gs.early[id] == nil:
		gs.early[id] = time.AfterFunc(gateDelay, func() {
			gs.mu.Lock()
			defer gs.mu.Unlock()
			if gs.early[id] != nil {
				gs.ensure(id)
			}
		})
	}
}

func (gs *gates) Left(id string) {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	gs.forget(id)
}

func (gs *gates) Close() {
	gs.mu.Lock()
	gs.close()
	gs.mu.Unlock()
	gs.keepers.Wait()
}

func (gs *gates) forget(id string) {
	if timer := gs.early[id]; timer != nil {
		timer.Stop()
		delete(gs.early, id)
	}
	if g := gs.byID[id]; g != nil {
		g.left = true
		g.signal()
		delete(gs.byID, id)
	}
}

// ensure returns an entry's gate, or nil if there is no connection for one.
func (gs *gates) ensure(id string) *gate {
	if g := gs.byID[id]; g != nil {
		return g
	}
	g := &gate{id: id, changed: make(chan struct{}, 1)}
	select {
	case gs.handOver <- g:
	default:
		if gs.spare == 0 || gs.open.Err() != nil || time.Now().Before(gs.restUntil) {
			return nil
		}
		gs.spare--
		gs.keepers.Go(func() { gs.retire(gs.keep(g)) })
	}
	gs.byID[id] = g
	return g
}

// keep serves g and the gates that follow it on one connection. It returns the
// gate on which that failed, or nil.
func (gs *gates) keep(g *gate) (failed *gate) {
	conn, err := connectGate(gs.open, gs.db, gs.ttl)
	if err != nil {
		return g
	}
	defer conn.discard()
	for gs.serve(conn, g) == nil {
		select {
		case g = <-gs.handOver:
		case <-time.After(keeperIdle):
			return nil
		case <-gs.open.Done():
			return nil
		}
	}
	return g
}

// retire accounts for a keeper that has ended, and sends its waiter back to polling.
func (gs *gates) retire(failed *gate) {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	gs.spare++
	if failed != nil {
		gs.restUntil = time.Now().Add(gateRest)
		gs.forget(failed.id)
		gs.mailboxes.Post(failed.id, driver.Result{})
	}
}

// serve keeps g shut until its entry has left, and meanwhile waits at its blocker's gate.
func (gs *gates) serve(conn gateConn, g *gate) error {
	err := conn.shut(gs.open, g.id)
	for err == nil {
		gs.mu.Lock()
		blocker, left := g.blocker, g.left
		gs.mu.Unlock()
		switch {
		case left:
			return conn.rollBack(gs.open)
		case blocker != "":
			err = gs.await(conn, g, blocker)
		default:
			select {
			case <-g.changed:
			case <-time.After(gs.ttl / 4):
				err = conn.keepAlive(gs.open)
			case <-gs.open.Done():
				err = gs.open.Err()
			}
		}
	}
	return err
}

// await blocks at blocker's gate for a while, and wakes g's waiter if it opens.
func (gs *gates) await(conn gateConn, g *gate, blocker string) error {
	opened, err := conn.wait(gs.open, blocker)
	gs.mu.Lock()
	defer gs.mu.Unlock()
	if !opened {
		g.passed = ""
		return err
	}
	if g.passed != blocker { // otherwise the waiter polls, and each wake would bring the next
		gs.mailboxes.Post(g.id, driver.Result{})
	}
	if g.passed = blocker; g.blocker == blocker {
		g.blocker = ""
	}
	return nil
}
