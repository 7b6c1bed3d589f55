package interlock

import (
	"fmt"
	"time"

	"github.com/interlock-go/interlock/driver"
)

// A LockOption changes one call to Lock, TryLock or Do.
type LockOption func(*LockConfig)

// LockConfig is the sum of a call's options, for wrappers and other Lockers to read.
type LockConfig struct {
	Shared    bool
	Try       bool          // do not wait for a holder
	Wait      time.Duration // zero is no bound
	MaxHold   time.Duration // zero is no bound
	Note      string
	Reentrant bool
	Scoped    bool // set by Do: Unlock follows once the work stops, so Close waits for it
}

// NewLockConfig applies opts in order.
func NewLockConfig(opts ...LockOption) LockConfig {
	if len(opts) == 0 {
		return LockConfig{} // spares the allocation below
	}
	var c LockConfig
	for _, opt := range opts {
		opt(&c)
	}
	return c
}

// Shared asks for a read lock, which conflicts only with exclusive ones.
func Shared() LockOption { return func(c *LockConfig) { c.Shared = true } }

// Wait bounds the wait for the key, and not the work that Do then runs. With
// zero or less, the call is a TryLock.
func Wait(d time.Duration) LockOption {
	return func(c *LockConfig) { c.Wait, c.Try = max(d, 0), d <= 0 }
}

// MaxHold makes the lease end with ErrLost after d, so that a hung holder cannot
// keep the key for ever. The key is freed TTL/5 later, or at Unlock.
func MaxHold(d time.Duration) LockOption { return func(c *LockConfig) { c.MaxHold = d } }

// Note says why the key is held, in up to 1,024 bytes. Status shows it.
func Note(text string) LockOption { return func(c *LockConfig) { c.Note = text } }

// Reentrant lets a call nest under a context that comes from a lease on the same
// key and Locker. The leases share a token, and the key is freed when all have
// been unlocked. An exclusive lease cannot nest in a shared one.
func Reentrant() LockOption { return func(c *LockConfig) { c.Reentrant = true } }

func (c *LockConfig) check() error {
	switch {
	case len(c.Note) > driver.MaxNote:
		return fmt.Errorf("%w: the note has %d bytes; the most is %d", ErrConfig, len(c.Note), driver.MaxNote)
	case c.MaxHold < 0:
		return fmt.Errorf("%w: MaxHold is %v; use a positive duration, or 0 for no bound", ErrConfig, c.MaxHold)
	}
	return nil
}
