package memory_test

import (
	"context"
	"fmt"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/memory"
)

// Test what your code does when its lock is lost, or its store is down.
func ExampleStore() {
	var store memory.Store
	locker, _ := memory.New(&store, interlock.WithTTL(time.Second))
	defer locker.Close()

	err := interlock.Do(context.Background(), locker, "job", func(ctx context.Context, _ interlock.Lease) error {
		store.Lose("job")
		<-ctx.Done()
		return nil
	})
	fmt.Println(err)

	store.SetDown(true)
	_, err = locker.TryLock(context.Background(), "other")
	fmt.Println(err)
	store.SetDown(false)
	// Output:
	// interlock: unlock "job": lock lost: the store no longer has it
	// interlock: lock "other": store unavailable: the memory store is set down
}
