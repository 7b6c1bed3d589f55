package main

import (
	"context"
	"database/sql"

	"github.com/interlock-go/interlock/fence"
)

type mysqlStock struct{ db *sql.DB }

func openMySQLStock(dsn string) (mysqlStock, error) {
	db, err := sql.Open("mysql", dsn)
	return mysqlStock{db}, err
}

func (s mysqlStock) close() { _ = s.db.Close() }

func (s mysqlStock) reset(ctx context.Context, left int) error {
	const schema = "CREATE TABLE IF NOT EXISTS example_stock (id INT PRIMARY KEY, remaining INT, version INT)"
	for _, statement := range []string{fence.MySQLSchema, schema} {
		if _, err := s.db.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	_, err := s.db.ExecContext(ctx, "REPLACE INTO example_stock VALUES (1, ?, 0)", left)
	return err
}

func (s mysqlStock) read(ctx context.Context) (left, version int, err error) {
	err = s.db.QueryRowContext(ctx, "SELECT remaining, version FROM example_stock WHERE id = 1").Scan(&left, &version)
	return left, version, err
}

func (s mysqlStock) writeIfVersion(ctx context.Context, version, left int) (bool, error) {
	result, err := s.db.ExecContext(ctx,
		"UPDATE example_stock SET remaining = ?, version = version + 1 WHERE id = 1 AND version = ?", left, version)
	if err != nil {
		return false, err
	}
	rows, err := result.RowsAffected()
	return rows == 1, err
}

func (s mysqlStock) update(ctx context.Context, change func(int) (int, error)) error {
	return s.transact(ctx, func(tx *sql.Tx) error {
		var left int
		if err := tx.QueryRowContext(ctx, "SELECT remaining FROM example_stock WHERE id = 1 FOR UPDATE").Scan(&left); err != nil {
			return err
		}
		left, err := change(left)
		if err != nil {
			return err
		}
		return setRemaining(ctx, tx, left)
	})
}

func (s mysqlStock) readFenced(ctx context.Context, token int64) (left int, err error) {
	err = s.transact(ctx, func(tx *sql.Tx) error {
		if err := fence.MySQL(ctx, tx, product, token); err != nil {
			return err
		}
		return tx.QueryRowContext(ctx, "SELECT remaining FROM example_stock WHERE id = 1").Scan(&left)
	})
	return left, err
}

func (s mysqlStock) writeFenced(ctx context.Context, token int64, left int) error {
	return s.transact(ctx, func(tx *sql.Tx) error {
		if err := fence.MySQL(ctx, tx, product, token); err != nil {
			return err
		}
		return setRemaining(ctx, tx, left)
	})
}

func setRemaining(ctx context.Context, tx *sql.Tx, left int) error {
	_, err := tx.ExecContext(ctx, "UPDATE example_stock SET remaining = ? WHERE id = 1", left)
	return err
}

func (s mysqlStock) transact(ctx context.Context, work func(*sql.Tx) error) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit()
}
