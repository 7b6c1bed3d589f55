package conformance

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/interlock-go/interlock"
)

// Status is how a case ended.
type Status string

// The ways in which a case ends.
const (
	Passed  Status = "passed"
	Failed  Status = "failed"
	Skipped Status = "skipped" // the Guarantees or the Harness rule it out
)

// A Result is the outcome of one case.
type Result struct {
	Name     string        `json:"name"` // the promise, a slash, and the case
	Status   Status        `json:"status"`
	Detail   string        `json:"detail,omitempty"` // what went wrong, or what the case needs
	Duration time.Duration `json:"duration_ns"`
}

// A Report is the outcome of the suite.
type Report struct {
	Guarantees interlock.Guarantees `json:"guarantees"`
	Results    []Result             `json:"results"` // in the order of the promises
}

// Failures returns the results of the cases that failed.
func (r Report) Failures() []Result {
	return slices.DeleteFunc(slices.Clone(r.Results), func(r Result) bool { return r.Status != Failed })
}

// Check runs the suite without package testing. It calls progress, unless that
// is nil, as each case ends, one call at a time.
//
// A failed case is no error: see [Report.Failures]. The error is for a store
// that cannot be opened or grants nothing, and wraps its reason. If ctx ends,
// Check releases what it holds, and returns the cases that had ended with ctx's
// error.
func Check(ctx context.Context, h Harness, progress func(r Result, done, total int)) (Report, error) {
	var mu sync.Mutex
	done, total := 0, len(allCases())
	return runSuite(ctx, h, func(_ string, run func() Result) {
		if r := run(); progress != nil && ctx.Err() == nil {
			mu.Lock()
			defer mu.Unlock()
			done++
			progress(r, done, total)
		}
	})
}
