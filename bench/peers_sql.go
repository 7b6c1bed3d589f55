package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/testserver"
	"github.com/interlock-go/interlock/internal/workload"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// The recipes that people write by hand. Those with a lease row give a token,
// and are the peers; the bare ones give none, and are shown for reference.

const (
	mysqlLeases = `CREATE TABLE IF NOT EXISTS peer_leases (name VARBINARY(512) PRIMARY KEY,
		owner VARBINARY(32) NOT NULL DEFAULT '', token BIGINT NOT NULL DEFAULT 0, expires DATETIME(6) NOT NULL DEFAULT '2000-01-01')`
	mysqlGates = `CREATE TABLE IF NOT EXISTS peer_gates (name VARBINARY(512) PRIMARY KEY)`
	mysqlTake  = `UPDATE peer_leases SET owner = ?, token = LAST_INSERT_ID(token + 1), expires = UTC_TIMESTAMP(6) + INTERVAL 10 SECOND
		WHERE name = ? AND expires < UTC_TIMESTAMP(6)`
	mysqlFree = `UPDATE peer_leases SET expires = '2000-01-01' WHERE name = ? AND owner = ?`

	postgresLeases = `CREATE TABLE IF NOT EXISTS peer_leases (name text PRIMARY KEY, owner text, token bigint, expires timestamptz)`
	postgresTake   = `INSERT INTO peer_leases AS l VALUES ($1, $2, 1, now() + '10s') ON CONFLICT (name)
		DO UPDATE SET owner = $2, token = l.token + 1, expires = now() + '10s' WHERE l.expires < now() RETURNING token`
	postgresFree = `UPDATE peer_leases SET expires = '-infinity' WHERE name = $1 AND owner = $2`
)

// A mysqlPeer has two pools, so that waiters blocked at a gate cannot starve the holder.
type mysqlPeer struct{ db, gates *sql.DB }

func openMySQL(recipe func(mysqlPeer, context.Context, string) (unlockFunc, error)) opener {
	return func(ctx context.Context, addrs []string) (workload.Client, error) {
		cfg := mysql.NewConfig()
		cfg.User, cfg.Passwd, cfg.DBName, cfg.Addr = testserver.SQLUser, testserver.SQLPassword, testserver.SQLDatabase, addrs[0]
		cfg.Net, cfg.InterpolateParams, cfg.Params = "tcp", true, map[string]string{"transaction_isolation": "'READ-COMMITTED'"}
		connector, err := mysql.NewConnector(cfg)
		if err != nil {
			return nil, err
		}
		p := mysqlPeer{sql.OpenDB(connector), sql.OpenDB(connector)}
		p.db.SetMaxIdleConns(peerPool)
		p.gates.SetMaxIdleConns(peerPool)
		_, leasesErr := p.db.ExecContext(ctx, mysqlLeases)
		_, gatesErr := p.db.ExecContext(ctx, mysqlGates)
		return peer{
			lock:  func(ctx context.Context, key string) (unlockFunc, error) { return recipe(p, ctx, key) },
			close: func() error { return errors.Join(p.db.Close(), p.gates.Close()) },
		}, errors.Join(leasesErr, gatesErr)
	}
}

func (p mysqlPeer) changed(ctx context.Context, query, first, second string) (bool, error) {
	result, err := p.db.ExecContext(ctx, query, first, second)
	if err != nil {
		return false, err
	}
	n, err := result.RowsAffected()
	return n > 0, err
}

func (p mysqlPeer) leaseRow(ctx context.Context, key string) (unlockFunc, error) {
	owner := driver.NewID()
	for tries := 0; ; tries++ {
		won, err := p.changed(ctx, mysqlTake, owner, key)
		if won || err != nil {
			return func(ctx context.Context) error {
				_, err := p.changed(ctx, mysqlFree, key, owner)
				return err
			}, err
		}
		if tries == 0 { // the row may be missing
			if created, _ := p.changed(ctx, `INSERT IGNORE INTO peer_leases (name, owner) VALUES (?, ?)`, key, ""); created {
				continue
			}
		}
		time.Sleep(peerPoll)
	}
}

func (p mysqlPeer) bareForUpdate(ctx context.Context, key string) (unlockFunc, error) {
	for {
		tx, err := p.gates.BeginTx(ctx, nil)
		if err != nil {
			return nil, err
		}
		if err = tx.QueryRowContext(ctx, `SELECT 1 FROM peer_gates WHERE name = ? FOR UPDATE`, key).Scan(new(int)); err == nil {
			return func(context.Context) error { return tx.Rollback() }, nil
		}
		if rollbackErr := tx.Rollback(); !errors.Is(err, sql.ErrNoRows) {
			return nil, errors.Join(err, rollbackErr)
		}
		if _, err := p.db.ExecContext(ctx, `INSERT IGNORE INTO peer_gates VALUES (?)`, key); err != nil {
			return nil, err
		}
	}
}

func (p mysqlPeer) forUpdateWithToken(ctx context.Context, key string) (unlockFunc, error) {
	leaveGate, err := p.bareForUpdate(ctx, key)
	if err != nil {
		return nil, err
	}
	free, err := p.leaseRow(ctx, key)
	if err != nil {
		return nil, errors.Join(err, leaveGate(ctx))
	}
	return func(ctx context.Context) error { return errors.Join(free(ctx), leaveGate(ctx)) }, nil
}

func (p mysqlPeer) getLock(ctx context.Context, key string) (unlockFunc, error) {
	conn, err := p.gates.Conn(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := conn.ExecContext(ctx, `DO GET_LOCK(?, 60)`, key); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return func(ctx context.Context) error {
		_, err := conn.ExecContext(ctx, `DO RELEASE_LOCK(?)`, key)
		return errors.Join(err, conn.Close())
	}, nil
}

func openPostgresLeaseRow(ctx context.Context, addrs []string) (workload.Client, error) {
	pool, err := pgxpool.New(ctx, fmt.Sprintf("%s?sslmode=disable&pool_max_conns=%d", sqlURL("postgres", addrs), peerPool))
	if err != nil {
		return nil, err
	}
	_, err = pool.Exec(ctx, postgresLeases)
	return peer{
		lock: func(ctx context.Context, key string) (unlockFunc, error) {
			for owner := driver.NewID(); ; time.Sleep(peerPoll) {
				if err := pool.QueryRow(ctx, postgresTake, key, owner).Scan(new(int64)); !errors.Is(err, pgx.ErrNoRows) {
					return func(ctx context.Context) error {
						_, err := pool.Exec(ctx, postgresFree, key, owner)
						return err
					}, err
				}
			}
		},
		close: func() error { pool.Close(); return nil },
	}, err
}

func sqlURL(scheme string, addrs []string) string {
	return fmt.Sprintf("%s://%s:%s@%s/%s", scheme, testserver.SQLUser, testserver.SQLPassword, addrs[0], testserver.SQLDatabase)
}
