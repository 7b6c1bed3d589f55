//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/internal/faultproxy"
	"github.com/interlock-go/interlock/internal/workload"
)

// A soak uses keys once each, and abandons waits behind one holder, and then
// checks that nothing has piled up. It measures the whole process, so nothing
// else may run in it meanwhile.
type soak struct{ keys, waits int }

// usage is what must not grow with the work done.
type usage struct{ heapKB, goroutines, connections, watches, stored int }

func (u usage) String() string {
	return fmt.Sprintf("%d KB, %d goroutines, %d connections, %d watches, %d stored", u.heapKB, u.goroutines, u.connections, u.watches, u.stored)
}

// within allows for bounded pools that fill up later than the warm-up. Each
// connection has buffers and goroutines, in the client and in the proxy.
func (u usage) within(base usage) bool {
	pooled := max(u.connections-base.connections, 0)
	return pooled <= 10 && u.goroutines <= base.goroutines+8*pooled+2 && u.heapKB <= base.heapKB+256*pooled+1024 &&
		u.watches <= base.watches && u.stored <= base.stored
}

func (k soak) run(ctx context.Context, s setup) (report string, err error) {
	running, err := s.start()
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, running.close()) }()
	time.Sleep(restartWait + time.Second) // or a fallback would warm up on one store and go on in another
	network := faultproxy.NewSet()
	defer network.Close()
	l, err := interlock.Open(ctx, running.urlVia(network.Route))
	if err != nil {
		return "", err
	}
	defer l.Close()
	holder, err := interlock.Open(ctx, running.urlVia(direct))
	if err != nil {
		return "", err
	}
	defer holder.Close()

	// Pools and runtime tables grow with concurrency, which the warm-up has as much of.
	var base, last usage
	for _, phase := range []soak{{keys: 2 * soakWidth, waits: 2 * soakWidth}, k} {
		if err := phase.load(ctx, l, holder); err != nil {
			return "", err
		}
		base = last
		err = await(ctx, pruneLimit, func(ctx context.Context) (err error) {
			if last, err = running.usage(ctx, network); err == nil && (last.stored > 0 || phase == k && !last.within(base)) {
				err = fmt.Errorf("from %v to %v", base, last)
			}
			return err
		})
		if err != nil {
			return "", err
		}
	}
	if err := l.Close(); err != nil {
		return "", err
	}
	return fmt.Sprintf("| %s | %d | %d | %v | %v |", s.name, k.keys, k.waits, base, last), await(ctx, ttl, func(context.Context) error {
		if open := network.Stats().Open; open > 0 {
			return fmt.Errorf("%d connections outlive Close", open)
		}
		return nil
	})
}

const soakWidth = 200

func (k soak) load(ctx context.Context, l, holder interlock.Locker) error {
	err := workload.InParallel(soakWidth, k.keys, func(i int) error {
		return interlock.Do(ctx, l, keyMark+strconv.Itoa(i), func(context.Context, interlock.Lease) error { return nil })
	})
	if err != nil {
		return err
	}
	const key = keyMark + "held"
	return interlock.Do(ctx, holder, key, func(context.Context, interlock.Lease) error {
		return workload.InParallel(soakWidth, k.waits, func(i int) error {
			// A waiter cannot take over the entry of one in another mode, so the store sees many come and go.
			_, err := l.Lock(ctx, key, interlock.Wait(1+rand.N(40*time.Millisecond)), func(c *interlock.LockConfig) { c.Shared = i%2 == 0 })
			if !errors.Is(err, context.DeadlineExceeded) {
				return errors.Join(errors.New("a wait behind a holder did not time out"), err)
			}
			return nil
		})
	})
}

func (s *site) usage(ctx context.Context, network *faultproxy.Set) (u usage, err error) {
	for _, store := range s.stores {
		stored, err := store.residue(ctx)
		if u.stored += stored; err != nil {
			return u, err
		}
		if store.watches != nil {
			watches, err := store.watches(ctx)
			if u.watches += watches; err != nil {
				return u, err
			}
		}
	}
	u.heapKB, u.goroutines, u.connections = int(workload.LiveHeap()>>10), runtime.NumGoroutine(), network.Stats().Open
	return u, nil
}

// gauge sums one figure of each server's statistics, which are lines of a name and a value.
func gauge[T any](servers []T, name string, statistics func(context.Context, T) (string, error)) func(context.Context) (int, error) {
	return func(ctx context.Context) (sum int, err error) {
		for _, server := range servers {
			text, err := statistics(ctx, server)
			_, rest, _ := strings.Cut(text, "\n"+name)
			var n int
			if _, scanErr := fmt.Sscan(rest, &n); err != nil || scanErr != nil {
				return 0, fmt.Errorf("reading %s: %w", name, errors.Join(err, scanErr))
			}
			sum += n
		}
		return sum, nil
	}
}
