package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/config"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/workload"
)

const (
	defaultBenchTime = 3 * time.Second
	maxBenchSteps    = 12
)

type benchFlags struct {
	preset            string
	shape             workload.Shape
	hold, length, p99 duration
	steps             int
	require           []string
	asJSON            bool
}

func newBench(store *storeFlags) *cobra.Command {
	f := &benchFlags{hold: duration{lenient: true}, length: duration{Duration: defaultBenchTime, given: true}}
	cmd := &cobra.Command{
		Use:   "bench [flags] URL...",
		Short: "Compare stores on a workload, and recommend one",
		Long: `Bench runs one workload on each store in turn, and recommends the fastest that has
the required guarantees, keeps within --p99 and has no failures. It exits 1 if none does.

It loads the stores as hard as the workload allows, in a scratch namespace that it
removes. With no URL it uses --backend, --config or INTERLOCK_URL.

Workloads (the flags below change one):

  solo      1 goroutine
  spread    64 goroutines of one client, each on its own key
  hot       4 clients x 50 goroutines on one key
  hot-1ms   the same, holding for 1ms
  fleet     16 clients on one key, holding for 1ms
  churn     spread, with each key used once`,
		Example: `  interlock bench --workload hot redis://cache etcd://e1,e2,e3
  interlock bench --clients 8 --keys 100 --hold 5ms --require fleet,durable --p99 50ms URL...
  interlock bench --steps 4 --json URL`,
		RunE: func(cmd *cobra.Command, urls []string) error { return f.run(cmd, store, urls) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.preset, "workload", workload.Spread.Name, "the workload to start from, by `NAME`")
	flags.IntVar(&f.shape.Clients, "clients", 0, "`N` independent clients")
	flags.IntVar(&f.shape.Goroutines, "goroutines", 0, "`N` goroutines in each client")
	flags.IntVar(&f.shape.Keys, "keys", 0, "pick from `N` keys at random; 0 gives each goroutine its own")
	flags.Var(&f.hold, "hold", "how long each lock is held")
	flags.BoolVarP(&f.shape.Shared, "shared", "s", false, "take shared locks")
	flags.Var(&f.length, "duration", "how long each store and step is measured")
	flags.IntVar(&f.steps, "steps", 1, "run `N` times, doubling the goroutines each time")
	flags.StringSliceVar(&f.require, "require", nil, "`GUARANTEES` to insist on: fleet, durable, fair")
	flags.Var(&f.p99, "p99", "the longest acceptable 99th-percentile wait")
	flags.BoolVar(&f.asJSON, "json", false, "print JSON")
	return cmd
}

func (f *benchFlags) run(cmd *cobra.Command, store *storeFlags, urls []string) error {
	shapes, err := f.shapes(cmd)
	if err != nil {
		return usageError(cmd, "%v", err)
	}
	needs := driver.NewConfig()
	for _, name := range f.require {
		needs.Params.Set("require", name)
		if err := needs.Resolve(); err != nil {
			return err
		}
	}
	if len(urls) == 0 {
		named, err := store.routes(cmd)
		if err != nil {
			return err
		}
		for _, route := range named.Routes {
			urls = append(urls, route.URL)
		}
	}

	// Every store is tried first, so that a typing mistake does not cost a whole run.
	ctx, progress := cmd.Context(), cmd.ErrOrStderr()
	var targets []benchTarget
	defer func() {
		for _, t := range targets {
			if err := t.scratch.remove(context.WithoutCancel(ctx)); err != nil {
				fmt.Fprintln(progress, "interlock:", printableLines(err.Error()))
			}
		}
	}()
	for i, url := range urls {
		t, err := newBenchTarget(ctx, i+1, url)
		if err != nil {
			return fmt.Errorf("store %d: %w", i+1, err)
		}
		targets = append(targets, t)
	}

	report := benchReport{}
	for _, t := range targets {
		for _, shape := range shapes {
			run, err := t.measure(ctx, shape, f.length.Duration, progress)
			if err != nil {
				return fmt.Errorf("%s: %w", t.name, err)
			}
			run.Objection = run.objection(needs.Require, f.p99.Duration)
			report.Runs = append(report.Runs, run)
		}
	}
	report.recommend()
	if f.asJSON {
		err = writeJSON(cmd.OutOrStdout(), report)
	} else {
		err = report.print(cmd.OutOrStdout())
	}
	if err == nil && report.Recommended == "" {
		return exitError{code: exitFailed}
	}
	return err
}

// shapes returns the workload of each step.
func (f *benchFlags) shapes(cmd *cobra.Command) ([]workload.Shape, error) {
	shape, err := workload.Preset(f.preset)
	if err != nil {
		return nil, err
	}
	given := cmd.Flags().Changed
	if given("clients") {
		shape.Clients = f.shape.Clients
	}
	if given("goroutines") {
		shape.Goroutines = f.shape.Goroutines
	}
	if given("keys") {
		shape.Keys = f.shape.Keys
	}
	if given("hold") {
		shape.Hold = f.hold.Duration
	}
	shape.Shared = f.shape.Shared
	if shape.Hold > f.length.Duration/2 {
		return nil, errors.New("--duration must be at least twice --hold")
	}
	if f.steps < 1 || f.steps > maxBenchSteps {
		return nil, fmt.Errorf("--steps is %d; use 1 to %d", f.steps, maxBenchSteps)
	}
	shapes := make([]workload.Shape, f.steps)
	for i := range shapes {
		if err := shape.Check(); err != nil {
			return nil, err
		}
		shapes[i] = shape
		shape.Goroutines *= 2
	}
	return shapes, nil
}

// A benchTarget is a store that has been reached.
type benchTarget struct {
	name       string
	scratch    *scratch
	guarantees interlock.Guarantees
}

func newBenchTarget(ctx context.Context, number int, url string) (benchTarget, error) {
	s, err := newScratch(config.Route{URL: url})
	if err != nil {
		return benchTarget{}, err
	}
	l, err := interlock.Open(ctx, s.url)
	if err != nil {
		return benchTarget{}, err
	}
	defer l.Close()
	if x, ok := l.(interlock.Extended); ok {
		err = x.Ping(ctx) // the URL may say connect=lazy
	}
	g := l.Guarantees()
	return benchTarget{fmt.Sprintf("%d:%s", number, g.Backend), s, g}, err
}

func (t benchTarget) measure(ctx context.Context, shape workload.Shape, d time.Duration, progress io.Writer) (benchRun, error) {
	fmt.Fprintf(progress, "measuring %s with %d x %d goroutines for %v\n", t.name, shape.Clients, shape.Goroutines, d)
	clients, err := workload.Open(shape.Clients, func() (workload.Client, error) {
		l, err := interlock.Open(ctx, t.scratch.url)
		return workload.Interlock{Locker: l}, err
	})
	if err != nil {
		return benchRun{}, err
	}
	defer workload.Close(clients)
	run := benchRun{Store: t.name, Guarantees: []interlock.Trait{}, Workload: shape, Result: workload.Run(ctx, clients, shape, d)}
	for _, trait := range []interlock.Trait{interlock.Fleet, interlock.Durable, interlock.Fair} {
		if t.guarantees.Has(trait) {
			run.Guarantees = append(run.Guarantees, trait)
		}
	}
	return run, ctx.Err()
}
