package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	client "github.com/go-sql-driver/mysql"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/leaserow"
)

// The server's error numbers.
const (
	errUnknownDatabase = 1049
	errNoDatabase      = 1046
	errNoTable         = 1146
)

var (
	// A deadlock, and MariaDB's conflict with a snapshot, undo the whole statement.
	errsRetry = []uint16{1213, 1020}
	// A login or a right is wrong, or the account is locked, expired or needs TLS.
	errsDenied = []uint16{1044, 1045, 1130, 1142, 1143, 1227, 1698, 1820, 1862, 3118, 3159, 4151}
)

// errorNumber returns the server's number for err, or 0.
func errorNumber(err error) uint16 {
	if e, ok := errors.AsType[*client.MySQLError](err); ok {
		return e.Number
	}
	return 0
}

func classify(err error) error {
	switch number := errorNumber(err); {
	case slices.Contains(errsDenied, number):
		return fmt.Errorf("%w: %w", driver.ErrDenied, err)
	case number == errUnknownDatabase || number == errNoDatabase:
		return fmt.Errorf("%w: %w; name a database that exists", driver.ErrConfig, err)
	case errors.Is(err, client.ErrNoTLS):
		return fmt.Errorf("%w: %w", driver.ErrConfig, err)
	}
	return leaserow.DenyBadTLS(err)
}

// A database is the MySQL side of a [leaserow.Store].
type database struct {
	pools
	params
	vars leaserow.Vars
}

// An outcome is the server's reply to a write.
type outcome struct{ rows, lastID int64 }

func (d *database) write(ctx context.Context, statement string, vars ...leaserow.Vars) (outcome, error) {
	return d.exec(ctx, leaserow.Expand(statement, append(vars, d.vars)...))
}

func (d *database) Exec(ctx context.Context, statement string) error {
	_, err := d.exec(ctx, statement)
	return err
}

func (d *database) exec(ctx context.Context, statement string) (out outcome, err error) {
	err = d.run(ctx, func() error {
		result, err := d.main.ExecContext(ctx, statement)
		if err != nil {
			return err
		}
		var rowsErr, idErr error
		out.rows, rowsErr = result.RowsAffected()
		out.lastID, idErr = result.LastInsertId()
		return errors.Join(rowsErr, idErr)
	})
	return out, err
}

func (d *database) Query(ctx context.Context, statement string) (table [][]string, err error) {
	err = d.run(ctx, func() error {
		rows, err := d.main.QueryContext(ctx, statement)
		if err != nil {
			return err
		}
		defer rows.Close()
		table, err = readRows(rows)
		return err
	})
	return table, err
}

func readRows(rows *sql.Rows) (table [][]string, err error) {
	names, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	cells := make([]sql.NullString, len(names))
	targets := make([]any, len(names))
	for i := range cells {
		targets[i] = &cells[i]
	}
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return nil, err
		}
		row := make([]string, len(cells))
		for i, cell := range cells {
			row[i] = cell.String
		}
		table = append(table, row)
	}
	return table, rows.Err()
}

// run sends a statement until it has not met a deadlock, or a table that it can create.
func (d *database) run(ctx context.Context, send func() error) error {
	for created := false; ; {
		err := send()
		switch number := errorNumber(err); {
		case slices.Contains(errsRetry, number):
		case number == errNoTable && !created:
			if err := d.createTables(ctx); err != nil {
				return err
			}
			created = true
		default:
			d.heed(err)
			return classify(err)
		}
	}
}

func (d *database) createTables(ctx context.Context) error {
	if !d.create {
		return leaserow.SchemaError(leaserow.ErrNoCreate, Schema)
	}
	for _, statement := range splitStatements(Schema) {
		_, err := d.main.ExecContext(ctx, statement)
		if err = classify(err); errors.Is(err, driver.ErrDenied) {
			return leaserow.SchemaError(err, Schema)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// splitStatements is needed because a connection takes one statement at a time.
func splitStatements(script string) []string {
	return strings.Split(strings.TrimRight(script, ";\n"), ";\n")
}
