package redisfence_test

import (
	"context"
	"log"
	"os"

	"github.com/redis/go-redis/v9"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/fence/redisfence"
	_ "github.com/interlock-go/interlock/redis"
)

func Example() {
	ctx := context.Background()
	client := redis.NewClient(&redis.Options{Addr: os.Getenv("REDIS_ADDR")})
	defer client.Close()
	locker, err := interlock.Open(ctx, os.Getenv("INTERLOCK_URL"))
	if err != nil {
		log.Print(err)
		return
	}
	defer locker.Close()

	err = interlock.Do(ctx, locker, "price", func(ctx context.Context, lease interlock.Lease) error {
		f := redisfence.Fence{Client: client, Key: "{shop}:price:fence", Token: lease.Token()}
		price, err := f.Do(ctx, "GET", "{shop}:price").Int()
		if err != nil {
			return err
		}
		return f.Do(ctx, "SET", "{shop}:price", price*2).Err() // fence.ErrStale if it is too late
	})
	log.Print(err)
}
