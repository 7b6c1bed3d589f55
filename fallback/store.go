package fallback

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/interlock-go/interlock/driver"
)

// maxStores keeps per-store state in arrays, and a roster within a note.
const maxStores = 5

var errUnreached = fmt.Errorf("%w: it has not answered yet", driver.ErrUnavailable)

// A store is one member of a wrapper's list.
type store struct {
	driver.Driver
	index     int
	backend   string
	namespace string
	breaker   *breaker
	control   *control    // nil outside a fleet
	reached   atomic.Bool // a Ping has succeeded, so other calls are allowed

	probeNow, sweepNow alarm

	// Guarded by the ledger's mutex.
	health
	probesBegun, probesEnded int
	litter                   []litter
	guarantees               *driver.Guarantees // of the leases that it grants
}

func (s *store) String() string { return fmt.Sprintf("store %d (%s)", s.index+1, s.backend) }

// blame names the store in err, which may be nil.
func (s *store) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%v: %w", s, err)
}

func (s *store) batchSize() int { return cmp.Or(s.Info().MaxBatch, 256) }

func (s *store) drivers() []driver.Driver {
	if s.control == nil {
		return []driver.Driver{s.Driver}
	}
	return []driver.Driver{s.Driver, s.control.store.Driver}
}

func (s *store) close(ctx context.Context) (err error) {
	for _, d := range s.drivers() {
		err = errors.Join(err, d.Close(ctx))
	}
	return err
}

func (s *store) raise(ctx context.Context, name string, n int64) (int64, error) {
	if !s.reached.Load() {
		return 0, s.blame(errUnreached)
	}
	old, err := s.Raise(ctx, name, n)
	return old, s.blame(err)
}

func (s *store) list(ctx context.Context, key string) ([]driver.Entry, error) {
	if !s.reached.Load() {
		return nil, s.blame(errUnreached)
	}
	entries, err := s.List(ctx, key)
	return entries, s.blame(err)
}

// send makes one batch call, and spells out what the driver may leave implied.
// The error is that of a batch in which nothing succeeded.
func send[T any](ctx context.Context, s *store, call func(context.Context, []T) ([]driver.Result, error), items []T) ([]driver.Result, error) {
	if !s.reached.Load() {
		return refuse(len(items), s.blame(errUnreached)), errUnreached
	}
	expires := time.Now().Add(s.Info().TTL)
	results, err := call(ctx, items)
	if err != nil {
		return slices.Repeat([]driver.Result{{Err: s.blame(err)}}, len(items)), err
	}
	failures := 0
	for i := range results {
		if r := &results[i]; failed(*r) {
			err, r.Err = r.Err, s.blame(r.Err)
			failures++
		} else if r.Expires.IsZero() {
			r.Expires = expires
		}
	}
	if failures < len(results) {
		err = nil
	}
	return results, err
}

func failed(r driver.Result) bool { return r.Status == driver.Failed || r.Status == driver.Refused }

func refusal(err error) driver.Result { return driver.Result{Status: driver.Refused, Err: err} }

func refuse(n int, err error) []driver.Result { return slices.Repeat([]driver.Result{refusal(err)}, n) }

// An alarm runs a periodic task early. Ringing it never blocks.
type alarm chan struct{}

func newAlarm() alarm { return make(alarm, 1) }

func (a alarm) ring() {
	select {
	case a <- struct{}{}:
	default:
	}
}
