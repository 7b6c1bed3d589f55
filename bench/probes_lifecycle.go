package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/internal/workload"
)

func (b bed) open(ctx context.Context, params string) (interlock.Locker, error) {
	return interlock.Open(ctx, b.url(b.addrs)+"&"+params)
}

// medianTime runs f n times.
func medianTime(n int, f func() error) (time.Duration, error) {
	took := make([]time.Duration, n)
	for i := range took {
		began := time.Now()
		if err := f(); err != nil {
			return 0, err
		}
		took[i] = time.Since(began)
	}
	slices.Sort(took)
	return took[n/2], nil
}

// crowd is how many goroutines the probes call a Locker from.
const crowd = 300

func probeTry(ctx context.Context, b bed) (string, error) {
	holder, err := b.open(ctx, "")
	if err != nil {
		return "", err
	}
	defer holder.Close()
	l, err := b.open(ctx, "")
	if err != nil {
		return "", err
	}
	defer l.Close()
	if _, err := holder.Lock(ctx, "taken"); err != nil {
		return "", err
	}
	took, err := medianTime(501, func() error {
		if _, err := l.TryLock(ctx, "taken"); !errors.Is(err, interlock.ErrBusy) {
			return errors.Join(errors.New("TryLock was not busy"), err)
		}
		return nil
	})
	return span(took), err
}

func probeOpen(ctx context.Context, b bed) (string, error) {
	var opened []workload.Client
	defer func() { workload.Close(opened) }()
	took, err := medianTime(5, func() error {
		l, err := b.open(ctx, "")
		if err != nil {
			return err
		}
		opened = append(opened, workload.Interlock{Locker: l})
		return workload.InParallel(crowd, crowd, func(int) error {
			return interlock.Do(ctx, l, "first", func(context.Context, interlock.Lease) error { return nil })
		})
	})
	return span(took), err
}

func probeHeld(ctx context.Context, b bed) (string, error) {
	sizes := []int{10_000}
	if b.name == "redis" {
		sizes = append(sizes, 100_000)
	}
	var parts []string
	for _, n := range sizes {
		text, err := b.hold(ctx, n)
		if err != nil {
			return "", err
		}
		parts = append(parts, text)
	}
	return strings.Join(parts, ". "), nil
}

func (b bed) hold(ctx context.Context, n int) (string, error) {
	l, err := b.open(ctx, "ttl=4s")
	if err != nil {
		return "", err
	}
	defer l.Close()
	leases := make([]interlock.Lease, n)
	heap, goroutines := workload.LiveHeap(), runtime.NumGoroutine()
	taking, err := medianTime(1, func() error {
		return workload.InParallel(crowd, n, func(i int) (err error) {
			leases[i], err = l.Lock(ctx, "held-"+strconv.Itoa(i))
			return err
		})
	})
	if err != nil {
		return "", err
	}
	time.Sleep(l.Guarantees().TTL*3/2 + 300*time.Millisecond) // and fall between two heartbeats
	heap, goroutines = workload.LiveHeap()-heap, runtime.NumGoroutine()-goroutines
	lost := len(slices.DeleteFunc(slices.Clone(leases), func(l interlock.Lease) bool { return l.Err() == nil }))
	closing, err := medianTime(1, l.Close)
	return fmt.Sprintf("%s: taken in %s, %d bytes each, %d more goroutines, %d lost, Close %s",
		figure(float64(n)), span(taking), heap/int64(n), max(goroutines, 0), lost, span(closing)), err
}

func probeChurn(ctx context.Context, b bed) (string, error) {
	spread, err := b.once(ctx, workload.Spread, "")
	if err != nil {
		return "", err
	}
	l, err := b.open(ctx, "")
	if err != nil {
		return "", err
	}
	defer l.Close()
	shape := workload.Churn
	if shape.Limit = 100_000; b.name == "redis" {
		shape.Limit = 1_000_000
	}
	heap := workload.LiveHeap()
	r := workload.Run(ctx, []workload.Client{workload.Interlock{Locker: l}}, shape, 2*time.Minute)
	if r.Failures > 0 {
		return "", errors.New(r.Problem)
	}
	time.Sleep(time.Second) // ZooKeeper remembers a key for half of that
	heap = workload.LiveHeap() - heap
	left, err := l.(interlock.Extended).List(ctx, "")
	return fmt.Sprintf("%s/s, %s spread; heap %+d KB; %d entries left", figure(r.Rate), times(r.Rate/spread.Rate), heap/1e3, len(left)), err
}

func probeCommand(ctx context.Context, b bed) (string, error) {
	dir, err := os.MkdirTemp("", "interlock-command-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	run := func(args ...string) func() error {
		return func() error {
			if out, err := exec.CommandContext(ctx, args[0], args[1:]...).CombinedOutput(); err != nil {
				return fmt.Errorf("%s: %w: %s", args[0], err, out)
			}
			return nil
		}
	}
	binary := filepath.Join(dir, "interlock")
	if err := run("go", "-C", "..", "build", "-o", binary, "./cmd/interlock")(); err != nil {
		return "", err
	}
	took, err := medianTime(31, run(binary, "run", "--backend", b.url(b.addrs), "job", "--", "true"))
	if err != nil || b.name != "etcd" {
		return span(took), err
	}
	theirs, err := medianTime(31, run("etcdctl", "--endpoints", b.addrs[0], "lock", "job", "true"))
	return fmt.Sprintf("%s; `etcdctl lock` %s", span(took), span(theirs)), err
}
