package conformance_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/conformance"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/bubble"
	"github.com/interlock-go/interlock/memory"
)

// A plant is a Locker with one fault, and the case that must find it.
type plant struct {
	fault, caughtBy string
	build
}

var plants = []plant{
	{"store grants every request", "Exclusion/BetweenLockers", build{driver: onRequest(func(r *driver.Request) { r.Shared = true })}},
	{"goroutines share a hold", "Exclusion/BetweenGoroutines", inLocker(shareHolds)},
	{"an occasional writer is a reader", "Exclusion/ContendedFleet", inLocker(func(l *hookedLocker) {
		var calls atomic.Int64
		l.lock = func(r request) (interlock.Lease, error) {
			r.Shared = r.Shared || calls.Add(1)%8 > 5
			return r.send()
		}
	})},

	{"context ends late", "HolderHearsFirst/OnMaxHold", inLease(hearLate)},
	{"context ends late in an outage", "HolderHearsFirst/CleanUpWaits", inLease(hearLate)},
	{"renewal ignores a missing entry", "HolderHearsFirst/BrokenFromOutside", inDriver(func(h *hookedDriver, d driver.Driver) {
		h.renew = editing(d.Renew, func(_ driver.Ref, r *driver.Result) { r.Status = driver.Granted })
	})},
	{"one failed renewal is a loss", "HolderHearsFirst/ShortOutage", inDriver(func(h *hookedDriver, d driver.Driver) {
		h.renew = func(ctx context.Context, refs []driver.Ref) ([]driver.Result, error) {
			if results, err := d.Renew(ctx, refs); err == nil {
				return results, nil
			}
			return answerAll(driver.Gone)(ctx, refs)
		}
	})},

	{"renewal never reaches the store", "Renewal/HolderAndWaiterOutlastTTL", inDriver(func(h *hookedDriver, _ driver.Driver) {
		h.renew = answerAll(driver.Granted)
	})},
	{"renewal stops after two TTLs", "Renewal/HolderAndWaiterOutlastTTL", inRequest(func(r *request) { r.MaxHold = 2 * bubbleTTL })},

	{"constant token", "Tokens/RiseAcrossLockers", inLease(func(l *hookedLease, _ request) { l.token = 1e15 })},
	{"tokens in milliseconds", "Tokens/FollowTheClock", inLease(func(l *hookedLease, _ request) { l.token /= 1000 })},
	{"tokens in nanoseconds", "Tokens/FollowTheClock", inLease(func(l *hookedLease, _ request) { l.token *= 1000 })},
	{"readers' tokens run ahead", "Tokens/RiseAcrossModes", inLease(func(l *hookedLease, r request) {
		if r.Shared {
			l.token += 1000
		}
	})},
	{"tokens are negative", "Tokens/FollowTheClock", inLease(func(l *hookedLease, _ request) { l.token -= 1 << 62 })},

	{"waiters poll", "Order/WithinLocker", inLock(poll)},
	{"polling claims to be fair", "Order/BetweenLockers", inLock(poll)},
	{"readers overtake a writer", "Order/WriterHoldsBackReaders", inLock(poll)},
	{"a busy Locker keeps the key", "Order/NobodyStarves", inLocker(func(l *hookedLocker) {
		var seen sync.Map
		l.lock = func(r request) (interlock.Lease, error) {
			if _, again := seen.LoadOrStore(r.key, nil); again {
				return r.send()
			}
			return poll(r)
		}
	})},

	{"an abandoned wait goes on", "FailedCall/WaiterGivesUp", inLock(abandon)},
	{"Lock outlives its context", "FailedCall/NeverOutlivesContext", inLock(func(r request) (interlock.Lease, error) {
		lease, err := r.send()
		if errors.Is(err, interlock.ErrUnavailable) {
			time.Sleep(bubbleTTL / 5)
		}
		return lease, err
	})},
	{"a failed release is left to expire", "FailedCall/WaiterGivesUpInOutage", inDriver(func(h *hookedDriver, d driver.Driver) {
		h.release = editing(d.Release, func(_ driver.Ref, r *driver.Result) { *r = driver.Result{Status: driver.Released} })
	})},

	{"busy is called an outage", "Errors/Busy", swapError(interlock.ErrBusy, interlock.ErrUnavailable)},
	{"TryLock waits a while", "Errors/Busy", inLock(func(r request) (interlock.Lease, error) {
		lease, err := r.send()
		if r.Try && err != nil {
			time.Sleep(bubbleTTL / 4)
		}
		return lease, err
	})},
	{"an outage is called busy", "Errors/Unavailable", swapError(interlock.ErrUnavailable, interlock.ErrBusy)},
	{"a timeout hides its context", "Errors/Deadline", swapError(context.DeadlineExceeded, interlock.ErrBusy)},
	{"a timeout hides its reason", "Errors/Deadline", swapError(context.DeadlineExceeded, context.DeadlineExceeded)},
	{"no deadlock detection", "Errors/Deadlock", inRequest(func(r *request) { r.ctx = valueless{r.ctx} })},

	{"Unlock obeys cancellation", "Unlock/IgnoresCancellation", inUnlock(func(ctx context.Context, l interlock.Lease) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return l.Unlock(ctx)
	})},
	{"Unlock hides a loss", "Unlock/AfterMaxHold", inUnlock(hideLoss)},
	{"a second Unlock fails", "Unlock/Twice", inUnlock(func(ctx context.Context, l interlock.Lease) error {
		if errors.Is(l.Err(), interlock.ErrReleased) {
			return interlock.ErrLost
		}
		return l.Unlock(ctx)
	})},
	{"Unlock returns early", "Unlock/FreesAtOnce", inDriver(func(h *hookedDriver, d driver.Driver) {
		h.release = func(ctx context.Context, refs []driver.Ref) ([]driver.Result, error) {
			refs = slices.Clone(refs)
			time.AfterFunc(time.Millisecond, func() { _, _ = d.Release(ctx, refs) })
			return answerAll(driver.Released)(ctx, refs)
		}
	})},
	{"lease ends with Lock's context", "Unlock/LockContextBoundsOnlyTheWait", inLease(unlockWithContext)},

	{"Do's key is released at cancellation", "Do/HoldsAfterCancellation", inLease(unlockWithContext)},
	{"Do hides a loss", "Do/ReportsMaxHold", inUnlock(hideLoss)},
	{"context lacks values", "Do/HoldsWhileFnRuns", inLease(func(l *hookedLease, _ request) { l.ctx = valueless{l.ctx} })},

	{"case is folded", "Keys/CaseAndBlanks", inKey(strings.ToLower)},
	{"blanks are trimmed", "Keys/CaseAndBlanks", inKey(strings.TrimSpace)},
	{"keys must be UTF-8", "Keys/Bytes", inKey(func(k string) string { return strings.ToValidUTF8(k, "?") })},
	{"escapes collide", "Keys/Nested", inKey(strings.NewReplacer("/", "%2F").Replace)},
	{"keys are cut short", "Keys/Longest", inKey(func(k string) string { return k[:min(len(k), 511)] })},
	{"long keys are accepted", "Keys/Invalid", inKey(func(k string) string { return k[:min(len(k), 512)] })},

	{"Close does nothing", "NothingPilesUp/CloseEndsEverything", inLocker(func(l *hookedLocker) {
		l.close = func() error {
			time.AfterFunc(10*bubbleTTL, func() { l.Locker.Close() })
			return nil
		}
	})},
	{"Close does not wait for Do", "NothingPilesUp/CloseWaitsForDo", inRequest(func(r *request) { r.Scoped = false })},
	{"a goroutine outlives Close", "NothingPilesUp/CloseLeavesNoGoroutine", inLocker(func(*hookedLocker) {
		go func() { time.Sleep(10 * bubbleTTL) }()
	})},
	{"entries outlive Unlock", "NothingPilesUp/IdleKeys", inDriver(func(h *hookedDriver, _ driver.Driver) {
		h.release = answerAll(driver.Released)
	})},

	{"Shared is ignored", "Shared/ReadersCoexist", inRequest(func(r *request) { r.Shared = false })},
	{"Wait is ignored", "Wait/BoundsTheWait", inRequest(func(r *request) { r.Wait = 0 })},
	{"Wait bounds the hold", "Wait/SparesTheWork", inRequest(func(r *request) { r.MaxHold = r.Wait })},
	{"MaxHold is ignored", "MaxHold/EndsTheLease", inRequest(func(r *request) { r.MaxHold = 0 })},
	{"Note is cut at NUL", "Note/IsKeptAsGiven", build{driver: onRequest(func(r *driver.Request) { r.Note, _, _ = strings.Cut(r.Note, "\x00") })}},
	{"Reentrant is ignored", "Reentrant/Nests", inRequest(func(r *request) { r.Reentrant = false })},

	{"labels are dropped", "Extended/ListAfterHandOver", inDriver(func(h *hookedDriver, _ driver.Driver) { h.noLabels = true })},
	{"the floor is not raised", "Extended/Floor", inDriver(func(h *hookedDriver, d driver.Driver) {
		h.raise = func(ctx context.Context, name string, _ int64) (int64, error) { return d.Raise(ctx, name, 0) }
	})},
	{"Raise reads and then writes", "Extended/Raise", inDriver(func(h *hookedDriver, d driver.Driver) {
		h.raise = func(ctx context.Context, name string, n int64) (int64, error) {
			defer func() { time.Sleep(time.Millisecond); _, _ = d.Raise(ctx, name, n) }()
			return d.Raise(ctx, name, 0)
		}
	})},
}

// networkPlants need real sockets, and so real time.
var networkPlants = []plant{
	{"the lease clock has no margin", "HolderHearsFirst/Partition", inDriver(func(h *hookedDriver, d driver.Driver) {
		h.renew = editing(d.Renew, func(_ driver.Ref, r *driver.Result) { r.Expires = time.Now().Add(2 * remoteTTL) })
		h.acquire = editing(d.Acquire, func(_ driver.Request, r *driver.Result) { r.Expires = time.Now().Add(2 * remoteTTL) })
	})},
	{"a lost reply is called busy", "FailedCall/LostReplyToTryLock", inDriver(func(h *hookedDriver, d driver.Driver) {
		h.acquire = func(ctx context.Context, reqs []driver.Request) ([]driver.Result, error) {
			if results, err := d.Acquire(ctx, reqs); err == nil {
				return results, nil
			}
			return slices.Repeat([]driver.Result{{Status: driver.Busy}}, len(reqs)), nil
		}
	})},
	{"waiters pester the store", "NothingPilesUp/RequestRate", inDriver(func(h *hookedDriver, d driver.Driver) {
		h.wait = func(ctx context.Context, _ driver.Ref) driver.Result {
			pester(ctx, d.(*remoteDriver))
			return driver.Result{}
		}
	})},
}

// pester sends requests that are cheap and concurrent, so that even a starved
// machine gets through far too many.
func pester(ctx context.Context, d *remoteDriver) {
	var askers sync.WaitGroup
	defer askers.Wait()
	for range 16 {
		askers.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
				if resp, err := d.web.Head(d.url); err == nil {
					resp.Body.Close()
				}
			}
		})
	}
}

func answerAll(s driver.Status) batchFunc[driver.Ref] {
	return func(_ context.Context, refs []driver.Ref) ([]driver.Result, error) {
		return slices.Repeat([]driver.Result{{Status: s}}, len(refs)), nil
	}
}

func swapError(from, to error) build {
	return inError(func(err error) error {
		if errors.Is(err, from) {
			return to
		}
		return err
	})
}

type valueless struct{ context.Context }

func (valueless) Value(any) any { return nil }

// shareHolds takes a Locker for one holder, as a session lock does.
func shareHolds(l *hookedLocker) {
	var held sync.Map
	l.lock = func(r request) (interlock.Lease, error) {
		if lease, ok := held.Load(r.key); ok && lease.(interlock.Lease).Err() == nil {
			return lease.(interlock.Lease), nil
		}
		lease, err := r.send()
		if err == nil {
			held.Store(r.key, lease)
		}
		return lease, err
	}
}

func hearLate(l *hookedLease, _ request) {
	sound := l.ctx
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(sound))
	l.ctx = ctx
	context.AfterFunc(sound, func() {
		time.Sleep(bubbleTTL / 10)
		cancel(context.Cause(sound))
	})
}

func hideLoss(ctx context.Context, l interlock.Lease) error {
	if err := l.Unlock(ctx); !errors.Is(err, interlock.ErrLost) {
		return err
	}
	return nil
}

func unlockWithContext(l *hookedLease, r request) {
	context.AfterFunc(r.ctx, func() { _ = l.Unlock(r.ctx) })
}

// poll waits by trying again and again, ever more slowly.
func poll(r request) (interlock.Lease, error) {
	try := r
	try.Try = true
	for pause := 7 * time.Millisecond; ; pause += pause / 4 {
		lease, err := try.send()
		if r.Try || !errors.Is(err, interlock.ErrBusy) {
			return lease, err
		}
		select {
		case <-time.After(pause):
		case <-r.ctx.Done():
			return nil, errors.Join(r.ctx.Err(), err)
		}
	}
}

// abandon returns when its context ends, but leaves the call running.
func abandon(r request) (interlock.Lease, error) {
	var lease interlock.Lease
	ctx, done := r.ctx, make(chan error, 1)
	r.ctx = context.WithoutCancel(ctx)
	go func() {
		var err error
		lease, err = r.send()
		done <- err
	}()
	select {
	case err := <-done:
		return lease, err
	case <-ctx.Done():
		return nil, errors.Join(ctx.Err(), interlock.ErrBusy)
	}
}

func mustCatch(t *testing.T, h conformance.Harness, name string) {
	t.Helper()
	r, err := conformance.CheckOne(t.Context(), h, name)
	if t.Log(r.Detail); err != nil || r.Status != conformance.Failed {
		t.Errorf("%s: got %q, %v; want it to fail", name, r.Status, err)
	}
}

func TestPlantedFaultsAreCaught(t *testing.T) {
	for _, p := range plants {
		t.Run(p.fault, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				store := new(memory.Store)
				h := p.inMemory(store)
				h.Outage = func() func() {
					store.SetDown(true)
					return func() { store.SetDown(false) }
				}
				mustCatch(t, h, p.caughtBy)
				time.Sleep(20 * bubbleTTL) // for what the fault left running
			})
		})
	}
}

func TestPlantedNetworkFaultsAreCaught(t *testing.T) {
	t.Parallel()
	for _, p := range networkPlants {
		t.Run(p.fault, func(t *testing.T) { mustCatch(t, p.remote(startServer(t)), p.caughtBy) })
	}
}

func TestPlantedHarnessFaultsAreCaught(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		h := build{}.inMemory(new(memory.Store))
		h.OpenStrict = h.Open
		mustCatch(t, h, "Order/Strict")

		h.Password = wrongPassword
		for _, err := range []error{interlock.ErrUnavailable, fmt.Errorf("%w for user:%s", interlock.ErrDenied, h.Password)} {
			h.OpenDenied = func(context.Context) (interlock.Locker, error) { return nil, err }
			mustCatch(t, h, "Errors/Denied")
		}
	})
}
