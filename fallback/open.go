package fallback

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
)

func init() {
	driver.RegisterWrapper("fallback", open)
	driver.RegisterWrapper("both", open)
}

// AllowOverlap is overlap=allow: each process falls back by itself, so two can
// hold one key. It is for work where running twice only wastes effort.
func AllowOverlap() interlock.Option { return interlock.WithParam("overlap", "allow") }

func configErrorf(format string, args ...any) error {
	return fmt.Errorf("%w: %w", driver.ErrConfig, fmt.Errorf(format, args...))
}

func errListedTwice(a, b *store) error {
	return configErrorf("%v and %v are the same store, listed twice; list different ones", a, b)
}

func open(u *driver.URL, cfg *driver.Config) (driver.Driver, error) {
	l := &ledger{name: u.Scheme, cfg: cfg, claims: map[string]*claim{}, emitNow: newAlarm()}
	l.running, l.stop = context.WithCancel(context.Background())
	if err := l.assemble(u); err != nil {
		l.discardStores()
		return nil, err
	}
	var d interface {
		driver.Driver
		policy
	}
	switch l.mode {
	case modeFleet:
		d = newFleet(l)
	case modeBoth:
		d = &both{ledger: l, old: l.stores[0], next: l.stores[1]}
	default:
		d = &solo{ledger: l}
	}
	l.policy = d
	return d, nil
}

// discardStores closes stores that were never reached.
func (l *ledger) discardStores() {
	l.retire(context.Background())
	for _, s := range l.stores {
		_ = s.close(context.Background()) // the reason for refusing them matters more
	}
}

func (l *ledger) assemble(u *driver.URL) (err error) {
	if l.mode, err = readMode(u, &l.cfg.Params); err != nil {
		return err
	}
	var places []string
	for _, text := range u.Members {
		place, err := l.addStore(text)
		if err != nil {
			return fmt.Errorf("store %d: %w", len(places)+1, err)
		}
		if i := slices.Index(places, place); i >= 0 {
			return errListedTwice(l.stores[i], l.stores[len(places)])
		}
		places = append(places, place)
	}
	l.describe()
	if err := l.addBreakers(); err != nil {
		return err
	}
	if err := l.cfg.Params.Err(); err != nil {
		return err
	}
	if l.cfg.Strict && l.mode != modeBreaker {
		return fmt.Errorf("%w: %s:// keeps no one order across its stores; remove order=strict", driver.ErrUnsupported, l.name)
	}
	for _, s := range l.stores {
		if l.mode == modeFleet && !s.Info().Fleet && slices.ContainsFunc(l.stores, func(s *store) bool { return s.Info().Fleet }) {
			return fmt.Errorf("%w: %v is host-local, and cannot stand in for a fleet's store; replace it, or accept two holders with fallback://?overlap=allow",
				driver.ErrUnsupported, s)
		}
	}
	return nil
}

func readMode(u *driver.URL, p *driver.Params) (mode, error) {
	n := len(u.Members)
	switch {
	case len(u.Hosts) > 0 || u.Path != "" || u.User != "" || u.Password != "" || n == 0:
		return 0, configErrorf("%[1]s:// is followed by a blank and then its stores, as in %[1]s:// redis://a etcd://b", u.Scheme)
	case u.Scheme == "both" && n != 2:
		return 0, configErrorf("both:// has %d stores; list the old one and then the new one", n)
	case u.Scheme == "both":
		return modeBoth, nil
	case n > maxStores:
		return 0, configErrorf("fallback:// has %d stores; the most is %d", n, maxStores)
	}
	switch overlap := p.Choice("overlap", "deny", "deny", "allow") == "allow"; {
	case n == 1:
		return modeBreaker, nil
	case overlap:
		return modeOverlap, nil
	}
	return modeFleet, nil
}

// addStore returns where the store's keys are, as far as its URL can tell.
func (l *ledger) addStore(text string) (place string, err error) {
	u, err := driver.ParseURL(text)
	if err != nil {
		return "", err
	}
	if u.Scheme == "fallback" || u.Scheme == "both" {
		return "", configErrorf("%s:// cannot be nested; list the stores themselves", u.Scheme)
	}
	cfg := l.memberConfig()
	d, err := driver.Open(u, cfg)
	if err != nil {
		return "", err
	}
	s := &store{
		Driver: d, index: len(l.stores), backend: d.Info().Backend, namespace: cfg.Namespace,
		probeNow: newAlarm(), sweepNow: newAlarm(),
	}
	l.stores = append(l.stores, s)
	if _, labels := d.(driver.Labeler); !labels {
		l.unlabelled = true
	}
	l.adopt(cfg)
	if l.mode == modeFleet {
		err = l.addControl(s, u)
	}
	return fmt.Sprintf("%q %q %q %q", u.Scheme, slices.Sorted(slices.Values(u.Hosts)), u.Path, cfg.Namespace), err
}

// memberConfig makes the wrapper's settings the defaults of a store.
func (l *ledger) memberConfig() *driver.Config {
	cfg := driver.NewConfig()
	cfg.TTL, cfg.Namespace, cfg.Owner, cfg.MaxWaiters = l.cfg.TTL, l.cfg.Namespace, l.cfg.Owner, l.cfg.MaxWaiters
	cfg.Logger = l.cfg.Logger
	return cfg
}

// adopt applies a store's settings for the engine to the whole Locker, since
// there is only the one engine.
func (l *ledger) adopt(member *driver.Config) {
	cfg := l.cfg
	cfg.Owner, cfg.MaxWaiters, cfg.MinToken = member.Owner, member.MaxWaiters, max(cfg.MinToken, member.MinToken)
	cfg.Strict, cfg.Lazy = cfg.Strict || member.Strict, cfg.Lazy || member.Lazy
	cfg.Require = append(cfg.Require, member.Require...)
}

func (l *ledger) addControl(s *store, u *driver.URL) error {
	if most := driver.MaxNamespace - len(controlSuffix); len(s.namespace) > most {
		return configErrorf("namespace has %d bytes; behind fallback:// the most is %d", len(s.namespace), most)
	}
	control := *u
	control.Query = maps.Clone(u.Query)
	control.Query["namespace"] = s.namespace + controlSuffix
	d, err := driver.Open(&control, l.memberConfig())
	if err == nil {
		s.control, err = newControl(d, l.cfg.Owner)
	}
	return err
}

func (l *ledger) addBreakers() error {
	params := &l.cfg.Params
	if l.mode == modeBoth {
		params = &driver.Params{} // its breakers only report, so it takes no settings
	}
	settings, err := readBreaker(params, l.timing().ttl)
	if err != nil {
		return err
	}
	for _, s := range l.stores {
		s.breaker = newBreaker(settings, func(state BreakerState) {
			l.cfg.Emit(l.running, driver.Event{Kind: driver.EventBreaker, Backend: s.backend, Detail: string(state)})
		})
	}
	return nil
}
