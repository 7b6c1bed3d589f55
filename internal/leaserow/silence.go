package leaserow

import (
	"context"
	"errors"
	"sync"
	"time"
)

// dropGap keeps a server that is merely slow from having its load raised by reconnections.
const dropGap = 30 * time.Second

// Silence decides when a pool drops its idle connections. After a failover they
// may all be silent, and finding that out one by one would outlast a lease.
type Silence struct {
	mu      sync.Mutex
	dropped time.Time
}

// Suspect reports whether a call's error is a reason to drop them now.
func (s *Silence) Suspect(err error) bool {
	if !errors.Is(err, context.DeadlineExceeded) {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.dropped) < dropGap {
		return false
	}
	s.dropped = time.Now()
	return true
}
