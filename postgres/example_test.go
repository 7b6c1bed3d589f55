package postgres_test

import (
	"context"
	"log"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/postgres"
)

// The token goes into the write, so a holder that was paused cannot undo a later one's work.
func ExampleNew() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, "postgres://app:secret@localhost/shop")
	if err != nil {
		log.Print(err)
		return
	}
	defer pool.Close()

	locker, err := postgres.New(ctx, pool)
	if err != nil {
		log.Print(err)
		return
	}
	defer locker.Close()

	err = interlock.Do(ctx, locker, "report", func(ctx context.Context, lease interlock.Lease) error {
		_, err := pool.Exec(ctx, "UPDATE report SET built = now(), token = $1 WHERE token <= $1", lease.Token())
		return err
	})
	if err != nil {
		log.Print(err)
	}
}
