package interlock

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/sleep"
)

// ErrNotHeld means that Break found no holder with the token.
var ErrNotHeld = errors.New("no holder has that token")

// An Entry is a holder or a waiter in the store. The goroutines of one Locker
// that wait for a key, or read under it, may show as one.
type Entry = driver.Entry

// KeyStatus is who holds a key and who waits for it.
type KeyStatus struct {
	Key     string
	Holders []Entry
	Waiters []Entry // in order, where the store keeps one
}

// Status reports on key, or on every key in use if it is empty, sorted by key.
// A key that nobody holds or waits for is left out.
func Status(ctx context.Context, l Locker, key string) ([]KeyStatus, error) {
	x, err := extended(l)
	if err != nil {
		return nil, err
	}
	entries, err := x.List(ctx, key)
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(entries, func(a, b Entry) int { return strings.Compare(a.Key, b.Key) })
	var keys []KeyStatus
	for _, e := range entries {
		if len(keys) == 0 || keys[len(keys)-1].Key != e.Key {
			keys = append(keys, KeyStatus{Key: e.Key})
		}
		if s := &keys[len(keys)-1]; e.Held {
			s.Holders = append(s.Holders, e)
		} else {
			s.Waiters = append(s.Waiters, e)
		}
	}
	return keys, nil
}

// How often Watch looks at one key, and at every key.
const (
	watchOneGap = 100 * time.Millisecond
	watchAllGap = 500 * time.Millisecond
)

// Watch yields the Status now and whenever it changes, until ctx ends. It polls,
// so it can miss a brief hold.
//
// An outage is yielded once, as ErrUnavailable, and the status again when it is
// over. Any other error is the last thing yielded.
func Watch(ctx context.Context, l Locker, key string) iter.Seq2[[]KeyStatus, error] {
	gap := watchOneGap
	if key == "" {
		gap = watchAllGap
	}
	look := func() ([]KeyStatus, error) { return Status(ctx, l, key) }
	return changes(ctx, gap, look, func(a, b []KeyStatus) bool { return slices.EqualFunc(a, b, sameStatus) })
}

func sameStatus(a, b KeyStatus) bool {
	return slices.EqualFunc(a.Holders, b.Holders, sameEntry) && slices.EqualFunc(a.Waiters, b.Waiters, sameEntry)
}

// sameEntry leaves out Since, which some stores can only estimate.
func sameEntry(a, b Entry) bool { return a.Ref == b.Ref && a.Token == b.Token && a.Note == b.Note }

// changes polls look, and yields each answer that differs from the one before.
func changes[T any](ctx context.Context, gap time.Duration, look func() (T, error), same func(a, b T) bool) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var last T
		var lastErr error
		for first := true; first || sleep.For(ctx, gap); first = false {
			now, err := look()
			if ctx.Err() != nil {
				return
			}
			if err != nil && !errors.Is(err, ErrUnavailable) {
				yield(now, err)
				return
			}
			changed := first || (err == nil) != (lastErr == nil) || !same(last, now)
			if changed && !yield(now, err) {
				return
			}
			last, lastErr = now, err
		}
	}
}

// labelLag is how long the store can go on showing a token after its Locker has
// passed the key to another of its goroutines.
func labelLag(ttl time.Duration) time.Duration { return labelDelay + ttl/20 }

// Break frees key from the holder that has token, and never from a later one:
// if that holder has gone, it returns ErrNotHeld. It first pauses for about TTL/20,
// so that the store shows the present holder.
//
// A holder that is still alive hears within TTL/3 more, and until then overlaps
// with the next. Only fencing protects against that.
func Break(ctx context.Context, l Locker, key string, token int64) error {
	x, err := extendedFor(l, key)
	if err != nil {
		return err
	}
	if token <= 0 {
		return &keyError{"break", key, fmt.Errorf("%w: the token is %d; use the one that status shows", ErrConfig, token)}
	}
	held, err := holders(ctx, x, key)
	if len(held) > 0 && err == nil {
		if !sleep.For(ctx, labelLag(l.Guarantees().TTL)) {
			return &keyError{"break", key, ctx.Err()}
		}
		held, err = holders(ctx, x, key)
	}
	if err != nil {
		return err
	}
	broken := false
	for _, holder := range held {
		if holder.Token == token {
			found, err := x.Evict(ctx, holder.Ref)
			if err != nil {
				return err
			}
			broken = broken || found
		}
	}
	if !broken {
		return &keyError{"break", key, ErrNotHeld}
	}
	return nil
}
