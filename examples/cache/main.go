// Cache keeps a local copy of a value in Redis. When many readers miss at once,
// one rebuilds it under a lock. It then measures reads against a lock for each read.
//
//	REDIS_URL=redis://localhost:6379 go run ./examples/cache
//
// The locks are in memory, or at INTERLOCK_URL.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/interlock-go/interlock"
	_ "github.com/interlock-go/interlock/all"
	"github.com/interlock-go/interlock/examples/internal/demo"
)

const (
	key       = "example:cache:prices"
	instances = 4
	readers   = 40
)

func main() { demo.Main(run) }

func run(ctx context.Context) error {
	options, err := redis.ParseURL(os.Getenv("REDIS_URL"))
	if err != nil {
		return errors.New("set REDIS_URL to the Redis that holds the cache, such as redis://localhost:6379")
	}
	client := redis.NewClient(options)
	defer client.Close()
	defer client.Del(ctx, key)

	var builds atomic.Int32
	build := func(context.Context) (string, error) {
		time.Sleep(50 * time.Millisecond)
		return fmt.Sprint("price list ", builds.Add(1)), nil
	}
	var caches []*cache // each as it would be in a process of its own
	for range instances {
		locker, err := interlock.Open(ctx, demo.URL())
		if err != nil {
			return err
		}
		defer locker.Close()
		caches = append(caches, &cache{redis: client, locker: locker, key: key, build: build})
	}

	if err := caches[0].invalidate(ctx); err != nil {
		return err
	}
	var stampede errgroup.Group
	for i := range readers {
		stampede.Go(func() error {
			_, err := caches[i%instances].get(ctx)
			return err
		})
	}
	if err := stampede.Wait(); err != nil {
		return err
	}
	if builds.Load() != 1 {
		return fmt.Errorf("the value was built %d times", builds.Load())
	}
	fmt.Printf("%d readers missed, and the value was built once\n", readers)

	if err := measure(ctx, "local copy", caches[0].get); err != nil {
		return err
	}
	return measure(ctx, "a lock for each read", caches[0].getUnderLock)
}

func measure(ctx context.Context, name string, read func(context.Context) (string, error)) error {
	began, reads := time.Now(), 0
	for ; time.Since(began) < 300*time.Millisecond; reads++ {
		if _, err := read(ctx); err != nil {
			return err
		}
	}
	fmt.Printf("%s: %.0f reads a second\n", name, float64(reads)/time.Since(began).Seconds())
	return nil
}
