package interlock

import (
	"context"
	"fmt"
	"time"

	"github.com/interlock-go/interlock/driver"
)

// ErrMismatch means that the users of a Semaphore or a Barrier disagree on its
// size. It also matches ErrConfig.
var ErrMismatch = fmt.Errorf("%w: clients disagree on the limit", ErrConfig)

// permitNote begins the note of a permit's read lock. It is a lasting format.
const permitNote = "permit %d of %d"

// A Semaphore lets a limited number of holders in at once, across every process
// that uses its key. It is safe for concurrent use.
//
// Each permit is an exclusive lock on a key of its own, so the limit is as firm
// as the store's exclusion. Holders also share a read lock on the semaphore's
// key: Status shows them there, and an exclusive Lock on it drains them.
type Semaphore struct {
	locker Extended
	key    string
	limit  int
}

// NewSemaphore returns a semaphore of 1 to MaxParts permits. It does no I/O.
func NewSemaphore(l Locker, key string, limit int) (*Semaphore, error) {
	x, err := extendedFor(l, key)
	if err != nil {
		return nil, err
	}
	if err := checkSize("the limit", limit, MaxParts); err != nil {
		return nil, err
	}
	return &Semaphore{x, key, limit}, nil
}

// Acquire waits for a permit, as Lock does for a key; with Wait(0) it only tries.
// While a permit is held under a different limit it returns ErrMismatch.
//
// The lease's Key is the permit's own, and tokens rise for each such key. A call
// under a permit's context takes another permit, even with Reentrant.
func (s *Semaphore) Acquire(ctx context.Context, opts ...LockOption) (Lease, error) {
	cfg, err := exclusiveConfig("semaphore", opts)
	if err != nil {
		return nil, err
	}
	p, err := s.acquire(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return p, nil
}

// Do runs fn while holding a permit, as [Do] does with a key.
func (s *Semaphore) Do(ctx context.Context, fn func(context.Context, Lease) error, opts ...LockOption) error {
	lease, err := s.Acquire(ctx, withScope(opts)...)
	if err != nil {
		return err
	}
	return runHeld(ctx, lease, func(ctx context.Context) error { return fn(ctx, lease) })
}

// A permit is the lock on one numbered key, and a read lock on the semaphore's.
type permit struct {
	*bundle
	number int
}

func (p *permit) Key() string            { return p.leases[0].Key() }
func (p *permit) Token() int64           { return p.leases[0].Token() }
func (p *permit) Guarantees() Guarantees { return p.leases[0].Guarantees() }

// permitKey numbers the permits from 1.
func (s *Semaphore) permitKey(number int) string { return deriveNth(s.key, "permit", number) }

func (s *Semaphore) acquire(ctx context.Context, cfg LockConfig) (*permit, error) {
	ctx, cancel := cfg.boundWait(ctx)
	defer cancel()
	// MaxHold goes on the read lock alone, which is taken last and ends both.
	own := LockConfig{Try: cfg.Try, Note: cfg.Note, Scoped: cfg.Scoped}
	for {
		found, err := s.search(ctx, own)
		if !cfg.Try && passing(err) {
			found, err = s.queue(ctx, own)
		}
		if err != nil {
			return nil, err
		}
		granted := time.Now()
		p, err := s.announce(ctx, found, cfg)
		if err != nil || p.Err() == nil {
			return p, cutShort(ctx, s.locker, granted, err)
		}
		discard(p) // lost on the way
		if recurs(p.Err()) {
			return nil, &keyError{"acquire", s.key, p.Err()}
		}
	}
}

// announce takes the read lock, which states the limit, and then reads the
// others'. Of two clients that disagree, the later one is sure to see the earlier.
func (s *Semaphore) announce(ctx context.Context, found find, cfg LockConfig) (*permit, error) {
	note := fmt.Sprintf(permitNote, found.number, s.limit)
	if cfg.Note != "" {
		note += ": " + cfg.Note
	}
	cfg.Shared, cfg.Reentrant, cfg.Note = true, true, note[:min(len(note), driver.MaxNote)]
	reader, err := lockPart(ctx, s.locker, s.key, cfg)
	if err != nil {
		discard(found)
		return nil, err
	}
	err = rideOut(ctx, cfg.Try, func() error {
		_, err := s.inUse(ctx)
		return err
	})
	if err != nil {
		discard(found, reader)
		return nil, err
	}
	return &permit{newBundle([]part{found.part, reader}), found.number}, nil
}

// inUse returns the permits that readers have announced, if they agree on the limit.
func (s *Semaphore) inUse(ctx context.Context) (map[int]bool, error) {
	var readers []Entry
	err := promptly(ctx, s.locker, func(ctx context.Context) (err error) {
		readers, err = holders(driver.WithoutTokens(ctx), s.locker, s.key)
		return err
	})
	if err != nil {
		return nil, err
	}
	numbers := make(map[int]bool, len(readers))
	for _, reader := range readers {
		var number, limit int
		if _, err := fmt.Sscanf(reader.Note, permitNote, &number, &limit); err != nil {
			continue // an ordinary lock on the key
		}
		if limit != s.limit {
			return nil, &keyError{"acquire", s.key, fmt.Errorf("%w: it is %d here and %d for %q; use the same everywhere",
				ErrMismatch, s.limit, limit, reader.Owner)}
		}
		numbers[number] = true
	}
	return numbers, nil
}
