package file_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/file"
)

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "locks")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	locker, err := file.New(ctx, dir) // or interlock.Open(ctx, "file:///var/lock/app")
	if err != nil {
		panic(err)
	}
	defer locker.Close()

	err = interlock.Do(ctx, locker, "backup", func(context.Context, interlock.Lease) error {
		_, err := locker.TryLock(ctx, "backup")
		fmt.Println("busy:", errors.Is(err, interlock.ErrBusy))
		return nil
	})
	fmt.Println(err)
	// Output:
	// busy: true
	// <nil>
}
