package interlock

import (
	"context"
	"fmt"
	"time"
)

func (e *engine) Close() error { return e.closeOnce() }

func (e *engine) shutDown() error {
	began, ttl := time.Now(), e.ttl()
	// The last part of the time allowed is kept for closing the driver.
	closeBy := began.Add(patience(ttl) - ttl/20)
	e.closeBy.Store(&closeBy)
	e.endEverything()
	e.markClose()

	var err error
	select {
	case <-e.settled:
	case <-time.After(time.Until(closeBy)):
		err = fmt.Errorf("interlock: close: %w, or work under a lock is still running; %d keys are left to expire",
			ErrUnavailable, e.abandonRest())
	}
	e.kill()
	e.workers.Wait()
	if e.watchdog != nil { // nothing is held now, so nothing sets it again
		e.watchdog.Stop()
	}
	if closeErr := e.closeStore(max(patience(ttl)-time.Since(began), ttl/40)); closeErr != nil && err == nil {
		err = fmt.Errorf("interlock: close: %w", storeError(closeErr))
	}
	return err
}

// endEverything fails the waiters and ends the leases. A lease whose holder has
// yet to stop, under Do or after a loss, stays on its claim for now.
func (e *engine) endEverything() {
	e.mu.Lock()
	defer e.unlock()
	e.closed = true
	for _, ln := range e.lines {
		e.dismissAll(ln, ErrClosed)
		for c := range ln.held.All() {
			for l := range c.leases.All() {
				l.endAndReport(ErrClosed)
				if !l.scoped && l.loss == nil {
					l.leaveQuietly()
				}
			}
		}
	}
	e.markSettled(0)
}

// abandonRest gives up on claims that are still held, and counts all that are unsettled.
func (e *engine) abandonRest() int {
	e.mu.Lock()
	defer e.unlock()
	for _, ln := range e.lines {
		for c := range ln.held.All() {
			e.lose(c, errAbandoned)
		}
	}
	return e.unsettled
}

// markSettled notes that n claims have nothing left in the store.
func (e *engine) markSettled(n int) {
	e.unsettled -= n
	if e.closed && e.unsettled == 0 {
		select {
		case <-e.settled:
		default:
			close(e.settled)
		}
	}
}

func (e *engine) closeStore(within time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), within)
	defer cancel()
	return e.store.Close(ctx)
}
