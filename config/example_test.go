package config_test

import (
	"context"
	"fmt"
	"log"

	"github.com/interlock-go/interlock/config"
	_ "github.com/interlock-go/interlock/memory" // or all, for every backend
)

func Example() {
	ctx := context.Background()
	locker, err := config.Open(ctx, "testdata/locks.yaml")
	if err != nil {
		log.Fatal(err)
	}
	defer locker.Close()

	for _, key := range []string{"report", "billing/42", "billing/cache/42"} {
		if lease, err := locker.Lock(ctx, key); err == nil {
			fmt.Println(key, lease.Guarantees().TTL)
		}
	}
	// Output:
	// report 10s
	// billing/42 5s
	// billing/cache/42 10s
}
