package mysql

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/interlock-go/interlock/internal/keyname"
	"github.com/interlock-go/interlock/internal/leaserow"
)

var (
	//go:embed sql/gate_session.sql
	gateSessionSQL string
	//go:embed sql/gate_shut.sql
	gateShutSQL string
	//go:embed sql/gate_wait.sql
	gateWaitSQL string
)

const (
	// gateSlice bounds one blocking statement. The server carries on with a
	// statement whose client has gone, so this is how a wait gets cancelled.
	gateSlice = 100 * time.Millisecond
	// gateTimeout is how long a silent connection is trusted.
	gateTimeout = 2 * time.Second
)

// The slice has ended, on MySQL, on MariaDB, or by innodb_lock_wait_timeout.
var errsTimeout = []uint16{3024, 1969, 1205}

var errPoolBusy = errors.New("half of the pool is in use")

// A gateConn is a connection whose session is set up for gates.
type gateConn struct{ conn *sql.Conn }

func connectGate(ctx context.Context, db *sql.DB, ttl time.Duration) (gateConn, error) {
	ctx, cancel := context.WithTimeout(ctx, gateTimeout)
	defer cancel()
	conn, err := db.Conn(ctx)
	if err != nil {
		return gateConn{}, err
	}
	// Counted after the taking, so that Lockers that share a pool cannot all pass at once.
	if stats := db.Stats(); stats.MaxOpenConnections > 0 && stats.InUse > stats.MaxOpenConnections/2 {
		return gateConn{}, errors.Join(errPoolBusy, conn.Close())
	}
	c := gateConn{conn}
	idle := leaserow.Vars{"seconds": fmt.Sprint(int(ttl.Seconds()) + 2)}
	for _, statement := range splitStatements(leaserow.Expand(gateSessionSQL, idle)) {
		if err := c.exec(ctx, statement); err != nil {
			c.discard()
			return gateConn{}, err
		}
	}
	return c, nil
}

func (c gateConn) shut(ctx context.Context, id string) error {
	return c.exec(ctx, leaserow.Expand(gateShutSQL, gateVars(id)))
}

// wait blocks at another entry's gate for one slice, and reports whether it is open.
func (c gateConn) wait(ctx context.Context, id string) (open bool, err error) {
	err = c.exec(ctx, leaserow.Expand(gateWaitSQL, gateVars(id), sliceVars))
	if slices.Contains(errsTimeout, errorNumber(err)) {
		return false, nil
	}
	return err == nil, err
}

var sliceVars = leaserow.Vars{"seconds": fmt.Sprint(gateSlice.Seconds()), "milliseconds": fmt.Sprint(gateSlice.Milliseconds())}

func gateVars(id string) leaserow.Vars { return leaserow.Vars{"id": quote(keyname.Escape(id))} }

func (c gateConn) rollBack(ctx context.Context) error { return c.exec(ctx, "ROLLBACK") }

func (c gateConn) keepAlive(ctx context.Context) error { return c.exec(ctx, "DO 0") }

func (c gateConn) exec(ctx context.Context, statement string) error {
	ctx, cancel := context.WithTimeout(ctx, gateTimeout)
	defer cancel()
	_, err := c.conn.ExecContext(ctx, statement)
	return err
}

// discard closes the connection. Back in the pool, its session would go to the next user.
func (c gateConn) discard() {
	_ = c.conn.Raw(func(any) error { return sqldriver.ErrBadConn }) // the error is the one given
}
