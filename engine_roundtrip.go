package interlock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/interlock-go/interlock/driver"
)

// A storeCall is one of the driver's batch methods.
type storeCall[T any] func(context.Context, []T) ([]driver.Result, error)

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
