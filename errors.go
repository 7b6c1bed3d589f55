package interlock

import (
	"errors"
	"fmt"

	"github.com/interlock-go/interlock/driver"
)

// Errors to test for with errors.Is.
var (
	// ErrBusy means that the key is held or contended. It never means an outage.
	ErrBusy = errors.New("lock is busy")
	// ErrLost means that a lease ended without being unlocked.
	ErrLost = errors.New("lock lost")
	// ErrReleased is the cause of a lease's end after Unlock.
	ErrReleased = errors.New("lock released")
	// ErrUnavailable means that the store did not answer, or cannot grant for now.
	ErrUnavailable = driver.ErrUnavailable
	// ErrDenied means wrong credentials or missing rights.
	ErrDenied = driver.ErrDenied
	// ErrDeadlock means that a key was asked for under a context from its own lease.
	ErrDeadlock = errors.New("deadlock: this context already holds the key")
	// ErrInvalidKey means that a key is empty or longer than 512 bytes.
	ErrInvalidKey = errors.New("invalid key")
	// ErrUnsupported means that the store cannot do what was asked, or not safely.
	ErrUnsupported = driver.ErrUnsupported
	// ErrClosed means that the Locker has been closed.
	ErrClosed = errors.New("locker closed")
	// ErrConfig means that a URL, parameter, option or argument is wrong in itself.
	ErrConfig = driver.ErrConfig
	// ErrOverloaded means that the Locker has reached its limit on waiters. It
	// also matches ErrUnavailable.
	ErrOverloaded = fmt.Errorf("%w: too many calls are waiting", ErrUnavailable)
)

// A keyError says which call failed. It formats lazily, since a busy TryLock is
// routine and its text is seldom read.
type keyError struct {
	op, key string
	err     error
}

func (e *keyError) Error() string { return fmt.Sprintf("interlock: %s %q: %v", e.op, e.key, e.err) }
func (e *keyError) Unwrap() error { return e.err }

func checkKey(key string) error {
	if key == "" || len(key) > driver.MaxKey {
		return fmt.Errorf("interlock: %w: it has %d bytes; use 1 to %d", ErrInvalidKey, len(key), driver.MaxKey)
	}
	return nil
}

// storeError makes a driver's error match ErrUnavailable, unless it is of
// another kind. It hides the engine's own timeouts from errors.Is, so that a
// context error always means the caller's context.
func storeError(err error) error {
	switch {
	case errors.Is(err, ErrDenied), errors.Is(err, ErrUnsupported), errors.Is(err, ErrConfig):
		return err
	case errors.Is(err, ErrUnavailable):
		return outageError(err.Error())
	default:
		return outageError(ErrUnavailable.Error() + ": " + err.Error())
	}
}

type outageError string

func (e outageError) Error() string { return string(e) }
func (outageError) Unwrap() error   { return ErrUnavailable }
