// Prometheus takes locks in a loop, and serves their metrics on /metrics and a
// readiness probe on /readyz. alerts.yml has alert rules for those metrics.
//
// It locks in memory, or in the store at INTERLOCK_URL.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"log"
	"net/http"
	"os"
	"os/signal"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/interlock-go/interlock"
	_ "github.com/interlock-go/interlock/all"
	"github.com/interlock-go/interlock/health"
	"github.com/interlock-go/interlock/otellock"
)

func main() {
	addr := flag.String("listen", "127.0.0.1:9464", "the address to serve on")
	flag.Parse()
	if err := run(*addr); err != nil {
		log.Fatal(err)
	}
}

func run(addr string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	locker, handler, err := instrumented(ctx, cmp.Or(os.Getenv("INTERLOCK_URL"), "memory://"))
	if err != nil {
		return err
	}
	defer locker.Close()

	server := &http.Server{Addr: addr, Handler: handler, ReadHeaderTimeout: 5 * time.Second}
	go func() {
		defer server.Close()
		for ctx.Err() == nil {
			if err := interlock.Do(ctx, locker, "report", work); err != nil && ctx.Err() == nil {
				log.Print(err)
			}
			time.Sleep(100 * time.Millisecond)
		}
	}()
	log.Printf("serving http://%s/metrics", addr)
	if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func work(context.Context, interlock.Lease) error {
	time.Sleep(20 * time.Millisecond)
	return nil
}

// instrumented opens a Locker, and returns the handler that reports on it.
func instrumented(ctx context.Context, url string) (interlock.Locker, http.Handler, error) {
	registry := prometheus.NewRegistry()
	reader, err := exporter.New(exporter.WithRegisterer(registry))
	if err != nil {
		return nil, nil, err
	}
	telemetry, err := otellock.Instrument(otellock.Options{Meters: metric.NewMeterProvider(metric.WithReader(reader))})
	if err != nil {
		return nil, nil, err
	}
	locker, err := interlock.Open(ctx, url, telemetry)
	if err != nil {
		return nil, nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.Handle("GET /readyz", health.Handler(locker))
	return locker, mux, nil
}
