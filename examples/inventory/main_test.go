package main

import (
	"testing"

	"github.com/interlock-go/interlock/examples/internal/demo"
	"github.com/interlock-go/interlock/internal/testserver"
)

func TestMain(m *testing.M) { demo.Dispatch(main, m.Run) }

func Example() {
	main()
	// Output:
	// version CAS: 4 processes sold 20 of 20. Use it when one row changes, conflicts are rare and the work is safe to repeat.
	// FOR UPDATE: 4 processes sold 20 of 20. Use it when all the work fits in one short transaction on one database.
	// lock and token: 4 processes sold 20 of 20. Use it when the work is slow, spans systems or must not be repeated.
	// A paused holder tried to sell the last item again, and its stale token was refused.
}

func TestOnMySQL(t *testing.T) {
	server, err := testserver.StartMariaDB()
	testserver.Must(t, err)
	defer server.Close()
	t.Setenv("MYSQL_DSN", server.DSN())
	t.Setenv("INTERLOCK_URL", server.URL())
	if err := run(t.Context()); err != nil {
		t.Fatal(err)
	}
}
