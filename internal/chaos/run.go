//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"log"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/internal/faultproxy"
)

const (
	workerCount = 3
	// recoveryLimit allows for elections and restart waits on a loaded machine.
	recoveryLimit = 30 * ttl
	// pruneLimit allows for the slowest pruning, ZooKeeper's once a minute.
	pruneLimit = 150 * time.Second
)

// A plan says how hard to try.
type plan struct {
	seed           uint64
	faults, grants int
	bug            string
	onlyPartitions bool // each long enough for a lease to expire
	verbose        bool
}

// A run is one plan on one setup.
type run struct {
	plan
	site    *site
	history *history
	workers []*process
	windows []window
	rounds  int
}

func (p plan) run(ctx context.Context, s setup) (v verdict, err error) {
	r := &run{plan: p, history: newHistory()}
	if r.site, err = s.start(); err != nil {
		return v, err
	}
	defer func() { err = errors.Join(err, r.site.close()) }()
	for i := range workerCount {
		network := faultproxy.NewSet()
		defer network.Close()
		w := &process{
			Referee: &Referee{history: r.history, name: "worker " + strconv.Itoa(i), network: network},
			url:     r.site.urlVia(network.Route), bug: p.bug,
		}
		if err := w.start(); err != nil {
			return v, err
		}
		defer w.kill()
		r.workers = append(r.workers, w)
	}

	faults, err := r.torment(ctx, s.name)
	if err == nil {
		for _, w := range r.workers {
			err = errors.Join(err, w.finish())
		}
		err = errors.Join(err, r.awaitEmptyStore(ctx))
	}
	for _, w := range r.workers {
		w.kill()
	}
	v = check(r.history.all(), r.windows)
	v.faults, v.fenced, v.violations = faults, r.history.fenced, append(v.violations, r.history.problems...)
	return v, err
}

// torment injects faults until the plan is met, and returns how many.
func (r *run) torment(ctx context.Context, name string) (faults int, err error) {
	stream := fnv.New64a()
	stream.Write([]byte(name))
	rng := rand.New(rand.NewPCG(r.seed, stream.Sum64()))
	if err := r.awaitProgress(ctx); err != nil {
		return 0, fmt.Errorf("before any fault: %w", err)
	}
	for ; faults < r.faults || r.history.grants() < r.grants; r.rounds++ {
		began := now()
		rd, err := r.injectRound(ctx, rng)
		if r.verbose {
			log.Printf("%s: at %v, after %d grants, for %v: %q", name, began, r.history.grants(), rd.length, rd.names)
		}
		time.Sleep(rd.length)
		for _, heal := range rd.heals {
			err = errors.Join(err, heal())
		}
		if err == nil {
			err = r.awaitProgress(ctx)
		}
		if last := len(r.windows) - 1; last >= 0 && r.windows[last].until == 0 {
			r.windows[last].until = now() + 2*ttl
		}
		if err != nil {
			return faults, fmt.Errorf("after %q: %w", rd.names, err)
		}
		faults += len(rd.names)
		if len(check(r.history.all(), r.windows).violations) > 0 {
			break // the faults just logged are the ones to look at
		}
		time.Sleep(ttl / 2) // calm, in which long leases start
	}
	return faults, nil
}

// awaitProgress waits until every busy key, and every worker, has had a new grant.
func (r *run) awaitProgress(ctx context.Context) error {
	since, names := now(), slices.Clone(busyKeys)
	for _, w := range r.workers {
		names = append(names, w.name)
	}
	return await(ctx, recoveryLimit, func(context.Context) error {
		if idle := r.history.idleSince(since, names); len(idle) > 0 {
			return fmt.Errorf("no progress for %q", idle)
		}
		return nil
	})
}

// awaitEmptyStore keeps one idle Locker open, since pruning is the clients' work.
func (r *run) awaitEmptyStore(ctx context.Context) error {
	l, err := interlock.Open(ctx, r.site.urlVia(direct))
	if err != nil {
		return err
	}
	defer l.Close()
	return await(ctx, pruneLimit, func(ctx context.Context) error {
		for _, store := range r.site.stores {
			if n, err := store.residue(ctx); n > 0 || err != nil {
				return errors.Join(fmt.Errorf("%d items are left in %s", n, store.urlVia(direct)), err)
			}
		}
		return nil
	})
}

// await repeats check until it passes. If the run is stopped first, that is the error.
func await(ctx context.Context, limit time.Duration, check func(context.Context) error) error {
	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for pause := 20 * time.Millisecond; ; pause = min(pause*5/4, time.Second) {
		err := check(bounded)
		if err == nil || ctx.Err() != nil {
			return context.Cause(ctx)
		}
		select {
		case <-bounded.Done():
			return cmp.Or(context.Cause(ctx), err)
		case <-time.After(pause):
		}
	}
}
