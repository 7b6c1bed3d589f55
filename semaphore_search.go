package interlock

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"
)

// triesBeforeQueueing bounds the search of a caller that can wait instead.
const triesBeforeQueueing = 4

// A find is the lock on a permit's key, not yet announced.
type find struct {
	part
	number int
}

// search tries permits one at a time: taking several at once would turn others
// away while some were free.
func (s *Semaphore) search(ctx context.Context, cfg LockConfig) (find, error) {
	numbers, err := s.candidates(ctx)
	if err != nil {
		return find{}, err
	}
	if !cfg.Try {
		numbers = numbers[:min(len(numbers), triesBeforeQueueing)]
	}
	return s.try(ctx, numbers, 1, cfg)
}

// queue waits for whichever permit comes free first. Only the caller at the head
// of the queue waits on them all, so the store holds the limit plus the number of
// waiters, and not their product.
func (s *Semaphore) queue(ctx context.Context, cfg LockConfig) (find, error) {
	head, err := s.locker.Lock(ctx, derive(s.key, "queue"))
	if err != nil {
		return find{}, err
	}
	defer discard(head)
	granted := time.Now()
	found, err := s.awaitAny(ctx, cfg)
	return found, cutShort(ctx, s.locker, granted, err)
}

func (s *Semaphore) awaitAny(ctx context.Context, cfg LockConfig) (find, error) {
	// Where several came free together, this spares a request for each of the rest.
	numbers, err := s.candidates(ctx)
	if err == nil {
		var found find
		if found, err = s.try(ctx, numbers, 2, cfg); err == nil {
			return found, nil
		}
	}
	if !passing(err) {
		return find{}, err
	}
	return s.race(ctx, s.shuffled(), cfg)
}

func (s *Semaphore) shuffled() []int {
	numbers := rand.Perm(s.limit)
	for i := range numbers {
		numbers[i]++
	}
	return numbers
}

// candidates orders the permits that may be free, likeliest first. What readers
// announce is only a hint, since one entry can stand for several in one Locker.
func (s *Semaphore) candidates(ctx context.Context) ([]int, error) {
	inUse, err := s.inUse(ctx)
	if err != nil || len(inUse) == s.limit {
		return nil, err
	}
	var likely, unlikely []int
	for _, number := range s.shuffled() {
		if inUse[number] {
			unlikely = append(unlikely, number)
		} else {
			likely = append(likely, number)
		}
	}
	return append(likely, unlikely...), nil
}

// try goes through numbers in waves, each growth times the size of the last.
func (s *Semaphore) try(ctx context.Context, numbers []int, growth int, cfg LockConfig) (find, error) {
	cfg.Try = true
	for wave := 1; len(numbers) > 0; wave *= growth {
		wave = min(wave, len(numbers))
		found, err := s.race(ctx, numbers[:wave], cfg)
		if !errors.Is(err, ErrBusy) && !errors.Is(err, ErrDeadlock) {
			return found, err
		}
		numbers = numbers[wave:]
	}
	return find{}, &keyError{"acquire", s.key, ErrBusy}
}

// race asks for several permits at once, and keeps one.
func (s *Semaphore) race(ctx context.Context, numbers []int, cfg LockConfig) (find, error) {
	racing, stop := context.WithCancel(ctx)
	defer stop()
	parts, errs := make([]part, len(numbers)), make([]error, len(numbers))
	together(len(numbers), func(i int) {
		parts[i], errs[i] = lockPart(racing, s.locker, s.permitKey(numbers[i]), cfg)
		if !cfg.Try && !errors.Is(errs[i], ErrDeadlock) { // a permit that ctx holds is no reason to stop
			stop()
		}
	})
	won := slices.Index(errs, nil)
	if won < 0 {
		return find{}, slices.MaxFunc(errs, func(a, b error) int { return weight(a) - weight(b) })
	}
	found := find{parts[won], numbers[won]}
	discard(leasesOf(slices.Delete(parts, won, won+1))...)
	return found, nil
}

// weight ranks the error that ended a race above those that it caused.
func weight(err error) int {
	switch {
	case errors.Is(err, ErrDeadlock):
		return 0
	case errors.Is(err, context.Canceled):
		return 1
	default:
		return 2
	}
}
