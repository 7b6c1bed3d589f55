// Package fence makes a database refuse the writes of a holder that has lost its
// lock without knowing it, as after a long pause.
//
// The database keeps the highest token that it has seen for each resource. Call
// [MySQL], [Postgres] or [Pgx] first in every transaction that reads or writes the
// resource under the lock. The check locks the resource's row until the
// transaction ends, so nothing from an earlier holder can come between it and the
// commit. The lock itself may live in any store.
//
// The package imports no database client. Package redisfence does the same for Redis.
package fence

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"

	"github.com/interlock-go/interlock/driver"
)

// ErrStale means that a later holder has used the resource.
var ErrStale = errors.New("stale fencing token")

// MySQLSchema creates the table that [MySQL] uses.
//
//go:embed sql/mysql_schema.sql
var MySQLSchema string

// PostgresSchema creates the table that [Postgres] and [Pgx] use.
//
//go:embed sql/postgres_schema.sql
var PostgresSchema string

var (
	//go:embed sql/mysql_raise.sql
	mysqlRaise string
	//go:embed sql/mysql_read.sql
	mysqlRead string
	//go:embed sql/postgres_raise.sql
	postgresRaise string
)

// MySQL returns ErrStale if resource has seen a token above this one, and otherwise
// records it. A resource is any 1 to 512 bytes, usually the lease's key.
//
// On any error it rolls tx back, so that no write can follow by mistake.
func MySQL(ctx context.Context, tx *sql.Tx, resource string, token int64) error {
	return check(resource, token, tx.Rollback, func(highest *int64) error {
		if _, err := tx.ExecContext(ctx, mysqlRaise, []byte(resource), token, token); err != nil {
			return err
		}
		return tx.QueryRowContext(ctx, mysqlRead, []byte(resource)).Scan(highest)
	})
}

// Postgres is [MySQL] for PostgreSQL through database/sql.
func Postgres(ctx context.Context, tx *sql.Tx, resource string, token int64) error {
	return check(resource, token, tx.Rollback, func(highest *int64) error {
		return tx.QueryRowContext(ctx, postgresRaise, []byte(resource), token).Scan(highest)
	})
}

// A PgxTx is a pgx.Tx, described so that this package need not import pgx.
type PgxTx[Row interface{ Scan(...any) error }] interface {
	QueryRow(ctx context.Context, sql string, args ...any) Row
	Rollback(ctx context.Context) error
}

// Pgx is [MySQL] for PostgreSQL through pgx. Pass it a pgx.Tx.
func Pgx[Row interface{ Scan(...any) error }](ctx context.Context, tx PgxTx[Row], resource string, token int64) error {
	return check(resource, token, func() error { return tx.Rollback(ctx) }, func(highest *int64) error {
		return tx.QueryRow(ctx, postgresRaise, []byte(resource), token).Scan(highest)
	})
}

func check(resource string, token int64, rollback func() error, raise func(highest *int64) error) error {
	var highest int64
	err := Validate(resource, token)
	if err == nil {
		err = raise(&highest)
	}
	if err == nil && highest > token {
		err = fmt.Errorf("%w: it is %d, and %d has been seen", ErrStale, token, highest)
	}
	if err == nil {
		return nil
	}
	_ = rollback() // it fails only if the transaction is over anyway
	return fmt.Errorf("fence %q: %w", resource, err)
}

// Validate returns interlock.ErrConfig unless the resource and the token are in range.
func Validate(resource string, token int64) error {
	switch {
	case resource == "" || len(resource) > driver.MaxKey:
		return fmt.Errorf("%w: the resource's name has %d bytes; use 1 to %d", driver.ErrConfig, len(resource), driver.MaxKey)
	case token < 1 || token > driver.MaxToken:
		return fmt.Errorf("%w: the token is %d; use a lease's Token", driver.ErrConfig, token)
	}
	return nil
}
