package faultproxy

import (
	"context"
	"time"
)

// sleepCoarsely waits on the runtime's timers, which an idle program rounds up
// to a millisecond.
func sleepCoarsely(ctx context.Context, d time.Duration) {
	if d <= 0 {
		return
	}
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
