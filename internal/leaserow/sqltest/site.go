// Package sqltest holds the tests that every SQL backend must pass, and their helpers.
package sqltest

import (
	"context"
	"crypto/rand"
	"database/sql"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/conformance"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/faultproxy"
	"github.com/interlock-go/interlock/internal/testserver"
)

// Promptly is ample on a loaded machine, and far below the TTL that a Site starts with.
const Promptly = 15 * time.Second

// A Site is a namespace of one test's own, and a way to reach it.
type Site struct {
	T         testing.TB
	DB        *sql.DB // for looking behind the backend's back
	Namespace string
	url       url.URL
}

// NewSite returns a new namespace at address, with a TTL so long that expiry plays no part.
func NewSite(tb testing.TB, address string, db *sql.DB) Site {
	u, err := url.Parse(address)
	testserver.Must(tb, err)
	s := Site{T: tb, DB: db, Namespace: rand.Text(), url: *u}
	return s.With("ttl=1m&namespace=" + s.Namespace)
}

// URL returns the site's address.
func (s Site) URL() string { return s.url.String() }

// With adds or replaces parameters.
func (s Site) With(params string) Site {
	added, err := url.ParseQuery(params)
	s.OK(err)
	query := s.url.Query()
	for name := range added {
		query.Set(name, added.Get(name))
	}
	s.url.RawQuery = query.Encode()
	return s
}

// As changes the login.
func (s Site) As(user, password string) Site {
	s.url.User = url.UserPassword(user, password)
	return s
}

// In changes the database.
func (s Site) In(database string) Site {
	s.url.Path = "/" + database
	return s
}

// At changes the hosts.
func (s Site) At(hosts string) Site {
	s.url.Host = hosts
	return s
}

// Proxied puts a faulty network in front of the server.
func (s Site) Proxied() (Site, *faultproxy.Proxy) {
	proxy, err := faultproxy.New(s.url.Host)
	s.OK(err)
	s.T.Cleanup(proxy.Close)
	return s.At(proxy.Addr()), proxy
}

// OK ends the test on an error.
func (s Site) OK(err error) {
	s.T.Helper()
	if err != nil {
		s.T.Fatal(err)
	}
}

// Context returns a context for a step that should be prompt.
func (s Site) Context() context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), Promptly)
	s.T.Cleanup(cancel)
	return ctx
}

// Open returns a Locker that is closed with the test.
func (s Site) Open() interlock.Locker {
	s.T.Helper()
	return s.Keep(interlock.Open(s.Context(), s.URL()))
}

// Keep closes a new Locker with the test.
func (s Site) Keep(l interlock.Locker, err error) interlock.Locker {
	s.T.Helper()
	s.OK(err)
	s.T.Cleanup(func() { _ = l.Close() }) // some tests cut it off
	return l
}

// OpenErr returns the reason why the site does not open, or nil.
func (s Site) OpenErr() error {
	l, err := interlock.Open(s.Context(), s.URL())
	if err != nil {
		return err
	}
	return l.Close()
}

// Driver returns a driver that has not been pinged.
func (s Site) Driver() driver.Driver {
	s.T.Helper()
	u, err := driver.ParseURL(s.URL())
	s.OK(err)
	d, err := driver.Open(u, driver.NewConfig())
	s.OK(err)
	s.T.Cleanup(func() { s.OK(d.Close(context.Background())) })
	return d
}

// Lock takes key, which must be free.
func (s Site) Lock(l interlock.Locker, key string, opts ...interlock.LockOption) interlock.Lease {
	s.T.Helper()
	lease, err := l.TryLock(s.Context(), key, opts...)
	s.OK(err)
	return lease
}

// Queue has l wait for key. The function that it returns waits for the lease.
func (s Site) Queue(l interlock.Locker, key string, opts ...interlock.LockOption) func() interlock.Lease {
	s.T.Helper()
	before := strings.Count(s.Line(key), "[")
	var lease interlock.Lease
	ctx, done := s.Context(), make(chan error, 1)
	go func() {
		var err error
		lease, err = l.Lock(ctx, key, opts...)
		done <- err
	}()
	s.Eventually("the waiter is in line", func() bool { return strings.Count(s.Line(key), "[") > before })
	return func() interlock.Lease {
		s.T.Helper()
		s.OK(<-done)
		return lease
	}
}

// Exec runs statements, in which $ns stands for the quoted namespace.
func (s Site) Exec(statements ...string) {
	s.T.Helper()
	for _, statement := range statements {
		_, err := s.DB.ExecContext(s.Context(), s.expand(statement))
		s.OK(err)
	}
}

// Block keeps the row locks of a statement, in which $ns is as for Exec, until end is called.
func (s Site) Block(statement string) (end func()) {
	s.T.Helper()
	tx, err := s.DB.BeginTx(s.T.Context(), nil)
	s.OK(err)
	_, err = tx.ExecContext(s.Context(), s.expand(statement))
	s.OK(err)
	return func() { s.OK(tx.Rollback()) }
}

// Value returns the one value that a query yields. In it, $ns is as for Exec.
func (s Site) Value(query string) (value string) {
	s.T.Helper()
	s.OK(s.DB.QueryRowContext(s.Context(), s.expand(query)).Scan(&value))
	return value
}

// Line returns what is stored in the line of a plain key.
func (s Site) Line(key string) string {
	s.T.Helper()
	return s.Value("SELECT COALESCE(MAX(line), '') FROM interlock_leases WHERE namespace = $ns AND name = '" + key + "'")
}

func (s Site) expand(statement string) string {
	return strings.ReplaceAll(statement, "$ns", "'"+s.Namespace+"'")
}

// Eventually ends the test unless holds comes true promptly.
func (s Site) Eventually(what string, holds func() bool) {
	s.T.Helper()
	for deadline := time.Now().Add(Promptly); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.T.Fatalf("waited in vain until %s", what)
		}
	}
}

// Harness returns the conformance harness for the site, with a short TTL.
func (s Site) Harness(restart func() error) conformance.Harness {
	const wrong = "not-the-password"
	s = s.With("ttl=2s")
	opener := func(s Site) func(context.Context) (interlock.Locker, error) {
		return func(ctx context.Context) (interlock.Locker, error) { return interlock.Open(ctx, s.URL()) }
	}
	return conformance.Harness{
		Open: opener(s),
		OpenVia: func(ctx context.Context, route func(string) string) (interlock.Locker, error) {
			return opener(s.At(route(s.url.Host)))(ctx)
		},
		OpenStrict: opener(s.With("order=strict")),
		OpenDenied: opener(s.As(testserver.SQLUser, wrong)),
		Password:   wrong,
		Restart:    func(context.Context) error { return restart() },
		Scratch:    true,
	}
}
