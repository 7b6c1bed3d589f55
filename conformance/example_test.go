package conformance_test

import (
	"context"
	"fmt"
	"log"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/conformance"
	_ "github.com/interlock-go/interlock/memory"
)

func ExampleCheck() {
	harness := conformance.Harness{
		Open: func(ctx context.Context) (interlock.Locker, error) {
			return interlock.Open(ctx, "memory://example?ttl=2s")
		},
	}
	report, err := conformance.Check(context.Background(), harness, nil)
	if err != nil {
		log.Fatal(err)
	}
	for _, r := range report.Failures() {
		fmt.Println(r.Name, r.Detail)
	}
	fmt.Println(report.Guarantees.Backend, "failed", len(report.Failures()))
	// Output: memory failed 0
}
