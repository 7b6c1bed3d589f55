// Scheduler runs worker processes that elect a leader and share six shards of
// tasks. It adds a worker and kills the leader, and shows the shards moving.
//
//	go run ./examples/scheduler
//
// The locks are files, or at INTERLOCK_URL. The scheduling is all in worker.go.
package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/interlock-go/interlock"
	_ "github.com/interlock-go/interlock/all"
	"github.com/interlock-go/interlock/examples/internal/demo"
)

func main() {
	if demo.Role() != "" {
		demo.Main(work)
	} else {
		demo.Main(run)
	}
}

func work(ctx context.Context) error {
	locker, err := interlock.Open(ctx, demo.URL())
	if err != nil {
		return err
	}
	defer locker.Close()
	return worker{locker, demo.Role()}.run(ctx)
}

func run(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	dir, err := os.MkdirTemp("", "scheduler")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	url, err := demo.SharedURL(dir)
	if err != nil {
		return err
	}
	locker, err := interlock.Open(ctx, url)
	if err != nil {
		return err
	}
	defer locker.Close()

	names, kill := []string{"a", "b", "c"}, map[string]func(){}
	for i, name := range names {
		if kill[name], err = start(ctx, url, name); err != nil {
			return err
		}
		defer kill[name]()
		if err := show(ctx, locker, name+" joins", names[:i+1]); err != nil {
			return err
		}
	}
	kill["a"]() // it came first, so it leads
	return show(ctx, locker, "the leader dies", names[1:])
}

func start(ctx context.Context, url, name string) (kill func(), err error) {
	ctx, cancel := context.WithCancel(ctx)
	child, err := demo.Child(ctx, name, "INTERLOCK_URL="+url)
	if err == nil {
		err = child.Start()
	}
	if err != nil {
		cancel()
		return nil, err
	}
	return func() {
		cancel()
		_ = child.Wait() // it reports being killed
	}, nil
}

// show waits until the members hold their shards, and prints who holds each.
func show(ctx context.Context, locker interlock.Locker, event string, members []string) error {
	var holders []string
	for shard, key := range shards.Keys() {
		for holder, err := range interlock.WatchLeader(ctx, locker, key) {
			if err != nil {
				return err
			}
			if holder != nil && holder.Note == assignee(shard, members) {
				holders = append(holders, holder.Note)
				break
			}
		}
	}
	if ctx.Err() != nil {
		return fmt.Errorf("%s, and the shards did not settle: %w", event, ctx.Err())
	}
	fmt.Printf("%s: the shards are with %v\n", event, holders)
	return nil
}
