package zookeeper_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/zookeeper"
)

func Example() {
	ctx := context.Background()
	locker, err := interlock.Open(ctx, "zookeeper://zk1:2181,zk2:2181,zk3:2181?namespace=locks")
	if err != nil {
		log.Fatal(err)
	}
	defer locker.Close()

	err = interlock.Do(ctx, locker, "orders", func(_ context.Context, lease interlock.Lease) error {
		fmt.Println("holding /locks/orders with token", lease.Token())
		return nil
	})
	if err != nil {
		log.Print(err)
	}
}

func ExampleNew() {
	conn, _, err := zk.Connect([]string{"zk1:2181", "zk2:2181", "zk3:2181"}, 10*time.Second)
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()

	locker, err := zookeeper.New(context.Background(), conn, interlock.WithNamespace("locks"))
	if err != nil {
		log.Print(err)
		return
	}
	defer locker.Close()
	fmt.Println("the server granted", locker.Guarantees().TTL)
}
