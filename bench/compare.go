package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/interlock-go/interlock/internal/faultproxy"
	"github.com/interlock-go/interlock/internal/workload"
)

// A session is one contender's clients, ready to run one shape again and again.
type session interface {
	run(ctx context.Context, d time.Duration) workload.Result
	warmUp(round time.Duration) time.Duration
	close()
}

type goSession struct {
	clients []workload.Client
	shape   workload.Shape
}

func (s goSession) run(ctx context.Context, d time.Duration) workload.Result {
	return workload.Run(ctx, s.clients, s.shape, d)
}

func (goSession) warmUp(round time.Duration) time.Duration { return round / 4 }
func (s goSession) close()                                 { workload.Close(s.clients) }

func inProcess(name string, r role, open opener) contender {
	return contender{name, r, func(ctx context.Context, addrs []string, shape workload.Shape) (session, error) {
		clients, err := workload.Open(shape.Clients, func() (workload.Client, error) { return open(ctx, addrs) })
		return goSession{clients, shape}, err
	}}
}

// A row is one contender's medians over the rounds.
type row struct {
	Name string
	Role role
	workload.Result
	Spread float64 // half the range of the rates, as a share of their median
	Trips  float64 // round trips for each operation; counted only with added latency
}

// A match is every contender's result on one store and one shape.
type match struct {
	Store string
	Shape workload.Shape
	RTT   time.Duration
	Rows  []row // ours first
}

// timing is how long to measure.
type timing struct {
	rounds int
	round  time.Duration
}

// compare runs the contenders in alternation, so that drift in the machine
// falls on all of them alike.
func (t timing) compare(ctx context.Context, addrs []string, shape workload.Shape, rtt time.Duration, contenders ...contender) ([]row, error) {
	sessions := make([]session, len(contenders))
	networks := make([]*faultproxy.Set, len(contenders))
	for i, c := range contenders {
		networks[i] = faultproxy.NewSet()
		defer networks[i].Close()
		networks[i].SetLatency(rtt)
		via := slices.Clone(addrs)
		for j := 0; rtt > 0 && j < len(via); j++ {
			via[j] = networks[i].Route(via[j])
		}
		s, err := c.start(ctx, via, shape)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.name, err)
		}
		defer s.close()
		if sessions[i] = s; shape.Limit == 0 {
			s.run(ctx, s.warmUp(t.round))
		}
	}

	// Fairness means little until every goroutine has had time for several holds.
	length := max(t.round, 5*time.Duration(shape.Clients*shape.Goroutines)*shape.Hold)
	samples := make([][]row, len(contenders))
	for range t.rounds {
		for i, s := range sessions {
			before := networks[i].Stats().RoundTrips
			r := s.run(ctx, length)
			if r.Overlaps > 0 || r.Failures > 0 && contenders[i].role == ours {
				return nil, fmt.Errorf("%s, %s: %d overlaps, %d failures: %s", contenders[i].name, shape, r.Overlaps, r.Failures, r.Problem)
			}
			trips := float64(networks[i].Stats().RoundTrips-before) / float64(max(r.Total, 1))
			samples[i] = append(samples[i], row{Result: r, Trips: trips})
		}
	}
	rows := make([]row, len(contenders))
	for i, c := range contenders {
		rows[i] = medians(samples[i])
		rows[i].Name, rows[i].Role = c.name, c.role
	}
	return rows, ctx.Err()
}

func medians(samples []row) row {
	rates := sorted(samples, func(r row) float64 { return r.Rate })
	middle := len(samples) / 2
	m := row{
		Spread: (rates[len(rates)-1] - rates[0]) / 2 / max(rates[middle], 1),
		Trips:  sorted(samples, func(r row) float64 { return r.Trips })[middle],
	}
	m.Rate = rates[middle]
	m.P50 = sorted(samples, func(r row) time.Duration { return r.P50 })[middle]
	m.P99 = sorted(samples, func(r row) time.Duration { return r.P99 })[middle]
	m.Max = sorted(samples, func(r row) time.Duration { return r.Max })[middle]
	m.Fairness = sorted(samples, func(r row) float64 { return r.Fairness })[middle]
	m.Allocs = sorted(samples, func(r row) float64 { return r.Allocs })[middle]
	for _, r := range samples {
		m.Ops += r.Ops
		m.Failures += r.Failures
		m.Problem = cmp.Or(m.Problem, r.Problem)
	}
	return m
}

func sorted[T cmp.Ordered](samples []row, field func(row) T) []T {
	values := make([]T, len(samples))
	for i, r := range samples {
		values[i] = field(r)
	}
	slices.Sort(values)
	return values
}

// contenders lists who runs shape on s, with its ceiling last where it has one.
func (s store) contenders(shape workload.Shape) []contender {
	all := append([]contender{s.interlock("")}, s.peers...)
	switch {
	case shape.Hold > 0:
		return append(all, inProcess(mutexCeiling, reference, openSyncMutex))
	case shape.Clients*shape.Goroutines == 1:
		return append(all, inProcess("ceiling: two bare round trips", reference, s.bare))
	}
	return all
}

const mutexCeiling = "ceiling: sync.Mutex"

// interlock is our contender on s, with any further URL parameters.
func (s store) interlock(params string) contender {
	return inProcess("Interlock", ours, openInterlock(func(addrs []string) string { return s.url(addrs) + "&" + params }))
}
