package interlock_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/memory"
)

// exampleLocker returns a Locker on a store of its own.
func exampleLocker() interlock.Locker {
	locker, err := memory.New(&memory.Store{}, interlock.WithTTL(time.Second))
	if err != nil {
		panic(err)
	}
	return locker
}

func ExampleDoAll() {
	ctx, locker := context.Background(), exampleLocker()
	defer locker.Close()

	keys := []string{"account:9", "account:4"}
	err := interlock.DoAll(ctx, locker, keys, func(ctx context.Context, held *interlock.Leases) error {
		// Send held.Token(key) with each write to that key's data.
		fmt.Println("holding", held.Keys())
		return ctx.Err()
	})
	fmt.Println(err)
	// Output:
	// holding [account:4 account:9]
	// <nil>
}

func ExampleSemaphore() {
	ctx, locker := context.Background(), exampleLocker()
	defer locker.Close()

	exports, err := interlock.NewSemaphore(locker, "exports", 2)
	if err != nil {
		fmt.Println(err)
		return
	}
	for range 3 {
		permit, err := exports.Acquire(ctx, interlock.Wait(0))
		if errors.Is(err, interlock.ErrBusy) {
			fmt.Println("full")
		} else if err == nil {
			defer func() { _ = permit.Unlock(ctx) }()
			fmt.Println("admitted")
		}
	}
	// Output:
	// admitted
	// admitted
	// full
}

func ExampleOncePer() {
	ctx, locker := context.Background(), exampleLocker()
	defer locker.Close()
	const year = 365 * 24 * time.Hour
	sendReport := func(context.Context, interlock.Lease) error { return nil }

	for range 2 {
		ran, err := interlock.OncePer(ctx, locker, "report", year, sendReport)
		fmt.Println(ran, err)
	}
	// Output:
	// true <nil>
	// false <nil>
}

func ExampleLead() {
	ctx, locker := context.Background(), exampleLocker()
	defer locker.Close()

	err := interlock.Lead(ctx, locker, "primary", func(ctx context.Context, _ interlock.Lease) error {
		// Work until ctx ends. Any process can ask who leads:
		leader, err := interlock.Leader(ctx, locker, "primary")
		if leader != nil {
			fmt.Println("the leader is at", leader.Note)
		}
		return err // resigns
	}, interlock.Note("10.0.0.7:8080"))
	fmt.Println(err)
	// Output:
	// the leader is at 10.0.0.7:8080
	// <nil>
}

func ExampleBarrier() {
	ctx, locker := context.Background(), exampleLocker()
	defer locker.Close()

	loaded, err := interlock.NewBarrier(locker, "loaded", 2)
	if err != nil {
		fmt.Println(err)
		return
	}
	var workers sync.WaitGroup // or separate processes
	for range 2 {
		workers.Go(func() {
			fmt.Println("loading")
			if err := loaded.Wait(ctx); err == nil {
				fmt.Println("merging")
			}
		})
	}
	workers.Wait()
	// Output:
	// loading
	// loading
	// merging
	// merging
}

func ExampleShards() {
	users, err := interlock.NewShards("users", 16)
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(users.Key("alice")) // pass it to Lock or Do
	// Output: users~~shard.15
}

func ExampleWatch() {
	ctx, locker := context.Background(), exampleLocker()
	defer locker.Close()
	lease, _ := locker.Lock(ctx, "deploy", interlock.Note("release 42"))
	defer func() { _ = lease.Unlock(ctx) }()

	for keys, err := range interlock.Watch(ctx, locker, "deploy") {
		if err != nil || len(keys) == 0 {
			break
		}
		for _, holder := range keys[0].Holders {
			fmt.Println("breaking", holder.Note, interlock.Break(ctx, locker, holder.Key, holder.Token))
		}
	}
	// Output: breaking release 42 <nil>
}
