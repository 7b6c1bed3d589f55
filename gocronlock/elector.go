package gocronlock

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/go-co-op/gocron/v2"

	"github.com/interlock-go/interlock"
)

// ErrNotLeader is why an Elector skips a job while it does not lead.
var ErrNotLeader = errors.New("this scheduler is not the leader")

// An Elector is a gocron.Elector that campaigns from NewElector until Close.
type Elector struct {
	term   atomic.Pointer[interlock.Lease] // the latest
	resign context.CancelFunc
	done   chan struct{}
	err    error // why the campaign ended; set before done is closed
}

var _ gocron.Elector = (*Elector)(nil)

// NewElector starts campaigning for key, as [interlock.Lead] does.
func NewElector(l interlock.Locker, key string, opts ...interlock.LockOption) *Elector {
	ctx, resign := context.WithCancel(context.Background())
	e := &Elector{resign: resign, done: make(chan struct{})}
	go func() {
		defer close(e.done)
		e.err = interlock.Lead(ctx, l, key, func(ctx context.Context, lease interlock.Lease) error {
			e.term.Store(&lease)
			<-ctx.Done()
			return context.Cause(ctx)
		}, opts...)
	}()
	return e
}

// IsLeader returns nil while this Elector leads, with no round trip. Its error
// matches ErrNotLeader, and whatever ended the campaign if something has.
func (e *Elector) IsLeader(context.Context) error {
	if term := e.term.Load(); term != nil && (*term).Err() == nil {
		return nil
	}
	select {
	case <-e.done:
		return errors.Join(ErrNotLeader, e.err)
	default:
		return ErrNotLeader
	}
}

// Close resigns, and returns the error if the campaign had failed by itself.
// Shut the scheduler down first, so that its jobs have returned.
func (e *Elector) Close() error {
	e.resign()
	if <-e.done; errors.Is(e.err, context.Canceled) {
		return nil
	}
	return e.err
}
