// Package postgres locks on PostgreSQL 14 and later. Importing it registers
//
//	postgres://user:password@host:5432/database
//
// and postgresql:// as another name for it.
//
// A key is a committed row that lists its holders and waiters, and expires by the
// server's clock. A release hands the key to the next waiter through NOTIFY. No
// lock depends on a session, so it works through a pooler in transaction mode,
// where waiters poll.
//
// A failover can lose locks unless commits wait for a standby, and only then is
// the store Durable.
package postgres

import (
	"context"
	_ "embed"
	"fmt"
	"strconv"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/leaserow"
)

// Schema is the SQL that creates the tables and functions. It can be applied more than once.
//
//go:embed sql/schema.sql
var Schema string

func init() {
	driver.Register("postgres", open)
	driver.Register("postgresql", open)
}

// New returns a Locker that uses conns, which it never closes or reconfigures. Once
// a call has had to wait, it keeps one further connection, made by the pool but
// outside its limit.
func New(ctx context.Context, conns *pgxpool.Pool, opts ...interlock.Option) (interlock.Locker, error) {
	return interlock.Connect(ctx, func(cfg *driver.Config) (driver.Driver, error) {
		if conns == nil {
			return nil, fmt.Errorf("%w: the *pgxpool.Pool is nil", driver.ErrConfig)
		}
		p, err := readParams(&cfg.Params)
		if err != nil {
			return nil, err
		}
		return newStore(cfg, p, pool{conns: conns}), nil
	}, opts...)
}

// WithoutCreate runs no DDL: [Schema] must have been applied.
func WithoutCreate() interlock.Option { return interlock.WithParam("create", "false") }

// AllowUnsynced accepts a server with fsync off, which can forget a lock in a power cut.
func AllowUnsynced() interlock.Option { return interlock.WithParam("allow_unsynced", "true") }

type params struct{ create, allowUnsynced bool }

func readParams(p *driver.Params) (params, error) {
	if p.Has("sslmode") {
		return params{}, fmt.Errorf("%w: in place of sslmode use tls=true, with tls_ca for a private authority, or nothing for plain TCP", driver.ErrConfig)
	}
	read := params{create: p.Bool("create", true), allowUnsynced: p.Bool("allow_unsynced", false)}
	return read, p.Err()
}

func open(u *driver.URL, cfg *driver.Config) (driver.Driver, error) {
	config, err := poolConfig(u, &cfg.Params)
	if err != nil {
		return nil, err
	}
	p, err := readParams(&cfg.Params)
	if err != nil {
		return nil, err
	}
	own, err := openPool(config)
	if err != nil {
		return nil, err
	}
	return newStore(cfg, p, own), nil
}

func newStore(cfg *driver.Config, p params, conns pool) *leaserow.Store {
	mailboxes := new(driver.Mailboxes)
	l := startListener(conns.conns, mailboxes)
	return leaserow.New(cfg, leaserow.Parts{
		Backend: "postgres",
		Database: &database{pool: conns, params: p, vars: leaserow.Vars{
			"namespace": quote(cfg.Namespace),
			"now":       clock,
			"ttl":       strconv.FormatInt(cfg.TTL.Microseconds(), 10),
			"max_line":  strconv.Itoa(leaserow.MaxLine),
		}},
		Waker:     l,
		Mailboxes: mailboxes,
		Client:    l.client,
	})
}
