package redlock_test

import (
	"context"
	"fmt"
	"log"

	goredis "github.com/redis/go-redis/v9"

	"github.com/interlock-go/interlock/redlock"
)

func ExampleNew() {
	ctx := context.Background()
	var clients []*goredis.Client
	for _, addr := range []string{"localhost:6379", "localhost:6380", "localhost:6381"} {
		client := goredis.NewClient(&goredis.Options{Addr: addr})
		defer client.Close()
		clients = append(clients, client)
	}
	locker, err := redlock.New(ctx, clients)
	if err != nil {
		log.Print(err)
		return
	}
	defer locker.Close()

	fmt.Println("outlives the loss of a server:", locker.Guarantees().Durable)
}
