package main

import (
	"context"
	"os"
	"os/signal"
	"sync"
	"syscall"
)

// interrupts turns the first signal that asks this process to end into the end
// of a context, so that it leaves the store tidy. A second one is not caught.
type interrupts struct {
	ctx context.Context // its cause is an exitError
	// stop ends the catching, and returns the cause if a signal came first.
	stop func() error
}

func catchInterrupts() *interrupts {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	for _, sig := range []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM} {
		if !signal.Ignored(sig) { // as under nohup
			signal.Notify(signals, sig)
		}
	}
	var watcher sync.WaitGroup
	watcher.Go(func() {
		if sig, caught := <-signals; caught {
			signal.Stop(signals)
			cancel(exitError{code: exitSignalled + int(sig.(syscall.Signal))})
		}
	})
	return &interrupts{ctx, sync.OnceValue(func() error {
		signal.Stop(signals)
		close(signals)
		watcher.Wait()
		return context.Cause(ctx)
	})}
}
