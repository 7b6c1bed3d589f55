// Inventory has several processes sell the last items of a product, in three ways,
// and then shows a paused lock holder's late write being refused.
//
//	go run ./examples/inventory
//
// The stock is a file, or a MySQL row if MYSQL_DSN is set. The locks are files,
// or at INTERLOCK_URL.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/interlock-go/interlock"
	_ "github.com/interlock-go/interlock/all"
	"github.com/interlock-go/interlock/examples/internal/demo"
	"github.com/interlock-go/interlock/fence"
)

const (
	items   = 20
	sellers = 4
)

func main() {
	if name := demo.Role(); name != "" {
		demo.Main(func(ctx context.Context) error { return sellOut(ctx, os.Getenv("SHOP_DIR"), name) })
	} else {
		demo.Main(run)
	}
}

func run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "inventory")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	s, err := openShop(ctx, dir)
	if err != nil {
		return err
	}
	defer s.close()

	for _, w := range ways {
		if err := s.stock.reset(ctx, items); err != nil {
			return err
		}
		sold, err := race(ctx, dir, w.name)
		if err != nil {
			return err
		}
		if sold != items {
			return fmt.Errorf("%s: sold %d of %d", w.name, sold, items)
		}
		fmt.Printf("%s: %d processes sold %d of %d. Use it when %s.\n", w.name, sellers, sold, items, w.when)
	}
	return s.pauseAHolder(ctx)
}

// race starts the sellers, and adds up what they sold.
func race(ctx context.Context, dir, name string) (int64, error) {
	var sold atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range sellers {
		group.Go(func() error {
			seller, err := demo.Child(ctx, name, "SHOP_DIR="+dir)
			if err != nil {
				return err
			}
			out, err := seller.Output()
			if err != nil {
				return err
			}
			n, err := strconv.ParseInt(string(out), 10, 64)
			sold.Add(n)
			return err
		})
	}
	err := group.Wait()
	return sold.Load(), err
}

// sellOut is one seller's process. It prints how many it sold.
func sellOut(ctx context.Context, dir, name string) error {
	s, err := openShop(ctx, dir)
	if err != nil {
		return err
	}
	defer s.close()
	sell := ways[slices.IndexFunc(ways, func(w way) bool { return w.name == name })].sell
	for sold := 0; ; sold++ {
		if err := sell(s, ctx); errors.Is(err, errSoldOut) {
			fmt.Print(sold)
			return nil
		} else if err != nil {
			return err
		}
	}
}

// pauseAHolder has a seller read that one item is left, stall until its lock has
// gone and another has sold that item, and then carry on as if nothing had happened.
func (s *shop) pauseAHolder(ctx context.Context) error {
	if err := s.stock.reset(ctx, 1); err != nil {
		return err
	}
	paused, err := s.locker.Lock(ctx, product, interlock.MaxHold(100*time.Millisecond))
	if err != nil {
		return err
	}
	defer func() { _ = paused.Unlock(ctx) }()
	seen, err := s.stock.readFenced(ctx, paused.Token())
	if err != nil {
		return err
	}
	if err := s.sellUnderLock(ctx); err != nil {
		return err
	}
	if err := s.stock.writeFenced(ctx, paused.Token(), seen-1); !errors.Is(err, fence.ErrStale) {
		return errors.Join(errors.New("the late write was not refused as stale"), err)
	}
	fmt.Println("A paused holder tried to sell the last item again, and its stale token was refused.")
	return nil
}
