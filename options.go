package interlock

import (
	"log/slog"
	"time"

	"github.com/interlock-go/interlock/driver"
)

// An Option configures a Locker. Where a URL has the same parameter, the URL wins.
type Option func(*driver.Config)

// WithTTL asks for leases that outlive a dead holder by d. The default is 10s.
func WithTTL(d time.Duration) Option { return func(c *driver.Config) { c.TTL = d } }

// WithNamespace keeps keys apart from those of other namespaces. The default is
// "interlock".
func WithNamespace(name string) Option { return func(c *driver.Config) { c.Namespace = name } }

// WithOwner names this Locker in status. The default is the host and process id.
func WithOwner(name string) Option { return func(c *driver.Config) { c.Owner = name } }

// WithStrictOrder serves every single waiter in arrival order, where by default
// Lockers take turns. It needs a Fair store, and is much slower on a hot key.
func WithStrictOrder() Option { return func(c *driver.Config) { c.Strict = true } }

// WithMinToken keeps every token at or above n.
func WithMinToken(n int64) Option { return func(c *driver.Config) { c.MinToken = n } }

// WithMaxWaiters sets how many calls may wait at once before further ones get
// ErrOverloaded. The default is 250,000.
func WithMaxWaiters(n int) Option { return func(c *driver.Config) { c.MaxWaiters = n } }

// WithLazyConnect lets a Locker open while its store is down. The store is then
// checked at first use.
func WithLazyConnect() Option { return func(c *driver.Config) { c.Lazy = true } }

// A Trait is a guarantee that can be required.
type Trait = driver.Trait

// The traits, as in [Guarantees].
const (
	Fleet   = driver.Fleet
	Durable = driver.Durable
	Fair    = driver.Fair
)

// Require refuses a store that lacks any of traits, with ErrUnsupported. A URL
// can add to them but not take any away.
func Require(traits ...Trait) Option {
	return func(c *driver.Config) { c.Require = append(c.Require, traits...) }
}

// WithLogger logs losses as errors, store failures as warnings, and each lock at
// debug level. Without it a Locker is silent.
func WithLogger(logger *slog.Logger) Option { return func(c *driver.Config) { c.Logger = logger } }

// WithObserver adds a receiver of the Locker's events.
func WithObserver(o driver.Observer) Option {
	return func(c *driver.Config) { c.Observers = append(c.Observers, o) }
}

// WithParam sets any URL parameter, such as one of a backend's own.
func WithParam(name, value string) Option {
	return func(c *driver.Config) { c.Params.Set(name, value) }
}
