package zookeeper

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/go-zookeeper/zk"
	"golang.org/x/sync/errgroup"

	"github.com/interlock-go/interlock/internal/sleep"
)

// detach runs f, but returns when ctx ends, since the client's calls cannot be
// cancelled. f then goes on to record its outcome, and calls waits for it.
func detach[T any](ctx context.Context, calls *sync.WaitGroup, f func() (T, error)) (T, error) {
	var value, none T
	done := make(chan error, 1)
	calls.Go(func() {
		var err error
		value, err = f()
		done <- err
	})
	select {
	case err := <-done:
		return value, explain(err)
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// await runs wait, but returns when ctx ends.
func await(ctx context.Context, wait func()) {
	waiting, done := context.WithCancel(ctx)
	go func() {
		defer done()
		wait()
	}()
	<-waiting.Done()
}

// pipelineDepth stays well below the 1,000 requests at which a server throttles.
const pipelineDepth = 64

// pipelined calls f for every item at once, so that their requests share round
// trips. It returns the first error.
func pipelined[T any](items []T, f func(int, T) error) error {
	if len(items) == 1 {
		return f(0, items[0])
	}
	var group errgroup.Group
	group.SetLimit(pipelineDepth)
	for i, item := range items {
		group.Go(func() error { return f(i, item) })
	}
	return group.Wait()
}

// together commits one transaction for all items. One item can have it rejected,
// so then it tries smaller groups, until only the items at fault have failed.
func together[T any](items []T, commit func([]T) error, failed func(T, error)) {
	if len(items) == 0 {
		return
	}
	switch err := commit(items); {
	case err == nil:
	case len(items) > 1 && rejected(err):
		const ways = 8
		var groups sync.WaitGroup
		for group := range slices.Chunk(items, (len(items)+ways-1)/ways) {
			groups.Go(func() { together(group, commit, failed) })
		}
		groups.Wait()
	default:
		for _, item := range items {
			failed(item, err)
		}
	}
}

// A chore is background work that costs nothing while there is none.
type chore chan struct{}

func newChore() chore { return make(chore, 1) }

func (c chore) schedule() {
	select {
	case c <- struct{}{}:
	default:
	}
}

// run calls work a delay after each schedule, and again while it has more to do.
func (c chore) run(ctx context.Context, delay time.Duration, work func() (more bool)) {
	for {
		select {
		case <-c:
		case <-ctx.Done():
		}
		if !sleep.For(ctx, delay) {
			return
		}
		if work() {
			c.schedule()
		}
	}
}

// A watch fires when its node is deleted or the session ends. The client then
// closes it, so any number of goroutines can share one.
type watch <-chan zk.Event

func (w watch) fired() bool {
	select {
	case <-w:
		return true
	default:
		return false
	}
}
