package interlock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/interlock-go/interlock/driver"
)

const (
	defaultMaxBatch = 256
	defaultFlights  = 2
)

var errShed = fmt.Errorf("%w: earlier calls to it have not returned", ErrUnavailable)

// A storeCall is one of the driver's batch methods.
type storeCall[T any] func(context.Context, []T) ([]driver.Result, error)

// A batcher is group commit: items that come while earlier ones are in flight
// leave together. It has no timer, so a lone caller waits for nothing.
type batcher[T any] struct {
	engine *engine
	name   string
	send   storeCall[T]
	keyOf  func(T) string // if set, no batch has a key twice

	mu        sync.Mutex
	queue     []*parcel[T]
	senders   int
	gathering int // senders that are about to take from the queue
}

type parcel[T any] struct {
	item     T
	queuedAt time.Time
	result   driver.Result
	answered sync.WaitGroup
}

func (b *batcher[T]) init(e *engine, name string, send storeCall[T], keyOf func(T) string) {
	b.engine, b.name, b.send, b.keyOf = e, name, send, keyOf
}

// do returns the store's answer for item. It needs no timer to return within
// patience: no call outlasts roundTripLimit, and an item that has queued for
// that long is not sent.
func (b *batcher[T]) do(item T) driver.Result {
	e := b.engine
	defer e.callers.Add(-1)
	if e.callers.Add(1) == 1 {
		return roundTrip(e, b.name, b.send, []T{item})[0]
	}
	p := &parcel[T]{item: item, queuedAt: time.Now()}
	p.answered.Add(1)
	b.mu.Lock()
	b.queue = append(b.queue, p)
	b.addSender()
	b.mu.Unlock()
	p.answered.Wait()
	return p.result
}

func (b *batcher[T]) addSender() {
	if b.gathering == 0 && b.senders < cmp.Or(b.engine.store.Info().Flights, defaultFlights) {
		b.senders++
		b.gathering++
		b.engine.workers.Go(b.drain)
	}
}

func (b *batcher[T]) drain() {
	for {
		// Callers woken by one answer come back together. Letting them run first
		// puts them in this batch instead of a round trip behind it.
		runtime.Gosched()
		batch := b.take()
		if len(batch) == 0 {
			return
		}
		items := make([]T, len(batch))
		for i, p := range batch {
			items[i] = p.item
		}
		results := roundTrip(b.engine, b.name, b.send, items)
		b.mu.Lock()
		b.gathering++
		b.mu.Unlock()
		for i, p := range batch {
			p.result = results[i]
			p.answered.Done()
		}
	}
}

// take removes the next batch from the queue. If there is none, the sender is done.
func (b *batcher[T]) take() []*parcel[T] {
	info := b.engine.store.Info()
	limit, tooOld := cmp.Or(info.MaxBatch, defaultMaxBatch), time.Now().Add(-roundTripLimit(info.TTL))
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.queue) > 0 && b.queue[0].queuedAt.Before(tooOld) {
		b.queue[0].result = driver.Result{Status: driver.Refused, Err: errShed}
		b.queue[0].answered.Done()
		b.queue = b.queue[1:]
	}
	n := b.distinct(b.queue[:min(limit, len(b.queue))])
	batch := b.queue[:n:n]
	b.queue = b.queue[n:]
	b.gathering--
	if n == 0 {
		b.senders--
		b.queue = nil
	} else if len(b.queue) > 0 {
		b.addSender()
	}
	return batch
}

// distinct returns how many parcels come before the first repeated key.
func (b *batcher[T]) distinct(parcels []*parcel[T]) int {
	if b.keyOf == nil || len(parcels) < 2 {
		return len(parcels)
	}
	seen := make(map[string]struct{}, len(parcels))
	for i, p := range parcels {
		if seen[b.keyOf(p.item)] = struct{}{}; len(seen) == i {
			return i
		}
	}
	return len(parcels)
}

// inBatches sends any number of items, and passes each batch's results to
// handle, perhaps concurrently, with the index of its first item.
func inBatches[T any](e *engine, name string, send storeCall[T], items []T, handle func(first int, results []driver.Result)) {
	info := e.store.Info()
	size := cmp.Or(info.MaxBatch, defaultMaxBatch)
	if len(items) <= size {
		handle(0, roundTrip(e, name, send, items))
		return
	}
	var flights sync.WaitGroup
	slots := make(chan struct{}, cmp.Or(info.Flights, defaultFlights))
	for first := 0; first < len(items); first += size {
		slots <- struct{}{}
		flights.Go(func() {
			defer func() { <-slots }()
			handle(first, roundTrip(e, name, send, slices.Clip(items[first:min(first+size, len(items))])))
		})
	}
	flights.Wait()
}

// roundTrip makes one bounded call, and returns a complete result for each item.
func roundTrip[T any](e *engine, name string, send storeCall[T], items []T) []driver.Result {
	sent, ttl := time.Now(), e.ttl()
	deadline := sent.Add(roundTripLimit(ttl))
	if closeBy := e.closeBy.Load(); closeBy != nil && closeBy.Before(deadline) {
		deadline = *closeBy
	}
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	results, err := send(ctx, items)
	cancel()
	if err == nil && len(results) != len(items) {
		err = fmt.Errorf("the driver gave %d results for %d items", len(results), len(items))
	}
	if err != nil {
		results = slices.Repeat([]driver.Result{{Err: err}}, len(items))
	}
	for i := range results {
		r := &results[i]
		if r.Status == driver.Failed || r.Status == driver.Refused {
			r.Err = cmp.Or(r.Err, errNoReason)
			err = r.Err
		} else if r.Expires.IsZero() {
			r.Expires = sent.Add(ttl)
		}
	}
	if err != nil {
		e.emit(context.Background(), driver.Event{Kind: driver.EventStoreErr, Detail: name, Err: err})
	}
	return results
}

var errNoReason = errors.New("the driver gave no reason")
