package mysql_test

import (
	"database/sql"
	"errors"
	"sync"
	"testing"

	client "github.com/go-sql-driver/mysql"
	"go.uber.org/goleak"

	"github.com/interlock-go/interlock/internal/leaserow/sqltest"
	"github.com/interlock-go/interlock/internal/testserver"
	_ "github.com/interlock-go/interlock/mysql"
)

// A flavour is a kind of server, and the one of that kind that the tests share.
type flavour struct {
	name  string
	start func(flags ...string) (*testserver.MySQL, error)

	once   sync.Once
	server *testserver.MySQL
	err    error
}

var (
	mySQL   = &flavour{name: "MySQL", start: testserver.StartMySQL}
	mariaDB = &flavour{name: "MariaDB", start: testserver.StartMariaDB}
)

func flavours() []*flavour {
	if testserver.MariaDBOnly() {
		return []*flavour{mariaDB}
	}
	return []*flavour{mySQL, mariaDB}
}

func (f *flavour) shared(tb testing.TB) *testserver.MySQL {
	f.once.Do(func() { f.server, f.err = f.start() })
	testserver.Must(tb, f.err)
	return f.server
}

func (f *flavour) site(tb testing.TB) sqltest.Site {
	return sqltest.NewSite(tb, f.shared(tb).URL(), f.pool(tb, ""))
}

// pool returns a user's own pool, with the given DSN parameters.
func (f *flavour) pool(tb testing.TB, params string) *sql.DB {
	return openPool(tb, f.shared(tb).DSN()+"?"+params)
}

func openPool(tb testing.TB, dsn string) *sql.DB {
	config, err := client.ParseDSN(dsn)
	testserver.Must(tb, err)
	config.Logger = &client.NopLogger{}
	connector, err := client.NewConnector(config)
	testserver.Must(tb, err)
	db := sql.OpenDB(connector)
	tb.Cleanup(func() { db.Close() })
	return db
}

// each runs test on every flavour at once.
func each(t *testing.T, test func(*testing.T, *flavour)) {
	for _, f := range flavours() {
		t.Run(f.name, func(t *testing.T) {
			t.Parallel()
			test(t, f)
		})
	}
}

// suite stops the shared servers before goleak looks.
type suite struct{ *testing.M }

func (s suite) Run() int {
	code := s.M.Run()
	var err error
	for _, f := range flavours() {
		if f.server != nil {
			err = errors.Join(err, f.server.Close())
		}
	}
	if err != nil {
		return 1
	}
	return code
}

func TestMain(m *testing.M) { goleak.VerifyTestMain(suite{m}) }
