// Package otellock reports a Locker's work to OpenTelemetry, as metrics and
// spans. Keys are not metric attributes unless [Options.KeyClass] says so, since
// there may be any number of them.
package otellock

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
)

const scope = "github.com/interlock-go/interlock/otellock"

// Options says where to report. The zero value uses the global providers.
type Options struct {
	Meters  metric.MeterProvider
	Tracers trace.TracerProvider

	// KeyClass, if set, maps each key to one of a few names, which metrics then
	// carry as the attribute "class".
	KeyClass func(key string) string
}

// Instrument returns the option that makes a Locker report. One may serve many Lockers.
func Instrument(opts Options) (interlock.Option, error) {
	instruments, err := newInstruments(cmp.Or(opts.Meters, otel.GetMeterProvider()).Meter(scope))
	if err != nil {
		return nil, err
	}
	r := &reporter{instruments, cmp.Or(opts.Tracers, otel.GetTracerProvider()).Tracer(scope), opts.KeyClass}
	return interlock.WithObserver(r.observe), nil
}

type reporter struct {
	instruments
	tracer   trace.Tracer
	keyClass func(string) string
}

func (r *reporter) observe(ctx context.Context, e driver.Event) {
	switch e.Kind {
	case driver.EventRequested:
		r.waiters.Add(ctx, 1, r.about(e))
	case driver.EventAcquired, driver.EventFailed:
		r.waiters.Add(ctx, -1, r.about(e))
		if e.Kind == driver.EventAcquired {
			r.held.Add(ctx, 1, r.about(e))
		}
		r.finished(ctx, "interlock.wait", r.wait, e, outcome(e.Err, "acquired"))
	case driver.EventReleased, driver.EventLost:
		r.held.Add(ctx, -1, r.about(e))
		if e.Kind == driver.EventLost {
			r.losses.Add(ctx, 1, r.about(e))
		}
		r.finished(ctx, "interlock.hold", r.hold, e, outcome(e.Err, "released"))
	case driver.EventRenewed:
		r.renewals.Record(ctx, e.Duration.Seconds(), r.about(e))
	case driver.EventStoreErr:
		r.storeErrors.Add(ctx, 1, r.about(e, attribute.String("operation", e.Detail)))
	case driver.EventSwitched:
		r.switches.Add(ctx, 1, r.about(e))
	case driver.EventBreaker:
		r.breaker.Record(ctx, breakerLevels[e.Detail], r.about(e))
	}
}

var breakerLevels = map[string]int64{"closed": 0, "half-open": 1, "open": 2}

func (r *reporter) about(e driver.Event, more ...attribute.KeyValue) metric.MeasurementOption {
	attrs := append(make([]attribute.KeyValue, 0, 4), attribute.String("backend", e.Backend))
	if e.Key != "" {
		attrs = append(attrs, attribute.Bool("shared", e.Shared))
		if r.keyClass != nil {
			attrs = append(attrs, attribute.String("class", r.keyClass(e.Key)))
		}
	}
	return metric.WithAttributeSet(attribute.NewSet(append(attrs, more...)...))
}

// finished records a wait or a hold. Its span is made after the fact, and only
// within a trace: a lock taken outside one is not worth a trace of its own.
func (r *reporter) finished(ctx context.Context, name string, seconds metric.Float64Histogram, e driver.Event, result string) {
	seconds.Record(ctx, e.Duration.Seconds(), r.about(e, attribute.String("outcome", result)))
	if !trace.SpanContextFromContext(ctx).IsSampled() {
		return
	}
	now := time.Now()
	_, span := r.tracer.Start(ctx, name, trace.WithTimestamp(now.Add(-e.Duration)), trace.WithAttributes(
		attribute.String("interlock.backend", e.Backend),
		attribute.String("interlock.key", validText(e.Key)),
		attribute.Bool("interlock.shared", e.Shared),
		attribute.Int64("interlock.token", e.Token),
		attribute.String("interlock.outcome", result),
	))
	if e.Err != nil && result != "busy" && result != "closed" {
		span.SetStatus(codes.Error, validText(e.Err.Error()))
	}
	span.End(trace.WithTimestamp(now))
}

// validText replaces bytes that are not UTF-8, for which exporters drop a whole batch.
func validText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

func outcome(err error, success string) string {
	switch {
	case err == nil:
		return success
	case errors.Is(err, interlock.ErrLost):
		return "lost"
	case errors.Is(err, interlock.ErrBusy):
		return "busy"
	case errors.Is(err, interlock.ErrClosed):
		return "closed"
	case errors.Is(err, context.Canceled):
		return "cancelled"
	case errors.Is(err, interlock.ErrUnavailable):
		return "unavailable"
	case errors.Is(err, interlock.ErrDenied):
		return "denied"
	default:
		return "refused"
	}
}
