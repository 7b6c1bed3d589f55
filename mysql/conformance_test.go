package mysql_test

import (
	"testing"

	"github.com/interlock-go/interlock/conformance"
)

// The runs take turns, since the suite counts goroutines and restarts the server.
func TestConformance(t *testing.T) {
	for _, f := range flavours() {
		for _, strategy := range []string{"optimistic", "for-update"} {
			t.Run(f.name+"-"+strategy, func(t *testing.T) {
				conformance.Run(t, f.site(t).With("strategy="+strategy).Harness(f.shared(t).Restart))
			})
		}
	}
}
