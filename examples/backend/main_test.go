package main

import (
	"context"
	"testing"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/conformance"
)

func TestConformance(t *testing.T) {
	s := newStore(time.Second)
	conformance.Run(t, conformance.Harness{
		Open: func(context.Context) (interlock.Locker, error) { return interlock.New(s) },
	})
}

func Example() {
	main()
	// Output: holding orders in the example store
}
