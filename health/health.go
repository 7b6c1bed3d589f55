// Package health serves a readiness probe for a Locker.
package health

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/interlock-go/interlock"
)

// timeout fits inside the one second that Kubernetes gives a probe by default.
const timeout = 900 * time.Millisecond

// Handler answers 200 if l's store does within 900 ms, and otherwise 503. The
// body gives the kind of failure only, since probes are seldom behind a login.
//
// Use it for readiness, not liveness: a restart does not bring a store back.
func Handler(l interlock.Locker) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), timeout)
		defer cancel()
		err := interlock.ErrUnsupported
		if x, ok := l.(interlock.Extended); ok {
			err = x.Ping(ctx)
		}
		if err != nil {
			http.Error(w, kind(err).Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
}

func kind(err error) error {
	for _, kind := range []error{interlock.ErrClosed, interlock.ErrDenied, interlock.ErrUnsupported} {
		if errors.Is(err, kind) {
			return kind
		}
	}
	return interlock.ErrUnavailable
}
