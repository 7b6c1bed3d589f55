package main

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/internal/bubble"
	"github.com/interlock-go/interlock/memory"
)

func TestAlertRulesUseMetricsThatAreServed(t *testing.T) {
	rules, err := os.ReadFile("alerts.yml")
	if err != nil {
		t.Fatal(err)
	}
	bubble.Test(t, func(t *testing.T) {
		locker, handler, err := instrumented(t.Context(), "fallback:// memory://alerts")
		if err != nil {
			t.Fatal(err)
		}
		defer locker.Close()
		store := memory.Named("alerts")
		defer store.SetDown(false)
		err = interlock.Do(t.Context(), locker, "report", func(ctx context.Context, _ interlock.Lease) error {
			time.Sleep(5 * time.Second)
			store.SetDown(true)
			<-ctx.Done()
			return nil
		})
		if !errors.Is(err, interlock.ErrLost) {
			t.Fatal(err)
		}
		for range 30 { // enough failures to open the breaker
			_, _ = locker.TryLock(t.Context(), "report")
		}

		reply := httptest.NewRecorder()
		handler.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		for _, name := range regexp.MustCompile(`interlock_\w+`).FindAllString(string(rules), -1) {
			if !strings.Contains(reply.Body.String(), "\n"+name+"{") {
				t.Errorf("%s is not served", name)
			}
		}
	})
}
