package driver

import (
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"strings"
	"time"
)

// Defaults and bounds of the common settings.
const (
	DefaultTTL        = 10 * time.Second
	MinTTL            = 100 * time.Millisecond
	MaxTTL            = 24 * time.Hour
	DefaultNamespace  = "interlock"
	MaxNamespace      = 128
	DefaultMaxWaiters = 250_000
)

// A Trait is a guarantee that a configuration can require.
type Trait string

// The traits, as in [Guarantees].
const (
	Fleet   Trait = "fleet"
	Durable Trait = "durable"
	Fair    Trait = "fair"
)

// Has reports whether g includes t.
func (g Guarantees) Has(t Trait) bool {
	return t == Fleet && g.Fleet || t == Durable && g.Durable || t == Fair && g.Fair
}

// Config holds the settings that every backend shares. A driver reads TTL,
// Namespace and its own Params; the engine deals with the rest.
type Config struct {
	TTL time.Duration
	// Namespace is empty, or names of letters, digits and -_.: joined by slashes.
	Namespace  string
	Owner      string
	Strict     bool
	Require    []Trait
	MinToken   int64
	MaxWaiters int
	Lazy       bool
	Logger     *slog.Logger
	Observers  []Observer
	Params     Params
}

// NewConfig returns the default settings.
func NewConfig() *Config {
	host, _ := os.Hostname() // the pid alone will do
	return &Config{
		TTL:        DefaultTTL,
		Namespace:  DefaultNamespace,
		Owner:      fmt.Sprintf("%s:%d", host, os.Getpid()),
		MaxWaiters: DefaultMaxWaiters,
	}
}

// Resolve moves the common parameters from Params into their fields, and checks
// every field.
func (c *Config) Resolve() error {
	p := &c.Params
	c.TTL = p.Duration("ttl", c.TTL)
	c.Namespace = strings.Trim(p.String("namespace", c.Namespace), "/")
	c.Owner = p.String("owner", c.Owner)
	c.MinToken = p.Int("min_token", c.MinToken)
	c.MaxWaiters = int(p.Int("max_waiters", int64(c.MaxWaiters)))
	if order := p.Choice("order", "", "turns", "strict"); order != "" {
		c.Strict = order == "strict"
	}
	if connect := p.Choice("connect", "", "eager", "lazy"); connect != "" {
		c.Lazy = connect == "lazy"
	}
	for name := range strings.FieldsFuncSeq(p.String("require", ""), isListSeparator) {
		c.Require = append(c.Require, Trait(strings.ToLower(name)))
	}
	if p.err != nil {
		return p.err
	}
	return c.check()
}

func isListSeparator(r rune) bool { return r == ',' || r == ' ' }

var namespaceName = regexp.MustCompile(`^\.*[\w:-][\w.:-]*$`)

func (c *Config) check() error {
	switch {
	case c.TTL < MinTTL || c.TTL > MaxTTL:
		return configErrorf("ttl is %v; use %v to %v", c.TTL, MinTTL, MaxTTL)
	case len(c.Namespace) > MaxNamespace:
		return configErrorf("namespace has %d bytes; the most is %d", len(c.Namespace), MaxNamespace)
	case len(c.Owner) > MaxOwner:
		return configErrorf("owner has %d bytes; the most is %d", len(c.Owner), MaxOwner)
	case c.MinToken < 0 || c.MinToken > maxMinToken:
		return configErrorf("min_token is %d; use 0 to %d", c.MinToken, int64(maxMinToken))
	case c.MaxWaiters < 1:
		return configErrorf("max_waiters is %d; use 1 or more", c.MaxWaiters)
	}
	for name := range strings.SplitSeq(c.Namespace, "/") {
		if c.Namespace != "" && !namespaceName.MatchString(name) {
			return configErrorf("namespace %q: use letters, digits and -_.: with / between names", c.Namespace)
		}
	}
	for _, t := range c.Require {
		if t != Fleet && t != Durable && t != Fair {
			return configErrorf("require: unknown guarantee %q; use fleet, durable or fair", t)
		}
	}
	return nil
}

// maxMinToken leaves room for decades of tokens below MaxToken.
const maxMinToken = MaxToken - 1<<50

func configErrorf(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrConfig, fmt.Errorf(format, args...))
}
