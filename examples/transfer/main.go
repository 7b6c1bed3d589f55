// Transfer moves money both ways between two accounts at once. Locking the source
// and then the destination would deadlock; DoAll takes the two in one order.
//
//	go run ./examples/transfer
package main

import (
	"context"
	"fmt"
	"maps"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/interlock-go/interlock"
	_ "github.com/interlock-go/interlock/all"
	"github.com/interlock-go/interlock/examples/internal/demo"
	"github.com/interlock-go/interlock/fence"
)

func main() { demo.Main(run) }

func run(ctx context.Context) error {
	const alice, bob = "example:account:alice", "example:account:bob"
	bank := &ledger{balances: map[string]int{alice: 100, bob: 100}, tokens: map[string]int64{}}

	// Each teller has its own Locker, as it would in its own process.
	var tellers errgroup.Group
	for _, t := range []transfer{{alice, bob, 3}, {bob, alice, 1}} {
		tellers.Go(func() error {
			locker, err := interlock.Open(ctx, demo.URL())
			if err != nil {
				return err
			}
			defer locker.Close()
			for i := 0; i < 20 && err == nil; i++ {
				err = t.run(ctx, locker, bank)
			}
			return err
		})
	}
	if err := tellers.Wait(); err != nil {
		return err
	}
	fmt.Printf("after 40 transfers, alice has %d and bob has %d\n", bank.balances[alice], bank.balances[bob])
	return nil
}

type transfer struct {
	from, to string
	amount   int
}

func (t transfer) run(ctx context.Context, locker interlock.Locker, bank *ledger) error {
	return interlock.DoAll(ctx, locker, []string{t.from, t.to}, func(_ context.Context, held *interlock.Leases) error {
		balances, err := bank.exchange(held, nil)
		if err != nil {
			return err
		}
		if balances[t.from] < t.amount {
			return fmt.Errorf("%s has only %d", t.from, balances[t.from])
		}
		balances[t.from] -= t.amount
		balances[t.to] += t.amount
		_, err = bank.exchange(held, balances)
		return err
	})
}

// A ledger stands for a service that has no transactions across calls.
type ledger struct {
	mu       sync.Mutex
	balances map[string]int
	tokens   map[string]int64 // the highest that each account has seen
}

// exchange stores the new balances, if any, and returns those of the held accounts.
// It refuses a caller whose token for any of them is stale.
func (l *ledger) exchange(held *interlock.Leases, updates map[string]int) (map[string]int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, account := range held.Keys() {
		if held.Token(account) < l.tokens[account] {
			return nil, fence.ErrStale
		}
	}
	maps.Copy(l.balances, updates)
	balances := map[string]int{}
	for _, account := range held.Keys() {
		l.tokens[account], balances[account] = held.Token(account), l.balances[account]
	}
	return balances, nil
}
