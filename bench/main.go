// Command bench measures Interlock beside other lock libraries, on servers that
// it starts on loopback. scripts/bench runs it; docs/benchmarks.md has the method.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/signal"
	"regexp"
	"runtime/pprof"
	"slices"
	"time"

	"github.com/redis/go-redis/v9/logging"
)

// A plan is what the flags ask for.
type plan struct {
	timing
	only *regexp.Regexp
	rtt  time.Duration
}

// results is all that has been measured.
type results struct {
	Matches []match
	Probes  []reading
}

func main() {
	log.SetFlags(0)
	logging.Disable()
	if err := run(); err != nil {
		log.Fatal("bench: ", err)
	}
}

func run() error {
	p := plan{only: regexp.MustCompile("")}
	flag.IntVar(&p.rounds, "rounds", 5, "rounds of each contender; the median is reported")
	flag.DurationVar(&p.round, "round", 400*time.Millisecond, "length of a round")
	flag.DurationVar(&p.rtt, "rtt", time.Millisecond, "round-trip time to add in the second pass")
	flag.TextVar(p.only, "only", regexp.MustCompile(""), "run what matches this `regexp`: STORE/WORKLOAD, STORE/WORKLOAD+rtt or STORE/probe/NAME")
	keep := flag.String("keep", "", "add to the results in this JSON `file`, to run the table in parts")
	docs := flag.String("docs", "", "rewrite the figures and the chart in this docs `folder`")
	profile := flag.String("cpuprofile", "", "write a CPU profile to this `file`")
	flag.Parse()
	if p.rounds < 1 || p.round <= 0 || p.rtt <= 0 || flag.NArg() > 0 {
		return errors.New("-rounds, -round and -rtt must be above zero, and there are no arguments")
	}
	if *profile != "" {
		file, err := os.Create(*profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	var all results
	if err := all.load(*keep); err != nil {
		return err
	}
	if err := errors.Join(p.measure(ctx, &all), all.save(*keep)); err != nil {
		return err
	}
	if *docs != "" {
		return all.writeDocs(*docs, p.timing)
	}
	fmt.Print("\n", all.summary(0), "\n", all.summary(p.rtt), "\n", all.misses())
	return nil
}

func (p plan) measure(ctx context.Context, all *results) error {
	for _, s := range slices.Concat(stores, sideStores) {
		if err := p.measureStore(ctx, s, all); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	return nil
}

func (p plan) measureStore(ctx context.Context, s store, all *results) error {
	var matches []match
	for _, rtt := range []time.Duration{0, p.rtt} {
		for _, shape := range shapes {
			if m := (match{Store: s.name, Shape: shape, RTT: rtt}); len(s.peers) > 0 && p.only.MatchString(m.id()) {
				matches = append(matches, m)
			}
		}
	}
	wanted := slices.DeleteFunc(slices.Clone(probes), func(pr probe) bool {
		return !pr.on.MatchString(s.name) || !p.only.MatchString(s.name+"/probe/"+pr.name)
	})
	if len(matches)+len(wanted) == 0 {
		return nil
	}

	addrs, servers, err := s.start()
	if err != nil {
		return err
	}
	defer servers.Close()
	b := bed{store: s, addrs: addrs, timing: p.timing}
	if err := b.warmServer(ctx); err != nil {
		return err
	}
	for _, m := range matches {
		if m.Rows, err = p.compare(ctx, addrs, m.Shape, m.RTT, s.contenders(m.Shape)...); err != nil {
			return err
		}
		fmt.Printf("\n%s\n%s", m.id(), detailTable([]match{m}))
		all.Matches = replace(all.Matches, m, match.id)
	}
	for _, pr := range wanted {
		r := reading{Store: s.name, Probe: pr.name}
		if r.Text, err = pr.run(ctx, b); err != nil {
			return fmt.Errorf("%s: %w", pr.name, err)
		}
		fmt.Printf("%s: %s\n", r.id(), r.Text)
		all.Probes = replace(all.Probes, r, reading.id)
	}
	return nil
}

func (m match) id() string {
	if m.RTT > 0 {
		return m.Store + "/" + m.Shape.Name + "+rtt"
	}
	return m.Store + "/" + m.Shape.Name
}

// replace puts item in place of the one with its id, or at the end.
func replace[T any](items []T, item T, id func(T) string) []T {
	if i := slices.IndexFunc(items, func(old T) bool { return id(old) == id(item) }); i >= 0 {
		items[i] = item
		return items
	}
	return append(items, item)
}

func (r *results) load(path string) error {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return json.Unmarshal(text, r)
}

func (r *results) save(path string) error {
	if path == "" {
		return nil
	}
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o600)
}
