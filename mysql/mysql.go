// Package mysql locks on MySQL 8 or MariaDB 10.11 and later. Importing it registers
//
//	mysql://user:password@host:3306/database?strategy=optimistic
//
// A key is a committed row that lists its holders and waiters, and expires by the
// server's clock. The [Strategy] only decides how waiters learn of their turn, so
// clients of the two strategies exclude each other.
//
// Every client must write to the same server. A failover can lose locks, so the
// store is never Durable.
package mysql

import (
	"context"
	"database/sql"
	_ "embed"
	"fmt"
	"strconv"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/leaserow"
)

// Schema is the SQL that creates the tables. It can be applied more than once.
//
//go:embed sql/schema.sql
var Schema string

func init() { driver.Register("mysql", open) }

// New returns a Locker that uses db, a pool of github.com/go-sql-driver/mysql with
// a default database and autocommit on. It never closes or reconfigures the pool.
// If the pool is limited, [ForUpdate] leaves half of it free.
func New(ctx context.Context, db *sql.DB, opts ...interlock.Option) (interlock.Locker, error) {
	return interlock.Connect(ctx, func(cfg *driver.Config) (driver.Driver, error) {
		if db == nil {
			return nil, fmt.Errorf("%w: the *sql.DB is nil", driver.ErrConfig)
		}
		p, err := readParams(&cfg.Params)
		if err != nil {
			return nil, err
		}
		return newStore(cfg, p, pools{main: db, gates: db}), nil
	}, opts...)
}

// A Strategy is how waiters learn of their turn.
type Strategy string

const (
	// Optimistic waiters poll, the more often the nearer they are to the front.
	// Nobody holds a connection. It is the default.
	Optimistic Strategy = "optimistic"
	// ForUpdate waiters block in SELECT ... FOR UPDATE. Each takes a connection,
	// as does the holder that it waits for.
	ForUpdate Strategy = "for-update"
)

// WithStrategy chooses the Strategy.
func WithStrategy(s Strategy) interlock.Option { return interlock.WithParam("strategy", string(s)) }

// WithMaxGates bounds the connections that [ForUpdate] holds. Further waiters
// poll. The default is 64.
func WithMaxGates(n int) interlock.Option { return interlock.WithParam("max_gates", strconv.Itoa(n)) }

// WithoutCreate runs no DDL: [Schema] must have been applied.
func WithoutCreate() interlock.Option { return interlock.WithParam("create", "false") }

// WithSingleWriter accepts a Galera or multi-primary cluster, on the promise that
// every client uses the same member.
func WithSingleWriter() interlock.Option { return interlock.WithParam("single_writer", "true") }

// AllowUnsynced accepts a server that does not sync each commit, and so can forget
// a lock in a crash.
func AllowUnsynced() interlock.Option { return interlock.WithParam("allow_unsynced", "true") }

const defaultMaxGates = 64

type params struct {
	strategy      Strategy
	maxGates      int64
	create        bool
	singleWriter  bool
	allowUnsynced bool
}

func readParams(p *driver.Params) (params, error) {
	read := params{
		strategy:      Strategy(p.Choice("strategy", string(Optimistic), string(Optimistic), string(ForUpdate))),
		maxGates:      p.Int("max_gates", defaultMaxGates),
		create:        p.Bool("create", true),
		singleWriter:  p.Bool("single_writer", false),
		allowUnsynced: p.Bool("allow_unsynced", false),
	}
	return read, p.Err()
}

func open(u *driver.URL, cfg *driver.Config) (driver.Driver, error) {
	c, err := clientConfig(u, &cfg.Params)
	if err != nil {
		return nil, err
	}
	p, err := readParams(&cfg.Params)
	if err != nil {
		return nil, err
	}
	own, err := openPools(c)
	if err != nil {
		return nil, err
	}
	return newStore(cfg, p, own), nil
}

func newStore(cfg *driver.Config, p params, conns pools) *leaserow.Store {
	parts := leaserow.Parts{
		Backend: "mysql",
		Database: &database{pools: conns, params: p, vars: leaserow.Vars{
			"namespace": quote(cfg.Namespace),
			"now":       clock,
			"ttl":       strconv.FormatInt(cfg.TTL.Microseconds(), 10),
		}},
		Waker:     leaserow.NoWaker{},
		Mailboxes: new(driver.Mailboxes),
	}
	if p.strategy == ForUpdate {
		parts.Waker = newGates(conns.gates, p.maxGates, cfg.TTL, parts.Mailboxes)
	}
	return leaserow.New(cfg, parts)
}
