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
	flag.Parse()

	if err := runAll(p, only, max(*parallel, 1), *limit); err != nil {
		log.Fatal(err)
	}
}

func runAll(p plan, only *regexp.Regexp, parallel int, limit time.Duration) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	var group errgroup.Group
	group.SetLimit(parallel)
	rows, failures := make([]string, len(setups)), make([]error, len(setups))
	matched := false
	for i, s := range setups {
		if !only.MatchString(s.name) {
			continue
		}
		matched = true
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, limit)
			defer cancel()
			v, err := p.run(ctx, s)
			if err := errors.Join(err, v.err()); err != nil {
				failures[i] = fmt.Errorf("%s, seed %d: %w", s.name, p.seed, err)
			}
			rows[i] = fmt.Sprintf("| %s | %d | %d | %d | %d | %d | %d |\n",
				s.name, v.faults, v.grants, v.losses, v.fenced, v.failoverOverlaps, len(v.violations))
			log.Print(rows[i])
			return nil
		})
	}
	if !matched {
		return fmt.Errorf("no set-up matches %q", only)
	}
	_ = group.Wait() // the failures are kept by set-up
	fmt.Println("| Set-up | Faults | Grants | Leases lost | Stale accesses refused | Overlaps in a failover | Violations |\n|---|---|---|---|---|---|---|")
	for _, row := range rows {
		fmt.Print(row)
	}
	return errors.Join(failures...)
}
