package postgres

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/leaserow"
)

const (
	defaultPort = 5432
	// maxConns covers every call that the engine makes at once.
	maxConns = 10
	// connectTimeout ends the connecting that a pool goes on with after its caller has left.
	connectTimeout = 5 * time.Second
	// hostTimeout takes its place where there is another host to try.
	hostTimeout = 2 * time.Second
	// goodbye is how long Close gives connections to end politely.
	goodbye = 100 * time.Millisecond
)

// A pool holds the connections.
type pool struct {
	conns *pgxpool.Pool
	// These are nil if the pool is the user's.
	sever   context.CancelFunc // closes every socket
	silence *leaserow.Silence
}

func (p pool) Close(context.Context) error {
	if p.sever != nil {
		// Left alone, pgx spends many seconds on a connection to a silent server.
		defer p.sever()
		defer time.AfterFunc(goodbye, p.sever).Stop()
		p.conns.Close()
	}
	return nil
}

// run sends a script on one of the connections.
func (p pool) run(ctx context.Context, script string) (results []*pgconn.Result, err error) {
	conn, err := p.conns.Acquire(ctx)
	if err == nil {
		results, err = conn.Conn().PgConn().Exec(ctx, script).ReadAll()
		if errorCode(err) == codeReadOnly {
			_ = conn.Conn().Close(ctx) // the server has been demoted, and dialling again finds the new primary
		}
		if conn.Conn().IsClosed() {
			conn.Hijack() // or the pool would keep its place until a silent server had said goodbye
		}
		conn.Release()
	}
	if p.sever != nil && p.silence.Suspect(err) {
		p.conns.Reset()
	}
	return results, err
}

func poolConfig(u *driver.URL, p *driver.Params) (*pgxpool.Config, error) {
	network, err := u.Network(p, defaultPort)
	if err != nil {
		return nil, err
	}
	name := strings.TrimPrefix(u.Path, "/")
	if name == "" || strings.Contains(name, "/") {
		return nil, fmt.Errorf("%w: the URL must name one database, as in postgres://user@host/db", driver.ErrConfig)
	}
	config, err := pgxpool.ParseConfig("host=localhost sslmode=disable application_name=interlock")
	if err != nil {
		return nil, fmt.Errorf("%w: a PG environment variable: %w", driver.ErrConfig, err)
	}
	config.MaxConns, config.MaxConnIdleTime = maxConns, time.Minute

	c := &config.ConnConfig.Config
	c.Database, c.Password, c.ConnectTimeout = name, network.Password, connectTimeout
	if network.User != "" {
		c.User = network.User
	}
	hosts := make([]*pgconn.FallbackConfig, len(network.Addrs))
	for i, addr := range network.Addrs {
		hosts[i] = hostConfig(addr, network.TLS)
	}
	c.Host, c.Port, c.TLSConfig, c.Fallbacks = hosts[0].Host, hosts[0].Port, hosts[0].TLSConfig, hosts[1:]
	if len(hosts) > 1 {
		c.ValidateConnect, c.ConnectTimeout = pgconn.ValidateConnectTargetSessionAttrsReadWrite, hostTimeout
	}
	return config, nil
}

// hostConfig takes an address that [driver.URL.Network] has checked.
func hostConfig(addr string, secure *tls.Config) *pgconn.FallbackConfig {
	host, digits, _ := net.SplitHostPort(addr)
	port, _ := strconv.ParseUint(digits, 10, 16)
	if secure != nil {
		secure = secure.Clone()
		secure.ServerName = host
	}
	return &pgconn.FallbackConfig{Host: host, Port: uint16(port), TLSConfig: secure}
}

func openPool(config *pgxpool.Config) (pool, error) {
	open, sever := context.WithCancel(context.Background())
	dial := config.ConnConfig.DialFunc
	config.ConnConfig.DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(open, cancel)()
		conn, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return &socket{Conn: conn, forget: context.AfterFunc(open, func() { conn.Close() })}, nil
	}
	config.BeforeConnect = neverCancel
	conns, err := pgxpool.NewWithConfig(open, config)
	if err != nil {
		sever()
		return pool{}, fmt.Errorf("%w: %w", driver.ErrConfig, err)
	}
	return pool{conns: conns, sever: sever, silence: new(leaserow.Silence)}, nil
}

// neverCancel keeps a connection that fails from dialling again to cancel its
// statement. Ours are short, and an abandoned cancel request can crash PgBouncer 1.18.
func neverCancel(_ context.Context, c *pgx.ConnConfig) error {
	var connected atomic.Bool
	dial := c.DialFunc
	c.DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error) {
		if connected.Load() {
			return nil, errors.ErrUnsupported
		}
		return dial(ctx, network, addr)
	}
	c.AfterConnect = func(context.Context, *pgconn.PgConn) error {
		connected.Store(true)
		return nil
	}
	return nil
}

// A socket is a connection that its pool can sever.
type socket struct {
	net.Conn
	forget func() bool
}

func (s *socket) Close() error {
	s.forget()
	return s.Conn.Close()
}
