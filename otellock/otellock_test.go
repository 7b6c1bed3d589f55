package otellock_test

import (
	"context"
	"fmt"
	"log"
	"maps"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/bubble"
	"github.com/interlock-go/interlock/memory"
	"github.com/interlock-go/interlock/otellock"
)

func Example() {
	telemetry, err := otellock.Instrument(otellock.Options{}) // the global providers
	if err != nil {
		log.Fatal(err)
	}
	locker, err := interlock.Open(context.Background(), "memory://example", telemetry)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(locker.Close())
	// Output: <nil>
}

// collect returns each series: a histogram's sum, or else its value.
func collect(t *testing.T, reader metric.Reader) map[string]float64 {
	var data metricdata.ResourceMetrics
	if err := reader.Collect(t.Context(), &data); err != nil {
		t.Fatal(err)
	}
	series := map[string]float64{}
	for _, m := range data.ScopeMetrics[0].Metrics {
		put := func(attrs attribute.Set, value float64) {
			series[strings.TrimPrefix(m.Name, "interlock.")+" "+attrs.Encoded(attribute.DefaultEncoder())] = value
		}
		switch points := m.Data.(type) {
		case metricdata.Histogram[float64]:
			for _, p := range points.DataPoints {
				put(p.Attributes, p.Sum)
			}
		case metricdata.Sum[int64]:
			for _, p := range points.DataPoints {
				put(p.Attributes, float64(p.Value))
			}
		case metricdata.Gauge[int64]:
			for _, p := range points.DataPoints {
				put(p.Attributes, float64(p.Value))
			}
		}
	}
	return series
}

func TestMetricsAndSpansFollowALock(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		reader, spans := metric.NewManualReader(), tracetest.NewSpanRecorder()
		tracers := trace.NewTracerProvider(trace.WithSpanProcessor(spans))
		option, err := otellock.Instrument(otellock.Options{Meters: metric.NewMeterProvider(metric.WithReader(reader)), Tracers: tracers})
		if err != nil {
			t.Fatal(err)
		}
		var store memory.Store
		l, err := memory.New(&store, option)
		if err != nil {
			t.Fatal(err)
		}
		defer l.Close()

		ctx, parent := tracers.Tracer("test").Start(t.Context(), "request")
		_, _ = l.Lock(ctx, "secret-key", interlock.MaxHold(3*time.Second))
		_, _ = l.Lock(ctx, "secret-key", interlock.Wait(time.Second))
		_, _ = l.Lock(t.Context(), "secret-key")
		store.SetDown(true)
		_, _ = l.TryLock(t.Context(), "other")
		store.SetDown(false)

		const exclusive = "backend=memory,shared=false"
		want := map[string]float64{
			"wait.duration backend=memory,outcome=acquired,shared=false":    4.25,
			"wait.duration backend=memory,outcome=busy,shared=false":        1,
			"wait.duration backend=memory,outcome=unavailable,shared=false": 0,
			"hold.duration backend=memory,outcome=lost,shared=false":        3,
			"renewal.duration backend=memory":                               0,
			"store.errors backend=memory,operation=acquire":                 1,
			"waiters " + exclusive:                                          0,
			"leases " + exclusive:                                           1,
			"losses " + exclusive:                                           1,
		}
		if got := collect(t, reader); !maps.Equal(got, want) {
			t.Errorf("got  %v\nwant %v", got, want)
		}

		var got []string
		for _, span := range spans.Ended() {
			got = append(got, fmt.Sprint(span.Name(), " ", span.EndTime().Sub(span.StartTime()), " ", span.Status().Code, " ", span.Parent().Equal(parent.SpanContext())))
		}
		if want := "interlock.wait 0s Unset true; interlock.wait 1s Unset true; interlock.hold 3s Error true"; strings.Join(got, "; ") != want {
			t.Errorf("got spans %q", got)
		}
	})
}

func TestBreakersAndKeyClasses(t *testing.T) {
	reader := metric.NewManualReader()
	option, err := otellock.Instrument(otellock.Options{
		Meters:   metric.NewMeterProvider(metric.WithReader(reader)),
		KeyClass: func(key string) string { return key[:1] },
	})
	if err != nil {
		t.Fatal(err)
	}
	var cfg driver.Config
	option(&cfg)
	cfg.Emit(t.Context(), driver.Event{Kind: driver.EventBreaker, Backend: "redis", Detail: "open"})
	cfg.Emit(t.Context(), driver.Event{Kind: driver.EventSwitched, Backend: "etcd"})
	cfg.Emit(t.Context(), driver.Event{Kind: driver.EventRequested, Backend: "etcd", Key: "job"})
	want := map[string]float64{"breaker.state backend=redis": 2, "switches backend=etcd": 1, "waiters backend=etcd,class=j,shared=false": 1}
	if got := collect(t, reader); !maps.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func BenchmarkLockAndUnlock(b *testing.B) {
	attached, err := otellock.Instrument(otellock.Options{Meters: metric.NewMeterProvider(metric.WithReader(metric.NewManualReader()))})
	if err != nil {
		b.Fatal(err)
	}
	for name, opts := range map[string][]interlock.Option{"bare": nil, "metrics": {attached}} {
		b.Run(name, func(b *testing.B) {
			l, err := memory.New(new(memory.Store), opts...)
			if err != nil {
				b.Fatal(err)
			}
			defer l.Close()
			for b.Loop() {
				if err := interlock.Do(context.Background(), l, "key", func(context.Context, interlock.Lease) error { return nil }); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
