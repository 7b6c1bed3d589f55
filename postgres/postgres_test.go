package postgres_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/faultproxy"
	"github.com/interlock-go/interlock/internal/leaserow/sqltest"
	"github.com/interlock-go/interlock/internal/testserver"
	"github.com/interlock-go/interlock/postgres"
)

func TestLeaseRows(t *testing.T) {
	newSite(t).Open() // so that the tables are there for the tests that start with plain SQL
	sqltest.Run(t, newSite)
}

// usersPool returns a pool on the site's server, with pgx's own parameters.
func usersPool(s sqltest.Site, params string) *pgxpool.Pool {
	address, _, _ := strings.Cut(s.URL(), "?")
	pool, err := pgxpool.New(s.Context(), address+"?sslmode=disable&"+params)
	s.OK(err)
	s.T.Cleanup(pool.Close)
	return pool
}

func over(s sqltest.Site, pool *pgxpool.Pool, opts ...interlock.Option) interlock.Locker {
	s.T.Helper()
	return s.Keep(postgres.New(s.Context(), pool, append(opts, interlock.WithNamespace(s.Namespace))...))
}

func TestUsersPoolTakesTwoRoundTrips(t *testing.T) {
	t.Parallel()
	s, proxy := newSite(t).Proxied()
	pool := usersPool(s, "")
	l := over(s, pool)
	sqltest.CheckRoundTrips(s, l, func() int { return proxy.Stats().RoundTrips })
	s.OK(l.Close())
	s.OK(pool.Ping(s.Context()))
}

func TestFailedCallSendsNoCancelRequest(t *testing.T) {
	t.Parallel()
	s, proxy := newSite(t).Proxied()
	d := s.Driver()
	s.OK(d.Ping(s.Context()))
	before := proxy.Stats().Accepted
	proxy.DropReply(faultproxy.Match{Contains: "interlock_leases"})
	_, err := d.List(s.Context(), "k")
	time.Sleep(300 * time.Millisecond) // pgx would dial in the background
	if dialled := proxy.Stats().Accepted - before; err == nil || dialled != 0 {
		t.Errorf("List: %v, and then %d new connections", err, dialled)
	}
}

func TestAnySession(t *testing.T) {
	t.Parallel()
	for name, params := range map[string]string{
		"Serializable":  "default_transaction_isolation=serializable&timezone=Pacific/Auckland&standard_conforming_strings=off",
		"OneConnection": "pool_max_conns=1&default_transaction_isolation=repeatable%20read&timezone=Pacific/Midway&client_encoding=SJIS",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			pool := usersPool(s, params)
			sqltest.Contend(s, func() interlock.Locker { return over(s, pool) })
			sqltest.Outlast(s, over(s, pool, interlock.WithTTL(2*time.Second)), s.Open())
		})
	}
}

func addUser(s sqltest.Site, name string) sqltest.Site {
	s.Exec("CREATE USER " + name + " PASSWORD '" + testserver.SQLPassword + "'")
	return s.As(name, testserver.SQLPassword)
}

func TestSchema(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	name := "db" + strings.ToLower(s.Namespace)
	s.Exec("CREATE DATABASE " + name)
	s = s.In(name)
	s.DB = openDB(t, strings.TrimSuffix(sharedServer(t).URL(), testserver.SQLDatabase)+name)
	s.Exec("REVOKE CREATE ON SCHEMA public FROM PUBLIC")
	limited := addUser(s, name)
	sqltest.CheckSchema(s, limited, postgres.Schema, func() {
		s.Is(limited.OpenErr(), interlock.ErrDenied, "interlock_leases")
		s.Exec(postgres.Schema, "GRANT SELECT, INSERT, UPDATE, DELETE ON interlock_leases, interlock_registers TO "+name)
	})

	s.Exec("ALTER TABLE interlock_leases SET UNLOGGED")
	s.Is(s.OpenErr(), interlock.ErrUnsupported, "interlock_leases", "SET LOGGED")
}

func TestTLS(t *testing.T) {
	t.Parallel()
	server := ownServer(t)
	s := siteOn(t, server)
	s.Exec("CREATE USER secure SUPERUSER PASSWORD '" + testserver.SQLPassword + "'")
	rules := "hostssl all secure 127.0.0.1/32 scram-sha-256 clientcert=verify-ca\n"
	s.OK(os.WriteFile(filepath.Join(server.Dir, "data", "pg_hba.conf"), []byte(rules), 0o600))
	s.OK(server.Restart())
	sqltest.CheckTLS(s, "secure", server.Certs)
}

func TestCommitsAreSyncedWhateverTheSession(t *testing.T) {
	t.Parallel()
	server := ownServer(t, "synchronous_commit=off", "wal_writer_delay=10s")
	s := siteOn(t, server)
	s.Lock(s.Open(), "k")
	s.OK(server.Restart())
	_, err := s.Open().TryLock(s.Context(), "k")
	s.Is(err, interlock.ErrBusy)
}

func TestUnsyncedServerIsRefused(t *testing.T) {
	t.Parallel()
	s := siteOn(t, ownServer(t, "fsync=off"))
	s.Is(s.OpenErr(), interlock.ErrUnsupported, "fsync", "allow_unsynced=true")
	accepting := s.With("allow_unsynced=true")
	s.OK(accepting.OpenErr())
	if refused, accepted := s.Verdict("fsync"), accepting.Verdict("fsync"); refused != driver.Unsafe || accepted != driver.Risky {
		t.Errorf("the verdicts are %q and %q", refused, accepted)
	}
}

func TestFailoverToASynchronousStandby(t *testing.T) {
	t.Parallel()
	primary := ownServer(t)
	standby, err := primary.StartStandby()
	testserver.Must(t, err)
	t.Cleanup(func() { testserver.Must(t, standby.Close()) })
	s := siteOn(t, primary)
	s.Is(s.At(standby.Addr).OpenErr(), interlock.ErrUnsupported, "primary")

	s = s.At(standby.Addr + "," + primary.Addr).With("require=durable")
	s.Is(s.OpenErr(), interlock.ErrUnsupported, "durable")
	s.Exec("ALTER SYSTEM SET synchronous_standby_names = '*'", "SELECT pg_reload_conf()")
	s.Eventually("the standby is synchronous", func() bool {
		return s.Value("SELECT COUNT(*) FROM pg_stat_replication WHERE sync_state = 'sync'") == "1"
	})
	lease, other := s.Lock(s.Open(), "k"), s.Open()

	s.OK(primary.Close())
	s.DB = openDB(t, standby.URL())
	s.Exec("SELECT pg_promote()")
	next := s.Queue(other, "k")
	s.OK(lease.Unlock(s.Context()))
	if token := next().Token(); token <= lease.Token() {
		t.Errorf("token %d follows %d", token, lease.Token())
	}
}

func TestBadInput(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Is(s.In("").OpenErr(), driver.ErrConfig, "database")
	s.Is(s.In("nowhere").OpenErr(), driver.ErrConfig, "nowhere")
	s.Is(s.With("sslmode=require").OpenErr(), driver.ErrConfig, "tls=true")
	s.Is(s.With("strategy=for-update").OpenErr(), driver.ErrConfig, "unknown parameter")
	_, err := postgres.New(s.Context(), nil)
	s.Is(err, driver.ErrConfig, "nil")
}
