package fallback

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/sony/gobreaker/v2"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
)

// Breaker holds the settings of each store's circuit breaker. A breaker counts
// probes and requests for keys. A busy key is a success, and a caller that gives
// up is not counted. A zero field keeps its default.
type Breaker struct {
	// Failures in a row open the breaker. So do as many within Window, if they
	// are Ratio of its calls. The default is 5.
	Failures int
	Ratio    float64       // 0.5 by default
	Window   time.Duration // 2 x TTL by default
	Open     time.Duration // how long it stays open; TTL/2 by default
	Probes   int           // calls that must then succeed to close it; 3 by default
}

// WithBreaker sets the breakers of a fallback:// Locker, as its breaker_ parameters do.
func WithBreaker(b Breaker) interlock.Option {
	return func(cfg *driver.Config) {
		set := func(name string, given bool, value string) {
			if given {
				cfg.Params.Set(name, value)
			}
		}
		set("breaker_failures", b.Failures != 0, strconv.Itoa(b.Failures))
		set("breaker_ratio", b.Ratio != 0, fmt.Sprint(b.Ratio))
		set("breaker_window", b.Window != 0, b.Window.String())
		set("breaker_open", b.Open != 0, b.Open.String())
		set("breaker_probes", b.Probes != 0, strconv.Itoa(b.Probes))
	}
}

const maxBreakerCount = 1_000_000

func readBreaker(p *driver.Params, ttl time.Duration) (Breaker, error) {
	failures, probes := p.Int("breaker_failures", 5), p.Int("breaker_probes", 3)
	b := Breaker{
		Failures: int(failures),
		Ratio:    p.Ratio("breaker_ratio", 0.5),
		Window:   p.Duration("breaker_window", 2*ttl),
		Open:     p.Duration("breaker_open", ttl/2),
		Probes:   int(probes),
	}
	switch {
	case min(failures, probes) < 1 || max(failures, probes) > maxBreakerCount:
		return b, configErrorf("breaker_failures is %d and breaker_probes is %d; use 1 to %d", failures, probes, maxBreakerCount)
	case min(b.Window, b.Open) < time.Millisecond:
		return b, configErrorf("breaker_window is %v and breaker_open is %v; use 1ms or more", b.Window, b.Open)
	}
	return b, nil
}

// BreakerState says whether a breaker lets calls through.
type BreakerState string

// The states, which are also the Detail of a driver.EventBreaker.
const (
	Closed   BreakerState = "closed"
	Open     BreakerState = "open"
	HalfOpen BreakerState = "half-open"
)

type breaker struct {
	*gobreaker.TwoStepCircuitBreaker[struct{}]
	// A copy of the state, since an observer may ask while gobreaker holds its lock.
	latest atomic.Value
}

func newBreaker(settings Breaker, changed func(BreakerState)) *breaker {
	b := &breaker{}
	b.latest.Store(Closed)
	enough := uint32(settings.Failures)
	b.TwoStepCircuitBreaker = gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
		MaxRequests:  uint32(settings.Probes),
		Interval:     settings.Window,
		BucketPeriod: settings.Window / 10,
		Timeout:      settings.Open,
		ReadyToTrip: func(c gobreaker.Counts) bool {
			calls := float64(c.TotalFailures) + float64(c.TotalSuccesses)
			return c.ConsecutiveFailures >= enough || c.TotalFailures >= enough && float64(c.TotalFailures) >= settings.Ratio*calls
		},
		IsExcluded: func(err error) bool {
			return err != nil && (errors.Is(err, context.Canceled) || driver.IsPermanent(err))
		},
		OnStateChange: func(_ string, _, to gobreaker.State) {
			state := BreakerState(to.String())
			b.latest.Store(state)
			changed(state)
		},
	})
	return b
}

func (b *breaker) state() BreakerState { return b.latest.Load().(BreakerState) }

// count is Allow for a call that is made whatever the breaker says.
func (b *breaker) count() (done func(error)) {
	done, err := b.Allow()
	if err != nil {
		return func(error) {}
	}
	return done
}
