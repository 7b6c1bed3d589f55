// Backend is a lock store of one's own: store.go is all that it takes to get
// renewal, tokens, read locks and every recipe. Its test runs the conformance suite.
//
//	go run ./examples/backend
package main

import (
	"context"
	"fmt"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/examples/internal/demo"
)

func main() { demo.Main(run) }

func run(ctx context.Context) error {
	locker, err := interlock.New(newStore(10 * time.Second))
	if err != nil {
		return err
	}
	defer locker.Close()
	return interlock.Do(ctx, locker, "orders", func(_ context.Context, lease interlock.Lease) error {
		fmt.Println("holding", lease.Key(), "in the", lease.Guarantees().Backend, "store")
		return nil
	})
}
