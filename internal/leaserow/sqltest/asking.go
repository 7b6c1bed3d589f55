package sqltest

import (
	"time"

	"github.com/interlock-go/interlock/driver"
)

// A crowd of waiters that each wrote to ask would queue for the row, and stall the holder.
func askingOnlyReads(s Site) {
	c, waiter := connect(s), request("k", false)
	c.acquire(driver.Granted, request("k", false))
	c.acquire(driver.Queued, waiter)
	defer s.Block("SELECT 1 FROM interlock_leases WHERE namespace = $ns AND name = 'k' FOR UPDATE")()
	c.acquire(driver.Queued, waiter)
}

// Otherwise a grant could come with too little of its TTL left to be of use.
func askingRenews(s Site) {
	const ttl = 4 * time.Second
	c, waiter := connect(s.With("ttl="+ttl.String())), request("k", false)
	connect(s).acquire(driver.Granted, request("k", false))
	c.acquire(driver.Queued, waiter)
	stored := s.Line("k")
	time.Sleep(ttl * 3 / 10)

	asked := time.Now()
	if left := c.acquire(driver.Queued, waiter).Expires.Sub(asked); left < ttl {
		s.T.Errorf("the entry has %v left", left)
	}
	if s.Line("k") == stored {
		s.T.Error("the line is as it was")
	}
}
