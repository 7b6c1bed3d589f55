package interlock_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/interlock-go/interlock"
	_ "github.com/interlock-go/interlock/memory"
)

func Example() {
	ctx := context.Background()
	locker, err := interlock.Open(ctx, "memory://example") // or "redis://localhost", ...
	if err != nil {
		log.Print(err)
		return
	}
	defer locker.Close()

	err = interlock.Do(ctx, locker, "orders", func(ctx context.Context, lease interlock.Lease) error {
		// ctx ends if the lock is lost. Send lease.Token() with every write.
		fmt.Println("working on", lease.Key())
		return ctx.Err()
	}, interlock.Wait(5*time.Second))
	fmt.Println(err)
	// Output:
	// working on orders
	// <nil>
}

func ExampleLocker_tryLock() {
	ctx := context.Background()
	locker, _ := interlock.Open(ctx, "memory://example")
	defer locker.Close()

	reader, _ := locker.Lock(ctx, "report", interlock.Shared())
	_, err := locker.TryLock(ctx, "report")
	fmt.Println(errors.Is(err, interlock.ErrBusy))
	fmt.Println(reader.Unlock(ctx), reader.Err())
	// Output:
	// true
	// <nil> lock released
}
