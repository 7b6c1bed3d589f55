package mysql

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	client "github.com/go-sql-driver/mysql"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/leaserow"
)

const (
	defaultPort = 3306
	// mainConns covers every call that the engine makes at once.
	mainConns = 10
	// connectTimeout ends the connecting that a pool does on nobody's behalf.
	connectTimeout = 5 * time.Second
)

// pools holds the connections. A user's pool serves as both.
type pools struct {
	main    *sql.DB
	gates   *sql.DB // apart, so that gates can never starve a renewal
	owned   bool
	silence *leaserow.Silence // set if owned
}

func (p pools) Close(context.Context) error {
	if !p.owned {
		return nil
	}
	// Saying goodbye to a server that has gone fails, and the sockets close regardless.
	_ = errors.Join(p.main.Close(), p.gates.Close())
	return nil
}

// heed drops the idle connections if err casts doubt on them.
func (p pools) heed(err error) {
	if p.owned && p.silence.Suspect(err) {
		p.main.SetMaxIdleConns(0)
		p.main.SetMaxIdleConns(mainConns)
	}
}

func clientConfig(u *driver.URL, p *driver.Params) (*client.Config, error) {
	network, err := u.Network(p, defaultPort)
	if err != nil {
		return nil, err
	}
	name := strings.TrimPrefix(u.Path, "/")
	switch {
	case len(network.Addrs) > 1:
		return nil, fmt.Errorf("%w: mysql:// takes one host, the primary's", driver.ErrConfig)
	case name == "" || strings.Contains(name, "/"):
		return nil, fmt.Errorf("%w: the URL must name one database, as in mysql://user@host/db", driver.ErrConfig)
	}
	c := client.NewConfig()
	c.Net, c.Addr, c.DBName = "tcp", network.Addrs[0], name
	c.User, c.Passwd = network.User, network.Password
	if c.TLS = network.TLS; c.TLS != nil {
		c.TLS.ServerName, _, _ = net.SplitHostPort(c.Addr) // Network has checked it
	}
	c.Params = map[string]string{"autocommit": "1"}
	c.RejectReadOnly = true // after a failover, dial again to find the new primary
	c.Logger = &client.NopLogger{}
	return c, nil
}

func openPools(c *client.Config) (pools, error) {
	connector, err := client.NewConnector(c)
	if err != nil {
		return pools{}, fmt.Errorf("%w: %w", driver.ErrConfig, err)
	}
	p := pools{main: sql.OpenDB(timedConnector{connector}), gates: sql.OpenDB(connector), owned: true, silence: new(leaserow.Silence)}
	p.main.SetMaxOpenConns(mainConns)
	p.main.SetMaxIdleConns(mainConns)
	p.main.SetConnMaxIdleTime(time.Minute)
	return p, nil
}

type timedConnector struct{ sqldriver.Connector }

func (c timedConnector) Connect(ctx context.Context) (sqldriver.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	return c.Connector.Connect(ctx)
}
