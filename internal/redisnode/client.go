package redisnode

import (
	"context"
	"net"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/interlock-go/interlock/driver"
)

// ClientOptions configure a client of the server at addr that keeps deadlines,
// never retries, and prints nothing.
func ClientOptions(addr string, network driver.Network, db int, s Settings) *goredis.Options {
	opt := &goredis.Options{
		Addr:      addr,
		Username:  network.User,
		Password:  network.Password,
		DB:        db,
		TLSConfig: network.TLS,

		ContextTimeoutEnabled: true,
		MaxRetries:            -1,
		DialTimeout:           s.Timeout(),
		ReadTimeout:           s.Timeout(),

		// None of these serves a lock, and each costs round trips or system calls.
		Protocol:                 2,
		DisableIdentity:          true,
		PipelinePoolSize:         -1,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
	dial := goredis.NewDialer(opt)
	opt.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		if err != nil {
			return failedDial{Refusal(err)}, nil // go-redis unwraps it once
		}
		return conn, nil
	}
	return opt
}

// A failedDial reports its error at first use. Told of it at once, go-redis
// would print it, retry, and after a few stop dialling for a second at a time.
type failedDial struct{ err error }

func (f failedDial) Read([]byte) (int, error)       { return 0, f.err }
func (f failedDial) Write([]byte) (int, error)      { return 0, f.err }
func (failedDial) Close() error                     { return nil }
func (failedDial) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (failedDial) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (failedDial) SetDeadline(time.Time) error      { return nil }
func (failedDial) SetReadDeadline(time.Time) error  { return nil }
func (failedDial) SetWriteDeadline(time.Time) error { return nil }

// Dial returns a Node with connections of its own.
func Dial(opt *goredis.Options) *Node {
	return &Node{client: goredis.NewClient(opt), owned: true}
}

// Borrow returns a Node that uses the connections and hooks of client, and leaves
// it open. By default a client ignores deadlines and repeats commands, so the
// Node works through a view of it that has its own copy of the options.
func Borrow(client *goredis.Client, s Settings) *Node {
	view := client.WithTimeout(s.Timeout())
	opt := view.Options()
	opt.ContextTimeoutEnabled, opt.MaxRetries = true, 0
	return &Node{client: view}
}
