package postgres

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/leaserow"
)

//go:embed sql/create.sql
var createSQL string

// The server's error codes.
const (
	codeDeadlock        = "40P01"
	codeNoTable         = "42P01"
	codeNoFunction      = "42883"
	codeNoRight         = "42501"
	codeNoDatabase      = "3D000"
	codeNoSchema        = "3F000"
	codeReadOnly        = "25006"
	codeProtocol        = "08P01"
	classAuthentication = "28"
)

// errorCode returns the server's code for err, or "".
func errorCode(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}

func classify(err error) error {
	switch code := errorCode(err); {
	case code == codeNoRight, strings.HasPrefix(code, classAuthentication),
		code == codeProtocol && strings.Contains(err.Error(), "authentication failed"): // as PgBouncer has it
		return fmt.Errorf("%w: %w", driver.ErrDenied, err)
	case code == codeNoDatabase, code == codeNoSchema:
		return fmt.Errorf("%w: %w", driver.ErrConfig, err)
	}
	return leaserow.DenyBadTLS(err)
}

// A database is the PostgreSQL side of a [leaserow.Store].
type database struct {
	pool
	params
	vars leaserow.Vars
	// unsynced says that sessions have synchronous_commit off unless they are told otherwise.
	unsynced atomic.Bool
}

func (d *database) Exec(ctx context.Context, statement string) error {
	_, err := d.transact(ctx, statement)
	return err
}

func (d *database) Query(ctx context.Context, statement string) ([][]string, error) {
	// The table changes faster than its statistics, by which sorting all of it for
	// each page of a scan can look cheap.
	return d.transact(ctx, "SET LOCAL enable_sort = off;"+statement)
}

// transact sends a statement until it has not met a deadlock, or a schema that it can create.
func (d *database) transact(ctx context.Context, statement string) ([][]string, error) {
	// Row locks order the calls, where a stricter level would fail them.
	setup := "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;"
	if d.unsynced.Load() {
		setup += "SET LOCAL synchronous_commit = on;"
	}
	var createErr error
	for created := false; ; {
		rows, err := d.send(ctx, setup+statement)
		code := errorCode(err)
		missing := code == codeNoTable || code == codeNoFunction
		switch {
		case code == codeDeadlock:
		case missing && !created:
			// If this fails, it may be because another role has just made the schema.
			created, createErr = true, d.createSchema(ctx)
		case missing && createErr != nil:
			return nil, createErr
		default:
			return rows, classify(err)
		}
	}
}

// send runs a script as one transaction, and returns the rows of its last statement.
// It is one message of the simple protocol. That needs no prepared statement from a
// pooler, and a partition cannot part it from its commit while it has rows locked.
func (d *database) send(ctx context.Context, script string) ([][]string, error) {
	results, err := d.run(ctx, script)
	if err != nil {
		return nil, err
	}
	last := results[len(results)-1].Rows
	rows := make([][]string, len(last))
	for i, cells := range last {
		rows[i] = make([]string, len(cells))
		for j, cell := range cells {
			rows[i][j] = string(cell)
		}
	}
	return rows, nil
}

func (d *database) createSchema(ctx context.Context) error {
	if !d.create {
		return leaserow.SchemaError(leaserow.ErrNoCreate, Schema)
	}
	_, err := d.send(ctx, leaserow.Expand(createSQL, leaserow.Vars{"schema": Schema}))
	if err = classify(err); driver.IsPermanent(err) {
		return leaserow.SchemaError(err, Schema)
	}
	return err
}
