package redisnode

import (
	"context"
	"sync"

	goredis "github.com/redis/go-redis/v9"
)

// A Crew owns a driver's goroutines.
type Crew struct {
	ctx     context.Context
	dismiss context.CancelFunc

	mu      sync.Mutex // orders Go and Dismiss
	running sync.WaitGroup
}

// NewCrew returns a Crew with no goroutines yet.
func NewCrew() *Crew {
	c := &Crew{}
	c.ctx, c.dismiss = context.WithCancel(context.Background())
	return c
}

// Go starts work, whose context ends with Dismiss. After that it reports false.
func (c *Crew) Go(work func(context.Context)) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		return false
	}
	c.running.Go(func() { work(c.ctx) })
	return true
}

// Dismissed is closed once Dismiss has been called.
func (c *Crew) Dismissed() <-chan struct{} { return c.ctx.Done() }

// Dismiss tells the goroutines to end, calls hangUp to free those that are
// blocked on a connection, and waits for them for as long as ctx allows.
func (c *Crew) Dismiss(ctx context.Context, hangUp func() error) error {
	c.mu.Lock()
	c.dismiss()
	c.mu.Unlock()
	err := hangUp()
	done := make(chan struct{})
	go func() {
		c.running.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-ctx.Done(): // the rest end with their timeouts
	}
	return err
}

// Interruptible returns what work returns, or else as soon as ctx ends: go-redis
// does not notice a cancellation while it waits for a reply.
func Interruptible[T any](ctx context.Context, c *Crew, work func() (T, error)) (T, error) {
	var value, none T
	done := make(chan error, 1)
	started := c.Go(func(context.Context) {
		var err error
		value, err = work()
		done <- err
	})
	if !started {
		return none, goredis.ErrClosed
	}
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
