package fence_test

import (
	"context"
	"database/sql"
	"log"
	"os"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/fence"
	_ "github.com/interlock-go/interlock/mysql"
)

func Example() {
	ctx := context.Background()
	db, err := sql.Open("mysql", os.Getenv("MYSQL_DSN")) // where fence.MySQLSchema has been applied
	if err != nil {
		log.Print(err)
		return
	}
	defer db.Close()
	locker, err := interlock.Open(ctx, os.Getenv("INTERLOCK_URL"))
	if err != nil {
		log.Print(err)
		return
	}
	defer locker.Close()

	err = interlock.Do(ctx, locker, "order:7", func(ctx context.Context, lease interlock.Lease) error {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		if err := fence.MySQL(ctx, tx, lease.Key(), lease.Token()); err != nil {
			return err // fence.ErrStale if a later holder has been here
		}
		if _, err := tx.ExecContext(ctx, "UPDATE orders SET state = 'paid' WHERE id = 7"); err != nil {
			return err
		}
		return tx.Commit()
	})
	log.Print(err)
}
