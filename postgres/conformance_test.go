package postgres_test

import (
	"testing"

	"github.com/interlock-go/interlock/conformance"
)

func TestConformance(t *testing.T) {
	t.Run("Direct", func(t *testing.T) { conformance.Run(t, newSite(t).Harness(sharedServer(t).Restart)) })
	t.Run("PgBouncer", func(t *testing.T) { conformance.Run(t, pooledSite(t).Harness(sharedServer(t).Restart)) })
}
