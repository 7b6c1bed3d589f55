package postgres_test

import (
	"database/sql"
	"sync"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"
	"go.uber.org/goleak"

	"github.com/interlock-go/interlock/internal/leaserow/sqltest"
	"github.com/interlock-go/interlock/internal/testserver"
	_ "github.com/interlock-go/interlock/postgres"
)

var shared struct {
	once   sync.Once
	server *testserver.Postgres
	err    error
}

func sharedServer(tb testing.TB) *testserver.Postgres {
	shared.once.Do(func() { shared.server, shared.err = testserver.StartPostgres() })
	testserver.Must(tb, shared.err)
	return shared.server
}

func ownServer(tb testing.TB, settings ...string) *testserver.Postgres {
	server, err := testserver.StartPostgres(settings...)
	testserver.Must(tb, err)
	tb.Cleanup(func() { testserver.Must(tb, server.Close()) })
	return server
}

func siteOn(tb testing.TB, server *testserver.Postgres) sqltest.Site {
	return sqltest.NewSite(tb, server.URL(), openDB(tb, server.URL()))
}

func openDB(tb testing.TB, url string) *sql.DB {
	db, err := sql.Open("pgx", url+"?sslmode=disable")
	testserver.Must(tb, err)
	tb.Cleanup(func() { db.Close() })
	return db
}

func newSite(tb testing.TB) sqltest.Site { return siteOn(tb, sharedServer(tb)) }

// pooledSite is newSite behind PgBouncer.
func pooledSite(tb testing.TB) sqltest.Site {
	bouncer, err := testserver.StartPgBouncer(sharedServer(tb))
	testserver.Must(tb, err)
	tb.Cleanup(func() {
		if tb.Failed() {
			tb.Log(bouncer.Log())
		}
		testserver.Must(tb, bouncer.Close())
	})
	return newSite(tb).At(bouncer.Addr)
}

// suite stops the shared server before goleak looks.
type suite struct{ *testing.M }

func (s suite) Run() int {
	code := s.M.Run()
	if shared.server != nil && shared.server.Close() != nil {
		return 1
	}
	return code
}

func TestMain(m *testing.M) { goleak.VerifyTestMain(suite{m}) }
