package all_test

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"

	"github.com/interlock-go/interlock"
	_ "github.com/interlock-go/interlock/all"
)

func Example() {
	ctx := context.Background()
	locker, err := interlock.Open(ctx, cmp.Or(os.Getenv("EXAMPLE_LOCK_URL"), "memory://"))
	if err != nil {
		log.Fatal(err)
	}
	defer locker.Close()

	err = interlock.Do(ctx, locker, "report", func(_ context.Context, lease interlock.Lease) error {
		fmt.Println("holding", lease.Key())
		return nil
	})
	fmt.Println(err)
	// Output:
	// holding report
	// <nil>
}
