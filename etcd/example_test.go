package etcd_test

import (
	"context"
	"fmt"
	"log"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/etcd"
)

// Lock through a client that the program already has.
func ExampleNew() {
	ctx := context.Background()
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{"localhost:2379"}})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	locker, err := etcd.New(ctx, client, interlock.WithNamespace("locks"))
	if err != nil {
		log.Print(err)
		return
	}
	defer locker.Close()

	// This also excludes concurrency.NewMutex(session, "/locks/orders").
	err = interlock.Do(ctx, locker, "orders", func(_ context.Context, lease interlock.Lease) error {
		fmt.Println("holding with token", lease.Token())
		return nil
	})
	if err != nil {
		log.Print(err)
	}
}
