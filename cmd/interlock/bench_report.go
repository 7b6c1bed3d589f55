package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/internal/workload"
)

// A benchRun is one store at one step.
type benchRun struct {
	Store      string            `json:"store"` // its place among the URLs, and its backend
	Guarantees []interlock.Trait `json:"guarantees"`
	Workload   workload.Shape    `json:"workload"`
	workload.Result
	Objection string `json:"objection,omitempty"` // why it cannot be recommended
}

type benchReport struct {
	Runs        []benchRun `json:"runs"`
	Recommended string     `json:"recommended"`
	Reason      string     `json:"reason"`
}

func (r benchRun) objection(require []interlock.Trait, p99 time.Duration) string {
	for _, trait := range require {
		if !slices.Contains(r.Guarantees, trait) {
			return "not " + string(trait)
		}
	}
	switch {
	case r.Overlaps > 0:
		return fmt.Sprintf("two holders at once, %d times", r.Overlaps)
	case r.Failures > 0:
		return "failed: " + r.Problem
	case r.Ops == 0:
		return "no operation finished in time"
	case p99 > 0 && r.P99 > p99:
		return fmt.Sprintf("p99 above %v", p99)
	}
	return ""
}

func (r *benchReport) recommend() {
	fit := slices.DeleteFunc(slices.Clone(r.Runs), func(run benchRun) bool { return run.Objection != "" })
	if len(fit) == 0 {
		r.Reason = "no store meets the requirements"
		return
	}
	best := slices.MaxFunc(fit, func(a, b benchRun) int { return cmp.Compare(a.Rate, b.Rate) })
	r.Recommended = best.Store
	r.Reason = fmt.Sprintf("the fastest that meets the requirements, at %.0f a second with a p99 wait of %v", best.Rate, brief(best.P99))
	if !slices.Contains(best.Guarantees, interlock.Fleet) {
		r.Reason += "; it does not exclude across hosts, so add --require fleet if you have several"
	}
}

func (r *benchReport) print(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "STORE\tGOROUTINES\tPER SECOND\tP50\tP99\tFAILURES\tFAIRNESS\tGUARANTEES\tVERDICT")
	for _, run := range r.Runs {
		guarantees := strings.Trim(fmt.Sprint(run.Guarantees), "[]")
		fmt.Fprintf(table, "%s\t%d x %d\t%.0f\t%v\t%v\t%d\t%.2f\t%s\t%s\n",
			run.Store, run.Workload.Clients, run.Workload.Goroutines, run.Rate, brief(run.P50), brief(run.P99),
			run.Failures, run.Fairness, cmp.Or(guarantees, "-"), printable(cmp.Or(run.Objection, "ok")))
	}
	fmt.Fprintf(table, "\nRecommended: %s (%s).\n", cmp.Or(r.Recommended, "none"), r.Reason)
	return table.Flush()
}

// brief rounds to three significant digits.
func brief(d time.Duration) time.Duration {
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit)
}
