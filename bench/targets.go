package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/interlock-go/interlock/internal/workload"
)

// shapes are those that every store is compared on. The last is of a size, and
// has key names, that nothing was tuned to.
var shapes = []workload.Shape{
	workload.Solo, workload.Spread, workload.Hot, workload.HotHold, workload.Fleet,
	{Name: "mixed", Clients: 3, Goroutines: 13, Keys: 29, KeyLength: 57},
}

// best returns the fastest contender in one of roles, or nil.
func (m match) best(roles ...role) *row {
	var best *row
	for i, r := range m.Rows {
		if slices.Contains(roles, r.Role) && (best == nil || r.Rate > best.Rate) {
			best = &m.Rows[i]
		}
	}
	return best
}

// ratio is our rate over the best peer's.
func (m match) ratio() float64 { return m.Rows[0].Rate / max(m.best(rival, poller).Rate, 1) }

// misses lists the targets that m falls short of. They are set for loopback.
func (m match) misses() string {
	if m.RTT > 0 {
		return ""
	}
	var missed []string
	atLeast := func(what string, got, want float64) {
		if got < want {
			missed = append(missed, fmt.Sprintf("%s %.2f, target %g", what, got, want))
		}
	}
	us, s := m.Rows[0], stores[slices.IndexFunc(stores, func(s store) bool { return s.name == m.Store })]
	shorter := func(theirs time.Duration) float64 { return float64(theirs) / float64(max(us.P99, 1)) }
	switch m.Shape.Name {
	case workload.Solo.Name:
		atLeast("rate ratio", m.ratio(), s.solo)
	case workload.Spread.Name:
		atLeast("rate ratio", m.ratio(), s.spread)
	case workload.Hot.Name:
		atLeast("rate ratio", m.ratio(), 20)
		atLeast("peer's p99 over ours", shorter(m.best(rival, poller).P99), 10)
	case workload.HotHold.Name:
		atLeast("share of sync.Mutex", us.Rate/m.Rows[len(m.Rows)-1].Rate, 0.9)
		atLeast("fairness", us.Fairness, 0.95)
	case workload.Fleet.Name:
		atLeast("rate ratio", m.ratio(), s.fleet)
		if polling := m.best(poller); polling != nil {
			atLeast("polling peer's p99 over ours", shorter(polling.P99), 5)
		}
	}
	return strings.Join(missed, "; ")
}
