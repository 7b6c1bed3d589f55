package main

import (
	"testing"

	"github.com/interlock-go/interlock/examples/internal/demo"
)

func TestMain(m *testing.M) { demo.Dispatch(main, m.Run) }

func Example() {
	main()
	// Output:
	// a joins: the shards are with [a a a a a a]
	// b joins: the shards are with [a b a b a b]
	// c joins: the shards are with [a b c a b c]
	// the leader dies: the shards are with [b c b c b c]
}
