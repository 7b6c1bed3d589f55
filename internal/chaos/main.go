//go:build linux

// Command chaos is the fault run. Worker processes take locks and write to a
// fenced register while it kills, pauses and cuts off workers and servers, all
// on loopback; then it checks the history. scripts/chaos runs it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

func main() {
	workIfAsked()
	log.SetFlags(log.Ltime)
	only := regexp.MustCompile("")
	flag.TextVar(only, "only", regexp.MustCompile(""), "run the set-ups whose names match this `regexp`")
	p := plan{}
	flag.Uint64Var(&p.seed, "seed", 1, "chooses the faults")
	flag.IntVar(&p.faults, "faults", 100, "inject at least this many faults in each set-up")
	flag.IntVar(&p.grants, "grants", 100_000, "and go on until there have been this many grants")
	flag.BoolVar(&p.verbose, "v", false, "log each fault")
	parallel := flag.Int("parallel", 3, "set-ups to run side by side")
	limit := flag.Duration("limit", 20*time.Minute, "fail a set-up that takes longer")
	soaking := flag.Bool("soak", false, "instead of faults, use a million keys (100,000 outside Redis) and abandon 10,000 waits")
	flag.Parse()

	chosen := slices.DeleteFunc(slices.Clone(setups), func(s setup) bool { return !only.MatchString(s.name) })
	if len(chosen) == 0 {
		log.Fatalf("no set-up matches %q", only)
	}
	header, try := faultHeader, p.report
	if *soaking {
		header, try, *parallel = soakHeader, fullSoak, 1
	}
	rows, err := runEach(chosen, max(*parallel, 1), *limit, try)
	fmt.Println(header + "\n" + strings.Join(rows, "\n"))
	if err != nil {
		log.Fatal(err)
	}
}

const (
	faultHeader = "| Set-up | Faults | Grants | Leases lost | Stale accesses refused | Overlaps in a failover | Violations |\n|---|---|---|---|---|---|---|"
	soakHeader  = "| Set-up | Keys | Waits | Before | After |\n|---|---|---|---|---|"
)

func (p plan) report(ctx context.Context, s setup) (row string, err error) {
	v, err := p.run(ctx, s)
	return fmt.Sprintf("| %s | %d | %d | %d | %d | %d | %d |",
		s.name, v.faults, v.grants, v.losses, v.fenced, v.failoverOverlaps, len(v.violations)), errors.Join(err, v.err())
}

func fullSoak(ctx context.Context, s setup) (row string, err error) {
	k := soak{keys: 100_000, waits: 10_000}
	if s.name == "redis" {
		k.keys = 1_000_000
	}
	return k.run(ctx, s)
}

// runEach tries every set-up, whether or not others fail.
func runEach(chosen []setup, parallel int, limit time.Duration, try func(context.Context, setup) (string, error)) (rows []string, err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	var group errgroup.Group
	group.SetLimit(parallel)
	rows, failures := make([]string, len(chosen)), make([]error, len(chosen))
	for i, s := range chosen {
		group.Go(func() (err error) {
			ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("it was stopped at its -limit of %v", limit))
			defer cancel()
			if rows[i], err = try(ctx, s); err != nil {
				failures[i] = fmt.Errorf("%s: %w", s.name, err)
			}
			log.Printf("finished %s; error: %v", rows[i], err)
			return nil
		})
	}
	return rows, errors.Join(group.Wait(), errors.Join(failures...))
}
