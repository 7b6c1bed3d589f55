package fence_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	_ "github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	_ "github.com/jackc/pgx/v5/stdlib"
	"go.uber.org/goleak"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/fence"
	"github.com/interlock-go/interlock/internal/testserver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestMySQL(t *testing.T) {
	for name, start := range map[string]func(...string) (*testserver.MySQL, error){
		"MySQL": testserver.StartMySQL, "MariaDB": testserver.StartMariaDB,
	} {
		if name == "MySQL" && testserver.MariaDBOnly() {
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, err := start()
			testserver.Must(t, err)
			t.Cleanup(func() { _ = server.Close() })
			newDatabase(t, "mysql", server.DSN(), fence.MySQLSchema, fence.MySQL).test()
		})
	}
}

func TestPostgres(t *testing.T) {
	t.Parallel()
	server, err := testserver.StartPostgres()
	testserver.Must(t, err)
	t.Cleanup(func() { _ = server.Close() })
	d := newDatabase(t, "pgx", server.URL(), fence.PostgresSchema, fence.Postgres)
	d.test()

	conn, err := pgx.Connect(t.Context(), server.URL())
	d.want(err, nil)
	defer conn.Close(t.Context())
	for _, step := range []struct {
		token int64
		want  error
	}{{2, nil}, {2, nil}, {1, pgx.ErrTxClosed}} {
		d.want(pgx.BeginFunc(t.Context(), conn, func(tx pgx.Tx) error {
			if err := fence.Pgx(t.Context(), tx, "pgx", step.token); step.want != nil {
				d.want(err, fence.ErrStale)
			}
			return nil
		}), step.want)
	}
}

type checkFunc func(context.Context, *sql.Tx, string, int64) error

// A database has one counter, which the tests write through fences.
type database struct {
	*testing.T
	db    *sql.DB
	check checkFunc
}

func newDatabase(t *testing.T, driver, source, schema string, check checkFunc) database {
	db, err := sql.Open(driver, source)
	d := database{t, db, check}
	d.want(err, nil)
	t.Cleanup(func() { _ = db.Close() })
	for _, statement := range []string{schema, "CREATE TABLE counter (n BIGINT)", "INSERT INTO counter VALUES (0)"} {
		_, err := db.ExecContext(t.Context(), statement)
		d.want(err, nil)
	}
	return d
}

func (d database) want(err, want error) {
	d.Helper()
	if !errors.Is(err, want) {
		d.Fatalf("got %v, want %v", err, want)
	}
}

func (d database) begin() *sql.Tx {
	tx, err := d.db.BeginTx(d.Context(), nil)
	d.want(err, nil)
	return tx
}

func (d database) count(q interface {
	QueryRowContext(context.Context, string, ...any) *sql.Row
}) (n int) {
	if err := q.QueryRowContext(d.Context(), "SELECT n FROM counter").Scan(&n); err != nil {
		d.Error(err)
	}
	return n
}

// add reads, modifies and writes the counter, with only the fence to protect it.
func (d database) add(resource string, token int64) error {
	tx, err := d.db.BeginTx(d.Context(), nil)
	if err != nil {
		return err
	}
	if err := d.check(d.Context(), tx, resource, token); err != nil {
		return err
	}
	_, err = tx.ExecContext(d.Context(), fmt.Sprint("UPDATE counter SET n = ", d.count(tx)+1))
	return errors.Join(err, tx.Commit())
}

func (d database) test() {
	d.onlyStaleTokensFail()
	d.resourcesAreComparedExactly()
	d.failureEndsTheTransaction()
	d.checkWaitsForAnOpenTransaction()
	d.noUpdateIsLost()
}

func (d database) onlyStaleTokensFail() {
	const top = 1<<53 - 1
	before := d.count(d.db)
	d.want(d.add("a", top-1), nil)
	d.want(d.add("a", top-1), nil) // the holder's second write
	d.want(d.add("a", top), nil)
	d.want(d.add("a", top-1), fence.ErrStale)
	if added := d.count(d.db) - before; added != 3 {
		d.Errorf("%d writes landed, want 3", added)
	}
	d.want(d.add("a", 0), interlock.ErrConfig)
	d.want(d.add("", 1), interlock.ErrConfig)
	d.want(d.add(strings.Repeat("a", 513), 1), interlock.ErrConfig)
}

func (d database) resourcesAreComparedExactly() {
	for i, resource := range []string{"b", "B", "b ", "b\x00", "b'\xff", strings.Repeat("b", 512)} {
		d.want(d.add(resource, int64(100-i)), nil)
	}
}

// The stale transaction has a snapshot from before the later holder's token.
func (d database) failureEndsTheTransaction() {
	d.want(d.add("c", 1), nil)
	stale := d.begin()
	d.count(stale)
	d.want(d.add("c", 2), nil)
	d.want(d.check(d.Context(), stale, "c", 1), fence.ErrStale)
	d.want(stale.Commit(), sql.ErrTxDone)
}

func (d database) checkWaitsForAnOpenTransaction() {
	reader := d.begin()
	d.want(d.check(d.Context(), reader, "d", 2), nil)
	late := make(chan error)
	go func() { late <- d.add("d", 1) }()
	time.Sleep(50 * time.Millisecond)
	d.want(reader.Commit(), nil)
	d.want(<-late, fence.ErrStale)
}

// Every writer believes that it holds the lock.
func (d database) noUpdateIsLost() {
	d.want(d.add("e", 1), nil)
	before := d.count(d.db)
	var landed atomic.Int32
	var writers sync.WaitGroup
	for writer := range int64(4) {
		writers.Go(func() {
			for round := range int64(10) {
				if err := d.add("e", 1+round+writer%2); err == nil {
					landed.Add(1)
				} else if !errors.Is(err, fence.ErrStale) {
					d.Error(err)
				}
			}
		})
	}
	writers.Wait()
	if added := d.count(d.db) - before; added != int(landed.Load()) || added < 10 {
		d.Errorf("%d writes succeeded, and the counter rose by %d", landed.Load(), added)
	}
}
