package conformance

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
)

const defaultParallel = 12

// A suite is what the cases of one run share.
type suite struct {
	Harness

	// Cases share these clients, to stay within servers' connection limits, and
	// so must not close them.
	a, b, third interlock.Locker

	guarantees interlock.Guarantees
	ttl        time.Duration
	cycle      time.Duration // one uncontended Lock and Unlock
	lag        lagMeter
	keyPrefix  string
	keysMade   atomic.Int64
}

// runSuite hands each case to host, which may run it or not.
func runSuite(ctx context.Context, h Harness, host func(name string, run func() Result)) (Report, error) {
	if h.Open == nil || h.Parallel < 0 {
		return Report{}, fmt.Errorf("conformance: %w: the Harness needs Open, and a Parallel of 0 or more", interlock.ErrConfig)
	}
	s := &suite{Harness: h, ttl: driver.DefaultTTL, keyPrefix: "conformance-" + strings.ToLower(rand.Text()[:12])}
	root := s.newCheck(ctx)
	defer root.finish()
	root.spawn(func() { s.lag.run(root.ctx) })
	if err := root.do(setUp); err != nil {
		return Report{}, fmt.Errorf("conformance: %w", err)
	}

	cases := allCases()
	results := make([]Result, len(cases))
	for st := range storeRestarted + 1 {
		var running errgroup.Group
		running.SetLimit(s.parallel(st))
		for _, slow := range []bool{true, false} {
			for i, tc := range cases {
				if tc.slow != slow || s.stageOf(tc.needs) != st || ctx.Err() != nil {
					continue
				}
				running.Go(func() error {
					host(tc.name, func() Result {
						results[i] = s.runCase(ctx, tc)
						return results[i]
					})
					return nil
				})
			}
		}
		_ = running.Wait() // failures are in the results
	}
	results = slices.DeleteFunc(results, func(r Result) bool { return r.Status == "" })
	return Report{Guarantees: s.guarantees, Results: results}, ctx.Err()
}

func (s *suite) parallel(st stage) int {
	if st >= storeDown {
		return 1
	}
	return cmp.Or(s.Parallel, defaultParallel)
}

// setUp opens the shared clients and learns the store's pace.
func setUp(c *check) {
	c.a, c.b, c.third = c.open(c.Open), c.open(c.Open), c.open(c.Open)
	c.guarantees = c.a.Guarantees()
	if c.guarantees.TTL <= 0 {
		c.failf("Guarantees().TTL is %v; it must be positive", c.guarantees.TTL)
	}
	cycles := []time.Duration{c.reach(c.a), c.reach(c.b), c.reach(c.third)}
	c.ttl, c.cycle = c.guarantees.TTL, slices.Min(cycles)
}

// runCase returns the zero Result if ctx ends first.
func (s *suite) runCase(ctx context.Context, tc testCase) Result {
	if !s.has(tc.needs) {
		return Result{Name: tc.name, Status: Skipped, Detail: string(tc.needs)}
	}
	c := s.newCheck(ctx)
	watch := c.stopwatch()
	err := c.do(func(c *check) {
		if c.stageOf(tc.needs) == storeDown { // the case before this one cut them off too
			c.reach(c.a)
			c.reach(c.b)
			c.reach(c.third)
		}
		tc.run(c)
	})
	c.finish()
	r := Result{Name: tc.name, Status: Passed, Duration: watch.elapsed()}
	switch {
	case ctx.Err() != nil:
		return Result{}
	case err != nil:
		r.Status, r.Detail = Failed, err.Error()
		if lag := watch.lag(); lag > s.ttl/4 {
			r.Detail += fmt.Sprintf(" (this process was starved of CPU for %v meanwhile)", round(lag))
		}
	}
	return r
}
