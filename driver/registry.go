package driver

import (
	"maps"
	"slices"
	"strings"
	"sync"
)

// An Opener makes a Driver from a URL, without reaching the store: Ping does
// that. It reads its own parameters from cfg.Params, and returns cfg.Params.Err()
// before it starts anything.
type Opener func(u *URL, cfg *Config) (Driver, error)

type scheme struct {
	open    Opener
	wrapper bool
}

var registry = struct {
	sync.RWMutex
	schemes map[string]scheme
}{schemes: map[string]scheme{}}

// Register makes a lower-case scheme available to Open. It panics if the scheme
// is taken.
func Register(name string, open Opener) { register(name, scheme{open: open}) }

// RegisterWrapper is Register for a scheme whose URL is followed by others.
func RegisterWrapper(name string, open Opener) { register(name, scheme{open: open, wrapper: true}) }

func register(name string, s scheme) {
	registry.Lock()
	defer registry.Unlock()
	if _, taken := registry.schemes[name]; taken {
		panic("interlock: scheme " + name + " is registered twice")
	}
	registry.schemes[name] = s
}

// Schemes returns the registered schemes, sorted.
func Schemes() []string {
	registry.RLock()
	defer registry.RUnlock()
	return slices.Sorted(maps.Keys(registry.schemes))
}

// Open makes the Driver for u, after laying its parameters over cfg.
func Open(u *URL, cfg *Config) (Driver, error) {
	registry.RLock()
	s, found := registry.schemes[u.Scheme]
	registry.RUnlock()
	switch {
	case !found:
		return nil, configErrorf("unknown scheme %q; use one of [%s], or import its backend's package (github.com/interlock-go/interlock/all has them all)",
			u.Scheme, strings.Join(Schemes(), " "))
	case len(u.Members) > 0 && !s.wrapper:
		return nil, configErrorf("%s:// takes one URL; separate hosts with commas, or put fallback:// before several stores", u.Scheme)
	}
	for name, value := range u.Query {
		cfg.Params.Set(name, value)
	}
	if err := cfg.Resolve(); err != nil {
		return nil, err
	}
	return s.open(u, cfg)
}
