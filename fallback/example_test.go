package fallback_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/fallback"
	"github.com/interlock-go/interlock/memory"
)

// A lease outlives the store that granted it. A real fleet would list servers,
// as in "fallback:// redis://cache etcd://a,b,c".
func Example() {
	ctx := context.Background()
	locker, err := interlock.Open(ctx, "fallback:// memory://fast memory://steady",
		fallback.WithBreaker(fallback.Breaker{Failures: 3, Open: 2 * time.Second}))
	if err != nil {
		log.Fatal(err)
	}
	defer locker.Close()
	report, _ := locker.Lock(ctx, "report")

	memory.Named("fast").SetDown(true)
	defer memory.Named("fast").SetDown(false)
	invoice, _ := locker.Lock(ctx, "invoice")

	status, _ := fallback.StatusOf(locker)
	fmt.Println("active:", status.Active, "breaker:", status.Stores[0].Breaker)
	fmt.Println(report.Unlock(ctx), invoice.Unlock(ctx))
	// Output:
	// active: 1 breaker: open
	// <nil> <nil>
}
