package interlock

import (
	"cmp"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/interlock-go/interlock/driver"
)

const (
	defaultMaxBatch = 256
	defaultFlights  = 2
)

var errShed = fmt.Errorf("%w: earlier calls to it have not returned", ErrUnavailable)

// A batcher is group commit: items that come while earlier ones are in flight
// leave together. It has no timer, so a lone caller waits for nothing.
//
// An item is answered within patience: no call outlasts roundTripLimit, and an
// item that has queued for that long is not sent.
type batcher[T any] struct {
	engine *engine
	name   string
	send   storeCall[T]
	keyOf  func(T) string // if set, no batch has a key twice
	wake   chan struct{}  // for a parked sender

	mu        sync.Mutex
	queue     []parcel[T]
	seen      map[string]struct{} // scratch space for distinct
	senders   int
	parked    int
	gathering int // senders that are about to take from the queue
}

type parcel[T any] struct {
	item     T
	queuedAt time.Time
	to       recipient
}

// A recipient gets an item's result, on a sender's goroutine and with no lock held.
type recipient interface {
	receive(*engine, driver.Result)
}

// A blockedCaller is a recipient that waits.
type blockedCaller struct {
	result   driver.Result
	answered sync.WaitGroup
}

func (c *blockedCaller) receive(_ *engine, r driver.Result) {
	c.result = r
	c.answered.Done()
}

func (b *batcher[T]) init(e *engine, name string, send storeCall[T], keyOf func(T) string) {
	b.engine, b.name, b.send, b.keyOf = e, name, send, keyOf
	b.wake, b.seen = make(chan struct{}, 1), map[string]struct{}{}
}

// do returns the store's answer for item. A lone caller makes the call itself.
func (b *batcher[T]) do(item T) driver.Result {
	e := b.engine
	if !e.crowded.Load() && e.unanswered.CompareAndSwap(0, 1) {
		defer e.unanswered.Add(-1)
		return roundTrip(e, b.name, b.send, []T{item})[0]
	}
	caller := &blockedCaller{}
	caller.answered.Add(1)
	b.post(item, caller)
	caller.answered.Wait()
	return caller.result
}

// post queues item and returns at once.
func (b *batcher[T]) post(item T, to recipient) {
	b.engine.unanswered.Add(1)
	p := parcel[T]{item, time.Now(), to}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.queue = append(b.queue, p)
	b.callSender()
}

// callSender makes sure that a sender will come, unless all are in flight.
func (b *batcher[T]) callSender() {
	switch {
	case b.gathering > 0:
	case b.parked > 0:
		b.parked--
		b.gathering++
		b.wake <- struct{}{}
	case b.senders < cmp.Or(b.engine.store.Info().Flights, defaultFlights):
		b.senders++
		b.gathering++
		b.engine.workers.Go(b.runSender)
	}
}

// runSender parks between batches instead of ending, because growing a new
// goroutine's stack to a client library's depth costs a tenth of a fast round trip.
func (b *batcher[T]) runSender() {
	var batch []parcel[T]
	for {
		b.gather()
		var stale int
		if batch, stale = b.take(batch[:0]); len(batch) > 0 {
			b.deliver(batch, stale)
			clear(batch)
		} else if !b.park() {
			return
		}
	}
}

// gather lets runnable callers go first. Those woken by one answer come back
// together, and so join this batch instead of following a round trip behind it.
func (b *batcher[T]) gather() {
	for seen := 0; b.engine.crowded.Load() || b.engine.unanswered.Load() > 1; {
		runtime.Gosched()
		b.mu.Lock()
		queued := len(b.queue)
		b.mu.Unlock()
		if queued == seen || queued >= defaultMaxBatch {
			return
		}
		seen = queued
	}
}

// take moves the next parcels into batch. The first of them, stale, are too old to send.
// With none to take, the sender counts as parked.
func (b *batcher[T]) take(batch []parcel[T]) (_ []parcel[T], stale int) {
	info := b.engine.store.Info()
	limit, tooOld := cmp.Or(info.MaxBatch, defaultMaxBatch), time.Now().Add(-roundTripLimit(info.TTL))
	b.mu.Lock()
	defer b.mu.Unlock()
	for stale < len(b.queue) && b.queue[stale].queuedAt.Before(tooOld) {
		stale++
	}
	n := stale + b.distinct(b.queue[stale:min(stale+limit, len(b.queue))])
	batch = append(batch, b.queue[:n]...)
	clear(b.queue[:n])
	b.gathering--
	if n < len(b.queue) {
		b.queue = b.queue[n:]
		b.callSender()
	} else if b.queue = b.queue[:0]; n == 0 {
		b.parked++
	}
	return batch, stale
}

// park reports whether the sender was woken for more, rather than by Close.
func (b *batcher[T]) park() bool {
	select {
	case <-b.wake:
		return true
	case <-b.engine.alive.Done():
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	select {
	case <-b.wake:
		return true
	default:
		b.parked--
		b.senders--
		return false
	}
}

func (b *batcher[T]) deliver(batch []parcel[T], stale int) {
	e := b.engine
	e.unanswered.Add(-int32(stale))
	for i := range stale {
		batch[i].to.receive(e, driver.Result{Status: driver.Refused, Err: errShed})
	}
	var results []driver.Result
	if batch = batch[stale:]; len(batch) > 0 {
		items := make([]T, len(batch))
		for i := range batch {
			items[i] = batch[i].item
		}
		results = roundTrip(e, b.name, b.send, items)
	}
	e.crowded.Store(e.unanswered.Add(-int32(len(batch))) > 0 || len(batch) > 1)
	b.mu.Lock()
	b.gathering++
	b.mu.Unlock()
	for i := range batch {
		batch[i].to.receive(e, results[i])
	}
}

// distinct returns how many parcels come before the first repeated key.
func (b *batcher[T]) distinct(parcels []parcel[T]) int {
	if b.keyOf == nil || len(parcels) < 2 {
		return len(parcels)
	}
	defer clear(b.seen)
	for i := range parcels {
		if b.seen[b.keyOf(parcels[i].item)] = struct{}{}; len(b.seen) == i {
			return i
		}
	}
	return len(parcels)
}
