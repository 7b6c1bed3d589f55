package otellock

import (
	"errors"

	"go.opentelemetry.io/otel/metric"
)

type instruments struct {
	wait, hold, renewals          metric.Float64Histogram
	waiters, held                 metric.Int64UpDownCounter
	losses, storeErrors, switches metric.Int64Counter
	breaker                       metric.Int64Gauge
}

func newInstruments(meter metric.Meter) (instruments, error) {
	var failed error
	seconds := func(name, description string) metric.Float64Histogram {
		h, err := meter.Float64Histogram(name, metric.WithDescription(description), metric.WithUnit("s"),
			metric.WithExplicitBucketBoundaries(.0001, .0003, .001, .003, .01, .03, .1, .3, 1, 3, 10, 30, 100, 300, 1000, 3000))
		failed = errors.Join(failed, err)
		return h
	}
	level := func(name, description string) metric.Int64UpDownCounter {
		c, err := meter.Int64UpDownCounter(name, metric.WithDescription(description))
		failed = errors.Join(failed, err)
		return c
	}
	count := func(name, description string) metric.Int64Counter {
		c, err := meter.Int64Counter(name, metric.WithDescription(description))
		failed = errors.Join(failed, err)
		return c
	}
	breaker, err := meter.Int64Gauge("interlock.breaker.state", metric.WithDescription("A store's breaker: 0 closed, 1 half-open, 2 open."))
	all := instruments{
		wait:        seconds("interlock.wait.duration", "Time spent asking for a lock, by outcome."),
		hold:        seconds("interlock.hold.duration", "Time that a lease lasted, by outcome."),
		renewals:    seconds("interlock.renewal.duration", "Time that renewing a Locker's leases took."),
		waiters:     level("interlock.waiters", "Calls that are waiting for a lock."),
		held:        level("interlock.leases", "Leases that are held."),
		losses:      count("interlock.losses", "Leases that ended without being unlocked."),
		storeErrors: count("interlock.store.errors", "Calls to a store that failed, by operation."),
		switches:    count("interlock.switches", "Times that a fallback made a store the active one."),
		breaker:     breaker,
	}
	return all, errors.Join(failed, err)
}
