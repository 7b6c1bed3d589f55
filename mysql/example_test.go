package mysql_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/mysql"
)

func ExampleNew() {
	ctx := context.Background()
	db, err := sql.Open("mysql", "app:secret@tcp(localhost:3306)/shop")
	if err != nil {
		log.Print(err)
		return
	}
	defer db.Close()

	locker, err := mysql.New(ctx, db, mysql.WithStrategy(mysql.ForUpdate))
	if err != nil {
		log.Print(err)
		return
	}
	defer locker.Close()

	err = interlock.Do(ctx, locker, "invoices", func(_ context.Context, lease interlock.Lease) error {
		fmt.Println("billing with token", lease.Token())
		return nil
	})
	if err != nil {
		log.Print(err)
	}
}
