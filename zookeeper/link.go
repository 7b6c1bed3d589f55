package zookeeper

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/sleep"
)

// A link is the network under a client of our own: its dialler and its list of
// hosts. Left to itself the client sleeps for a second before it reconnects, and
// waits on a silent server for longer than a lease lasts.
type link struct {
	network driver.Network
	live    *liveness
	conn    *zk.Conn
	events  <-chan zk.Event // closed when the client has stopped

	life    context.Context // its end cuts the socket
	cut     context.CancelFunc
	closing sync.WaitGroup
	failure atomic.Pointer[error] // set while every host has failed in a row

	abandoned atomic.Int64 // the last session given up, which the server may keep until it expires

	// Used by the client's goroutines, one at a time.
	hosts    []string
	dials    int
	failures int // dials since the last handshake
	lastErr  error
	socket   *socket
	heardAt  time.Time // zero while there is no session
	session  int64
	silent   bool // a server took the last handshake and never answered
	quitting bool
}

func newLink(network driver.Network, live *liveness) (l *link, err error) {
	l = &link{network: network, live: live}
	l.life, l.cut = context.WithCancel(context.Background())
	keep := func(conn *zk.Conn) { l.conn = conn } // the dialler needs it before Connect returns
	_, l.events, err = zk.Connect(network.Addrs, live.ttl(),
		keep, zk.WithHostProvider(l), zk.WithDialer(l.redial), zk.WithLogger(log.New(io.Discard, "", 0)), zk.WithLogInfo(false))
	return l, err
}

// Init keeps names unresolved, so that each dial looks them up and TLS can check them.
func (l *link) Init(hosts []string) error {
	l.hosts = hosts
	return nil
}

func (l *link) Len() int { return len(l.hosts) }

// Next asks for the client's sleep only to quit, as nothing else makes it stop dialling.
func (l *link) Next() (host string, sleepFirst bool) {
	l.dials++
	return l.hosts[l.dials%len(l.hosts)], l.quitting
}

func (l *link) Connected() {
	l.failures = 0
	l.failure.Store(nil)
}

// redial is the client's dialler.
func (l *link) redial(_, host string, _ time.Duration) (net.Conn, error) {
	if l.socket != nil {
		l.socket.Close() // the client forgets to, when its session has expired
	}
	if l.failures > 0 && l.failures%len(l.hosts) == 0 {
		if l.lastErr != nil {
			l.failure.Store(new(l.describe(l.lastErr)))
		}
		sleep.For(l.life, min(l.live.ttl()/40, 250*time.Millisecond))
	}
	if l.life.Err() != nil {
		return nil, l.quit()
	}
	if l.hopeless() {
		l.heardAt = time.Time{}
		l.abandoned.Store(l.session)
		return l.expiredSession(), nil
	}
	l.failures++
	began := time.Now()
	ctx, cancel := context.WithTimeout(l.life, l.patience())
	defer cancel()
	conn, err := l.dial(ctx, host)
	if l.lastErr = err; err != nil {
		return nil, err
	}
	l.socket = newSocket(l, conn, began)
	return l.socket, nil
}

// describe calls a failure of TLS a denial only once there is no session. Until
// then the engine must keep trying to release its entries.
func (l *link) describe(err error) error {
	if l.heardAt.IsZero() && driver.CertificateRefused(err) {
		return fmt.Errorf("%w: %w; check tls_ca, tls_cert and tls_key", driver.ErrDenied, err)
	}
	return fmt.Errorf("connect to ZooKeeper: %w", err)
}

func (l *link) dial(ctx context.Context, host string) (net.Conn, error) {
	if l.network.TLS != nil {
		return (&tls.Dialer{Config: l.network.TLS}).DialContext(ctx, "tcp", host)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", host)
}

// patience is how long a server may stay silent before the next one is tried.
// Heartbeats keep a healthy one talking.
func (l *link) patience() time.Duration {
	if l.heardAt.IsZero() || !l.live.inUse() {
		return max(l.live.ttl()/2, 2*time.Second) // no lease is at stake, and there may be only pings
	}
	return max(l.live.ttl()/4, 500*time.Millisecond)
}

// hopeless reports whether to give the session up. If only the server's replies
// are being lost, each handshake would keep its keys locked for another timeout.
// And a server that has lost its data refuses the old session's client for ever.
func (l *link) hopeless() bool {
	silence, ttl := time.Since(l.heardAt), l.live.ttl()
	return !l.heardAt.IsZero() && (silence > ttl || l.silent && silence > ttl/2)
}

// quit stops a client that has no connection. Its Close waits a second for an
// answer, unless the request is already queued when the client fails its queue.
func (l *link) quit() error {
	l.closing.Go(l.conn.Close)
	time.Sleep(2 * time.Millisecond)
	l.quitting = true
	return net.ErrClosed
}

// close stops the client. Unless it ends the session, its nodes are left to expire.
func (l *link) close(ctx context.Context, endSession bool) {
	if endSession && l.conn.State() == zk.StateHasSession {
		defer context.AfterFunc(ctx, l.cut)()
		l.closing.Go(func() {
			l.conn.Close()
			l.cut()
		})
	} else {
		l.cut()
	}
	for range l.events {
	}
	await(ctx, l.closing.Wait)
}
