package interlock

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// Leases is a hold on several keys, which ends if any of them is lost.
type Leases struct {
	*bundle
	keys []string
}

// Keys returns the keys, sorted and without duplicates.
func (s *Leases) Keys() []string { return slices.Clone(s.keys) }

// Token returns the fencing token of key, or 0 if it is not one of the keys.
func (s *Leases) Token(key string) int64 {
	if i, ok := slices.BinarySearch(s.keys, key); ok {
		return s.leases[i].Token()
	}
	return 0
}

// LockAll takes all of 1 to MaxParts keys, or none. It waits for them in sorted
// order, so calls never deadlock with each other, however they list their keys.
// The options apply to every key; Wait and MaxHold, to them as a whole.
func LockAll(ctx context.Context, l Locker, keys []string, opts ...LockOption) (*Leases, error) {
	keys = slices.Compact(slices.Sorted(slices.Values(keys)))
	if err := checkSize("the number of keys", len(keys), MaxParts); err != nil {
		return nil, err
	}
	for _, key := range keys {
		if err := checkKey(key); err != nil {
			return nil, err
		}
	}
	cfg := NewLockConfig(opts...)
	if err := cfg.check(); err != nil {
		return nil, fmt.Errorf("interlock: %w", err)
	}
	ctx, cancel := cfg.boundWait(ctx)
	defer cancel()
	for {
		parts, err := gathering{l, keys, cfg}.run(ctx)
		if err != nil {
			return nil, err
		}
		all := &Leases{newBundle(parts), keys}
		ended := all.Err()
		if ended == nil {
			return all, nil
		}
		discard(all.leases...) // an early key was lost during the wait for a later one
		if recurs(ended) {
			return nil, &keyError{"lock", keys[len(keys)-1], ended}
		}
	}
}

// DoAll runs fn while holding every key, as [Do] does with one.
func DoAll(ctx context.Context, l Locker, keys []string, fn func(context.Context, *Leases) error, opts ...LockOption) error {
	all, err := LockAll(ctx, l, keys, withScope(opts)...)
	if err != nil {
		return err
	}
	return runHeld(ctx, all, func(ctx context.Context) error { return fn(ctx, all) })
}

// A gathering takes sorted keys. It waits for a key only while it holds exactly
// those before it, which is what rules out deadlock.
type gathering struct {
	locker Locker
	keys   []string
	cfg    LockConfig
}

// run tries all the keys at once. After meeting a holder it tries one, then two,
// then four, so that the tries it wastes stay in proportion to the keys.
func (g gathering) run(ctx context.Context) ([]part, error) {
	held := make([]part, 0, len(g.keys))
	var waitedUntil time.Time
	for window := len(g.keys); len(held) < len(g.keys); window *= 2 {
		run, err := g.try(ctx, len(held), min(len(held)+window, len(g.keys)))
		held = append(held, run...)
		if !g.cfg.Try && passing(err) {
			var next part
			if next, err = g.lock(ctx, len(held), false); err == nil {
				waitedUntil = time.Now()
			}
			held, window = append(held, next), 1
		}
		if err != nil {
			err = cutShort(ctx, g.locker, waitedUntil, err)
			discard(leasesOf(held)...)
			return nil, err
		}
	}
	return held, nil
}

// try takes keys[from:to] together, and keeps those before the first failure.
func (g gathering) try(ctx context.Context, from, to int) ([]part, error) {
	parts, errs := make([]part, to-from), make([]error, to-from)
	together(to-from, func(i int) { parts[i], errs[i] = g.lock(ctx, from+i, true) })
	failed := slices.IndexFunc(errs, func(err error) bool { return err != nil })
	if failed < 0 {
		return parts, nil
	}
	discard(leasesOf(parts[failed:])...)
	final := slices.IndexFunc(errs, func(err error) bool { return err != nil && !passing(err) })
	return parts[:failed], errs[max(failed, final)]
}

func (g gathering) lock(ctx context.Context, i int, try bool) (part, error) {
	cfg := g.cfg
	cfg.Try = try
	if i < len(g.keys)-1 {
		cfg.MaxHold = 0 // the hold starts with the last key, and ends with it
	}
	return lockPart(ctx, g.locker, g.keys[i], cfg)
}
