package interlock

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/interlock-go/interlock/driver"
)

// ErrMismatch means that the users of a Semaphore or a Barrier disagree on its
// size. It also matches ErrConfig.
var ErrMismatch = fmt.Errorf("%w: clients disagree on the limit", ErrConfig)

// permitNote begins the note of a permit's read lock. It is a lasting format.
const permitNote = "permit %d of %d"

// triesBeforeQueueing bounds the search of a caller that can wait instead.
const triesBeforeQueueing = 4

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
// The lease's Key is the permit's own, and tokens rise for each such key.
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
		number, taken, err := s.search(ctx, own)
		if !cfg.Try && passing(err) {
			number, taken, err = s.queue(ctx, own)
		}
		if err != nil {
			return nil, err
		}
		p, err := s.announce(ctx, number, taken, cfg)
		if err != nil || p.Err() == nil {
			return p, err
		}
		discard(p) // lost on the way
	}
}

// search tries permits one at a time: taking several at once would turn away
// others while some were free. Who holds the read lock says where to look first.
func (s *Semaphore) search(ctx context.Context, cfg LockConfig) (int, part, error) {
	canWait := !cfg.Try
	cfg.Try = true
	inUse, err := s.inUse(ctx)
	if err != nil {
		return 0, part{}, err
	}
	candidates := s.candidates(inUse)
	if canWait {
		candidates = candidates[:min(len(candidates), triesBeforeQueueing)]
	}
	for _, number := range candidates {
		taken, err := lockPart(ctx, s.locker, s.permitKey(number), cfg)
		if !errors.Is(err, ErrBusy) && !errors.Is(err, ErrDeadlock) {
			return number, taken, err
		}
	}
	return 0, part{}, &keyError{"acquire", s.key, ErrBusy}
}

// candidates orders the permits that may be free, likeliest first. inUse is only
// a hint, since one entry can stand for several readers of one Locker.
func (s *Semaphore) candidates(inUse map[int]bool) []int {
	if len(inUse) == s.limit {
		return nil
	}
	var likely, unlikely []int
	for _, i := range rand.Perm(s.limit) {
		if number := i + 1; inUse[number] {
			unlikely = append(unlikely, number)
		} else {
			likely = append(likely, number)
		}
	}
	return append(likely, unlikely...)
}

// queue waits for whichever permit comes free first. Only the caller at the head
// of the queue waits on them all, so the store holds the limit plus the number of
// waiters, and not their product.
func (s *Semaphore) queue(ctx context.Context, cfg LockConfig) (int, part, error) {
	head, err := s.locker.Lock(ctx, derive(s.key, "queue"))
	if err != nil {
		return 0, part{}, err
	}
	race, stop := context.WithCancel(ctx)
	defer stop()
	parts, errs := make([]part, s.limit), make([]error, s.limit)
	together(s.limit, func(i int) {
		parts[i], errs[i] = lockPart(race, s.locker, s.permitKey(i+1), cfg)
		if !errors.Is(errs[i], ErrDeadlock) {
			stop()
		}
	})
	won := slices.Index(errs, nil)
	if won < 0 {
		discard(head)
		return 0, part{}, firstCause(errs)
	}
	taken := parts[won]
	parts[won] = part{Lease: head}
	discard(leasesOf(parts)...)
	return won + 1, taken, nil
}

// firstCause picks the error that ended a race over those that it caused.
func firstCause(errs []error) error {
	for _, err := range errs {
		if !errors.Is(err, context.Canceled) && !errors.Is(err, ErrDeadlock) {
			return err
		}
	}
	return errs[max(0, slices.IndexFunc(errs, func(err error) bool { return !errors.Is(err, ErrDeadlock) }))]
}

// announce takes the read lock, which states the limit, and then reads the
// others'. Of two clients that disagree, the later one is sure to see the earlier.
func (s *Semaphore) announce(ctx context.Context, number int, taken part, cfg LockConfig) (*permit, error) {
	note := fmt.Sprintf(permitNote, number, s.limit)
	if cfg.Note != "" {
		note += ": " + cfg.Note
	}
	cfg.Shared, cfg.Reentrant, cfg.Note = true, true, note[:min(len(note), driver.MaxNote)]
	reader, err := lockPart(ctx, s.locker, s.key, cfg)
	if err != nil {
		discard(taken)
		return nil, err
	}
	err = rideOut(ctx, cfg.Try, func() error {
		_, err := s.inUse(ctx)
		return err
	})
	if err != nil {
		discard(taken, reader)
		return nil, err
	}
	return &permit{newBundle([]part{taken, reader}), number}, nil
}

// inUse returns the permits that readers have announced, if they agree on the limit.
func (s *Semaphore) inUse(ctx context.Context) (map[int]bool, error) {
	var readers []Entry
	err := promptly(ctx, s.locker, func(ctx context.Context) (err error) {
		readers, err = holders(ctx, s.locker, s.key)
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
