package redis_test

import (
	"context"
	"fmt"
	"log"

	goredis "github.com/redis/go-redis/v9"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/redis"
)

func ExampleNew() {
	ctx := context.Background()
	client := goredis.NewClient(&goredis.Options{Addr: "localhost:6379"})
	defer client.Close()

	locker, err := redis.New(ctx, client, interlock.WithNamespace("billing"))
	if err != nil {
		log.Print(err)
		return
	}
	defer locker.Close()

	err = interlock.Do(ctx, locker, "invoices", func(_ context.Context, lease interlock.Lease) error {
		fmt.Println("sending invoices with token", lease.Token())
		return nil
	})
	if err != nil {
		log.Print(err)
	}
}
