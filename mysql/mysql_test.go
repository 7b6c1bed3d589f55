package mysql_test

import (
	"context"
	"database/sql"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/leaserow"
	"github.com/interlock-go/interlock/internal/leaserow/sqltest"
	"github.com/interlock-go/interlock/internal/testserver"
	"github.com/interlock-go/interlock/mysql"
)

func TestLeaseRows(t *testing.T) {
	each(t, func(t *testing.T, f *flavour) { sqltest.Run(t, f.site) })
}

// over returns a Locker on a user's own pool.
func over(s sqltest.Site, db *sql.DB, opts ...interlock.Option) interlock.Locker {
	s.T.Helper()
	return s.Keep(mysql.New(s.Context(), db, append(opts, interlock.WithNamespace(s.Namespace))...))
}

func TestUsersPoolTakesTwoRoundTrips(t *testing.T) {
	each(t, func(t *testing.T, f *flavour) {
		for _, strategy := range []mysql.Strategy{mysql.Optimistic, mysql.ForUpdate} {
			s := f.site(t)
			_, proxy := s.Proxied()
			db := openPool(t, strings.Replace(f.shared(t).DSN(), f.shared(t).Addr, proxy.Addr(), 1))
			l := over(s, db, mysql.WithStrategy(strategy))
			sqltest.CheckRoundTrips(s, l, func() int { return proxy.Stats().RoundTrips })
			s.OK(l.Close())
			s.OK(db.PingContext(s.Context()))
		}
	})
}

// The floor's row is kept shared here, so only a statement that waits there cannot finish.
func TestOnlyACrowdWaitsAtTheFloor(t *testing.T) {
	each(t, func(t *testing.T, f *flavour) {
		s := f.site(t)
		d := s.Driver()
		s.OK(d.Ping(s.Context()))
		join := func(ctx context.Context, key string) (driver.Ref, error) {
			ref := driver.Ref{Key: key, ID: driver.NewID()}
			results, _ := d.Acquire(ctx, []driver.Request{{Ref: ref, Shared: true, Tokens: 1}}) // errors are in the results
			return ref, results[0].Err
		}
		joinRenewLeave := func(within time.Duration, ref driver.Ref) (errs [3]error) {
			limit := func() context.Context {
				ctx, cancel := context.WithTimeout(t.Context(), within)
				t.Cleanup(cancel)
				return ctx
			}
			_, errs[0] = join(limit(), ref.Key)
			_, errs[1] = d.Renew(limit(), []driver.Ref{ref})
			_, errs[2] = d.Release(limit(), []driver.Ref{ref})
			return errs
		}
		lone, err := join(s.Context(), "lone")
		var crowded driver.Ref
		for err == nil && len(s.Line("crowded")) < 2*leaserow.CrowdedLine {
			crowded, err = join(s.Context(), "crowded")
		}
		s.OK(err)

		defer s.Block("SELECT 1 FROM interlock_registers WHERE namespace = $ns AND name = '' LOCK IN SHARE MODE")()
		if errs := joinRenewLeave(sqltest.Promptly, lone); errs != [3]error{} {
			t.Errorf("on a short line: %v", errs)
		}
		before := s.Line("crowded")
		if errs := joinRenewLeave(200*time.Millisecond, crowded); s.Line("crowded") != before {
			t.Errorf("a call went straight to the crowded row: %v", errs)
		}
		// They are still waiting in the server, and not with the row locked.
		s.Exec("SELECT 1 FROM interlock_leases WHERE namespace = $ns AND name = 'crowded' FOR UPDATE NOWAIT")
	})
}

func TestAnySession(t *testing.T) {
	each(t, func(t *testing.T, f *flavour) {
		isolation, modes := "transaction_isolation", "ANSI,NO_BACKSLASH_ESCAPES,TRADITIONAL"
		if f == mariaDB {
			isolation, modes = "tx_isolation", "ORACLE,SIMULTANEOUS_ASSIGNMENT,EMPTY_STRING_IS_NULL,NO_BACKSLASH_ESCAPES"
		}
		for name, session := range map[string]url.Values{
			"FoundRows":    {"clientFoundRows": {"true"}, "time_zone": {"'+12:00'"}, isolation: {"'READ-COMMITTED'"}},
			"LaxMode":      {"sql_mode": {"''"}, "time_zone": {"'-11:00'"}, "charset": {"latin1"}, isolation: {"'SERIALIZABLE'"}},
			"ForeignModes": {"sql_mode": {"'" + modes + "'"}, "charset": {"gbk"}, "parseTime": {"true"}, isolation: {"'READ-UNCOMMITTED'"}},
			"SafeUpdates":  {"sql_safe_updates": {"1"}, "collation": {"utf8mb4_unicode_ci"}, "interpolateParams": {"true"}},
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				s, db := f.site(t), f.pool(t, session.Encode())
				sqltest.Contend(s, func() interlock.Locker { return over(s, db, mysql.WithStrategy(mysql.ForUpdate)) })

				l := over(s, db, interlock.WithTTL(2*time.Second))
				for _, key := range []string{"Job", "job", "job ", "jöb"} {
					s.Lock(l, key)
				}
				_, err := over(s, db).TryLock(s.Context(), "job")
				s.Is(err, interlock.ErrBusy)
				sqltest.Outlast(s, l, s.Open())
				s.Eventually("idle rows are pruned", func() bool {
					return s.Value("SELECT COUNT(*) FROM interlock_leases WHERE namespace = $ns AND name LIKE 'new%'") == "0"
				})
			})
		}
	})
}

func addUser(s sqltest.Site, name, options string) sqltest.Site {
	s.Exec("CREATE USER " + name + " IDENTIFIED BY '" + testserver.SQLPassword + "' " + options)
	return s.As(name, testserver.SQLPassword)
}

func TestSchema(t *testing.T) {
	each(t, func(t *testing.T, f *flavour) {
		s := f.site(t).With("strategy=for-update")
		name := "db" + s.Namespace[:20]
		s.Exec("CREATE DATABASE " + name)
		s = s.In(name)
		limited := addUser(s, name, "")
		s.Exec("GRANT SELECT ON " + name + ".* TO " + name)
		sqltest.CheckSchema(s, limited, mysql.Schema, func() {
			reader := limited.Open()
			_, err := reader.Lock(s.Context(), "k")
			s.Is(err, interlock.ErrDenied, "INSERT")
			s.Exec("GRANT INSERT, UPDATE, DELETE ON " + name + ".* TO " + name)
		})

		s.Exec("ALTER TABLE " + name + ".interlock_gates ENGINE = MyISAM")
		s.Is(s.OpenErr(), interlock.ErrUnsupported, "ENGINE = InnoDB")
	})
}

func TestTLS(t *testing.T) {
	each(t, func(t *testing.T, f *flavour) {
		s := f.site(t)
		addUser(s, s.Namespace, "REQUIRE X509")
		s.Exec("GRANT ALL ON " + testserver.SQLDatabase + ".* TO " + s.Namespace)
		sqltest.CheckTLS(s, s.Namespace, f.shared(t).Certs)
	})
}

// It changes global settings, so no other test of a flavour runs beside it.
func TestUnsafeServerIsRefused(t *testing.T) {
	each(t, func(t *testing.T, f *flavour) {
		type change struct{ setting, bad, good, accept string }
		changes := []change{
			{"read_only", "ON", "OFF", ""},
			{"innodb_flush_log_at_trx_commit", "0", "1", "allow_unsynced=true"},
			{"max_allowed_packet", "1048576", "DEFAULT", ""},
		}
		s := f.site(t)
		if f == mySQL {
			s.Exec("INSTALL PLUGIN group_replication SONAME 'group_replication.so'")
			defer s.Exec("UNINSTALL PLUGIN group_replication")
			changes = append(changes, change{"group_replication_single_primary_mode", "OFF", "ON", "single_writer=true"})
		}
		for _, c := range changes {
			func() {
				if verdict := s.Verdict(c.setting); verdict != driver.Fine {
					t.Errorf("%s is %q at first", c.setting, verdict)
				}
				s.Exec("SET GLOBAL " + c.setting + " = " + c.bad)
				defer s.Exec("SET GLOBAL " + c.setting + " = " + c.good)
				s.Is(s.OpenErr(), interlock.ErrUnsupported, c.setting, c.accept)
				if verdict := s.Verdict(c.setting); verdict != driver.Unsafe {
					t.Errorf("%s = %s is %q", c.setting, c.bad, verdict)
				}
				if c.accept != "" {
					s.OK(s.With(c.accept).OpenErr())
				}
			}()
		}
		s.Is(s.With("require=durable").OpenErr(), interlock.ErrUnsupported)
	})
}

func TestBadInput(t *testing.T) {
	s := mariaDB.site(t)
	s.Is(s.In("").OpenErr(), driver.ErrConfig, "database")
	s.Is(s.In("nowhere").OpenErr(), driver.ErrConfig, "nowhere")
	s.Is(s.At("127.0.0.1:1,127.0.0.1:2").OpenErr(), driver.ErrConfig, "one host")
	s.Is(s.With("strategy=pessimistic").OpenErr(), driver.ErrConfig, "for-update")
	s.Is(s.With("parseTime=true").OpenErr(), driver.ErrConfig, "unknown parameter")

	_, err := mysql.New(s.Context(), nil)
	s.Is(err, driver.ErrConfig, "nil")
	_, err = mysql.New(s.Context(), mariaDB.pool(t, "autocommit=0"))
	s.Is(err, interlock.ErrUnsupported, "autocommit=1")
	_, err = mysql.New(s.Context(), openPool(t, strings.TrimSuffix(mariaDB.shared(t).DSN(), testserver.SQLDatabase)))
	s.Is(err, driver.ErrConfig, "database")
}
