package interlock_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/interlock-go/interlock/driver"
)

var errReset = errors.New("connection reset")

// A fate is what the network does to one call.
type fate struct {
	there, back time.Duration // delays of the request and of the reply
	dropRequest bool
	dropReply   bool
	denied      bool          // the store refuses the login
	reset       bool          // the caller gets an error in place of silence
	echo        time.Duration // if set, a copy of the request arrives this much later
}

// A link is a driver behind a simulated network.
type link struct {
	driver.Driver
	inTransit atomic.Int32

	mu     sync.Mutex
	decide func(op string) fate
	calls  map[string]int
}

func newLink(d driver.Driver) *link {
	l := &link{Driver: d, calls: map[string]int{}}
	l.set(nil)
	return l
}

// set changes how calls fare. With nil they are instant.
func (l *link) set(decide func(op string) fate) {
	if decide == nil {
		decide = func(string) fate { return fate{} }
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.decide = decide
}

func (l *link) always(f fate) { l.set(func(string) fate { return f }) }

// once applies f to the next call of op alone.
func (l *link) once(op string, f fate) {
	l.set(func(this string) (next fate) {
		if this == op {
			next, f = f, fate{}
		}
		return next
	})
}

func (l *link) fate(op string) fate {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls[op]++
	return l.decide(op)
}

// drain returns once every request has been delivered.
func (l *link) drain() {
	for l.inTransit.Load() > 0 {
		time.Sleep(time.Millisecond)
	}
}

func (l *link) count(op string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.calls[op]
}

func (l *link) Acquire(ctx context.Context, reqs []driver.Request) ([]driver.Result, error) {
	return carry(ctx, l, "acquire", l.Driver.Acquire, reqs)
}

func (l *link) Renew(ctx context.Context, refs []driver.Ref) ([]driver.Result, error) {
	return carry(ctx, l, "renew", l.Driver.Renew, refs)
}

func (l *link) Release(ctx context.Context, refs []driver.Ref) ([]driver.Result, error) {
	return carry(ctx, l, "release", l.Driver.Release, refs)
}

func (l *link) Label(ctx context.Context, labels []driver.Label) error {
	return l.Driver.(driver.Labeler).Label(ctx, labels)
}

func (l *link) Wait(ctx context.Context, ref driver.Ref) driver.Result {
	pushed := l.Driver.Wait(ctx, ref)
	if ctx.Err() != nil {
		return pushed
	}
	var arrival <-chan time.Time
	if f := l.fate("push"); !f.dropReply && !f.dropRequest {
		arrival = time.After(f.back)
	}
	select {
	case <-arrival:
		return pushed
	case <-ctx.Done():
		return driver.Result{}
	}
}

// carry delivers a request whether or not its caller is still waiting.
func carry[T any](ctx context.Context, l *link, op string, call func(context.Context, []T) ([]driver.Result, error), items []T) ([]driver.Result, error) {
	f, items := l.fate(op), slices.Clone(items)
	if f.denied {
		return nil, driver.ErrDenied
	}
	type reply struct {
		results []driver.Result
		err     error
	}
	replies := make(chan reply, 1)
	if f.reset {
		replies <- reply{err: errReset}
	}
	l.inTransit.Add(1)
	go func() {
		defer l.inTransit.Add(-1)
		if time.Sleep(f.there); f.dropRequest {
			return
		}
		results, err := call(context.Background(), items)
		if time.Sleep(f.back); !f.dropReply && !f.reset {
			replies <- reply{results, err}
		}
		if f.echo > 0 {
			time.Sleep(f.echo)
			_, _ = call(context.Background(), items) // nobody hears this answer
		}
	}()
	select {
	case r := <-replies:
		return r.results, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// stormy delays, drops and repeats calls at random, and now and then cuts the
// link, in one direction or both, for up to two TTLs.
func stormy(rng *rand.Rand) func(string) fate {
	upTo := func(d time.Duration) time.Duration { return time.Duration(rng.Int64N(int64(d))) }
	var cut fate
	var cutUntil time.Time
	return func(string) fate {
		if time.Now().Before(cutUntil) {
			return cut
		}
		f := fate{there: upTo(5 * time.Millisecond), back: upTo(5 * time.Millisecond)}
		switch rng.IntN(50) {
		case 0:
			f.dropRequest = true
		case 1:
			f.dropReply = true
		case 2:
			f.reset, f.there = true, upTo(ttl)
		case 3:
			f.there = upTo(ttl * 3 / 2)
		case 4:
			f.back = upTo(ttl * 3 / 2)
		case 5:
			f.dropReply, f.echo = true, upTo(ttl)
		case 6:
			cut = []fate{{dropRequest: true}, {dropReply: true}, {dropRequest: true, reset: true}}[rng.IntN(3)]
			cutUntil = time.Now().Add(upTo(2 * ttl))
		}
		return f
	}
}
