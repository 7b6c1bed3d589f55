package interlock

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/interlock-go/interlock/driver"
)

// An Acquire with no answer may reach the store after its own release, so that
// release is repeated, TTL/8 apart, for two TTLs.
const doubtfulRepeats = 16

func repeatInterval(ttl time.Duration) time.Duration { return ttl / 8 }

// A chore is an entry that the janitor must remove.
type chore struct {
	ref       driver.Ref
	placed    bool       // the store is known to have had it
	confirmed bool       // the store has released it once, or refused for good
	repeats   int        // releases still due after that
	done      chan error // if set, hears of the first confirmation
}

func newChore(c *claim) *chore {
	job := &chore{ref: c.ref, placed: c.placed}
	if c.doubtful {
		job.repeats = doubtfulRepeats
	}
	return job
}

// The janitor releases entries in the background, for as long as it takes: on a
// store with sessions, nothing else would ever remove them.
type janitor struct {
	engine  *engine
	backlog atomic.Int64 // chores not yet confirmed
	wake    chan struct{}

	mu    sync.Mutex
	fresh []*chore

	// Owned by run, and guarded by mu during a sweep.
	failed, repeating []*chore
}

func (j *janitor) init(e *engine) { j.engine, j.wake = e, make(chan struct{}, 1) }

// swamped bounds what a long outage can pile up. TryLock is refused first, so
// that a loop of them cannot keep Lock from riding the outage out.
func (j *janitor) swamped(try bool) bool {
	backlog := j.backlog.Load()
	return backlog >= 2*tryBacklog || try && backlog >= tryBacklog
}

const tryBacklog = 250_000

func (j *janitor) add(job *chore) {
	if !job.confirmed {
		j.backlog.Add(1)
	}
	j.mu.Lock()
	j.fresh = append(j.fresh, job)
	j.mu.Unlock()
	select {
	case j.wake <- struct{}{}:
	default:
	}
}

func (j *janitor) run() {
	var retry, repeat <-chan time.Time
	for failures := 0; ; {
		var due []*chore
		select {
		case <-j.engine.alive.Done():
			return
		case <-j.wake:
			j.mu.Lock()
			due, j.fresh = j.fresh, nil
			j.mu.Unlock()
		case <-retry:
			due, j.failed, retry = j.failed, nil, nil
		case <-repeat:
			due, j.repeating, repeat = j.repeating, nil, nil
		}
		j.sweep(due)

		if len(j.failed) == 0 {
			failures = 0
		} else if retry == nil {
			failures++
			retry = time.After(backoff(j.engine.ttl(), failures))
		}
		if len(j.repeating) > 0 && repeat == nil {
			repeat = time.After(repeatInterval(j.engine.ttl()))
		}
	}
}

func (j *janitor) sweep(due []*chore) {
	if len(due) == 0 {
		return
	}
	refs := make([]driver.Ref, len(due))
	for i, job := range due {
		refs[i] = job.ref
	}
	e := j.engine
	inBatches(e, "release", e.store.Release, refs, func(first int, results []driver.Result) {
		settled := 0
		j.mu.Lock()
		for i, result := range results {
			if j.record(due[first+i], result) {
				settled++
			}
		}
		j.mu.Unlock()
		j.backlog.Add(int64(-settled))
		e.mu.Lock()
		defer e.unlock()
		e.markSettled(settled)
	})
}

// record files job by its result, and reports whether it has just been settled.
func (j *janitor) record(job *chore, r driver.Result) (settled bool) {
	var err error
	if r.Status == driver.Failed || r.Status == driver.Refused {
		if !driver.IsPermanent(r.Err) {
			j.failed = append(j.failed, job)
			return false
		}
		// Nobody waits for rights to be restored, but the entry must go when they are.
		if err, job.repeats = storeError(r.Err), 0; job.placed {
			job.repeats = 1
		}
	}
	if settled = !job.confirmed; settled && job.done != nil {
		job.done <- err
	}
	job.confirmed = true
	if job.repeats > 0 {
		job.repeats--
		j.repeating = append(j.repeating, job)
	}
	return settled
}
