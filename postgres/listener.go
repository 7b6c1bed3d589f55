package postgres

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/leaserow"
	"github.com/interlock-go/interlock/internal/sleep"
)

const (
	// listenerCheck is how long the connection may be silent before it is tested,
	// and how long it then has to answer.
	listenerCheck = 5 * time.Second
	// listenerRest is the pause after a connection has failed.
	listenerRest = 250 * time.Millisecond
)

var errCannotListen = errors.New("this connection cannot receive notifications")

// A listener is the [leaserow.Waker] that receives NOTIFY. It connects once
// somebody waits. Whenever it is not listening, waiters poll.
type listener struct {
	leaserow.NoWaker
	client    string
	conns     *pgxpool.Pool
	mailboxes *driver.Mailboxes
	wanted    chan struct{}
	listening atomic.Bool
	stop      context.CancelFunc
	running   sync.WaitGroup
}

func startListener(conns *pgxpool.Pool, mailboxes *driver.Mailboxes) *listener {
	ctx, stop := context.WithCancel(context.Background())
	l := &listener{client: driver.NewID(), conns: conns, mailboxes: mailboxes, wanted: make(chan struct{}, 1), stop: stop}
	l.running.Go(func() { l.run(ctx) })
	return l
}

func (l *listener) Queued(_, _ string) bool {
	select {
	case l.wanted <- struct{}{}:
	default:
	}
	return l.listening.Load()
}

func (l *listener) Close() {
	l.stop()
	l.running.Wait()
}

func (l *listener) run(ctx context.Context) {
	for {
		select {
		case <-l.wanted:
		case <-ctx.Done():
			return
		}
		if errors.Is(l.listen(ctx), errCannotListen) {
			return
		}
		sleep.For(ctx, listenerRest)
	}
}

// listen delivers notifications until its connection fails.
func (l *listener) listen(ctx context.Context) error {
	setup, cancel := context.WithTimeout(ctx, listenerCheck)
	defer cancel()
	pooled, err := l.conns.Acquire(setup)
	if err != nil {
		return err
	}
	// Taken out of the pool, it counts against no limit and never goes back listening.
	conn := pooled.Hijack()
	defer conn.PgConn().Conn().Close()
	if err := l.subscribe(setup, conn); err != nil {
		return err
	}
	l.setListening(true)
	defer l.setListening(false)
	for err == nil {
		err = l.receive(ctx, conn)
	}
	return err
}

// setListening has every waiter ask again, since it may have missed its notification.
func (l *listener) setListening(on bool) {
	l.listening.Store(on)
	l.mailboxes.PostAll()
}

func (l *listener) subscribe(ctx context.Context, conn *pgx.Conn) error {
	// A pooler makes up the process id that it greets a client with. Behind one,
	// LISTEN would stay on a session that goes to other clients.
	var pid uint32
	if err := conn.QueryRow(ctx, "SELECT pg_backend_pid()", pgx.QueryExecModeSimpleProtocol).Scan(&pid); err != nil {
		return err
	}
	if pid != conn.PgConn().PID() {
		return errCannotListen
	}
	return conn.PgConn().Exec(ctx, "LISTEN interlock_"+l.client).Close()
}

func (l *listener) receive(ctx context.Context, conn *pgx.Conn) error {
	quiet, cancel := context.WithTimeout(ctx, listenerCheck)
	defer cancel()
	notification, err := conn.WaitForNotification(quiet)
	switch {
	case notification != nil:
		l.mailboxes.Post(parseWake(notification.Payload))
	case err == nil:
		return errCannotListen // the user's OnNotification has taken it
	case quiet.Err() != nil && ctx.Err() == nil:
		answer, cancel := context.WithTimeout(ctx, listenerCheck)
		defer cancel()
		return conn.Ping(answer)
	}
	return err
}

// parseWake reads the payload that interlock_wake sends.
func parseWake(payload string) (id string, r driver.Result) {
	if _, err := fmt.Sscan(payload, &id, &r.Token, &r.Tokens); err != nil || r.Token == 0 {
		return id, driver.Result{}
	}
	r.Status = driver.Granted
	return id, r
}
