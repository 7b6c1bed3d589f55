package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/examples/internal/demo"
)

const product = "example:stock:kettle"

var errSoldOut = errors.New("sold out")

// A way sells one item, and never one too many.
type way struct {
	name, when string
	sell       func(*shop, context.Context) error
}

var ways = []way{
	{"version CAS", "one row changes, conflicts are rare and the work is safe to repeat", (*shop).sellByVersion},
	{"FOR UPDATE", "all the work fits in one short transaction on one database", (*shop).sellForUpdate},
	{"lock and token", "the work is slow, spans systems or must not be repeated", (*shop).sellUnderLock},
}

// A stock is one product's row in a database.
type stock interface {
	reset(ctx context.Context, left int) error

	read(ctx context.Context) (left, version int, err error)
	writeIfVersion(ctx context.Context, version, left int) (written bool, err error)

	// update keeps the row locked while change runs.
	update(ctx context.Context, change func(left int) (int, error)) error

	// These return fence.ErrStale once the row has seen a higher token.
	readFenced(ctx context.Context, token int64) (left int, err error)
	writeFenced(ctx context.Context, token int64, left int) error

	close()
}

type shop struct {
	stock  stock
	locker interlock.Locker
}

func openShop(ctx context.Context, dir string) (*shop, error) {
	url, err := demo.SharedURL(dir)
	if err != nil {
		return nil, err
	}
	s := &shop{stock: fileStock(filepath.Join(dir, "stock"))}
	if dsn := os.Getenv("MYSQL_DSN"); dsn != "" {
		if s.stock, err = openMySQLStock(dsn); err != nil {
			return nil, err
		}
	}
	if s.locker, err = interlock.Open(ctx, url); err != nil {
		s.stock.close()
		return nil, err
	}
	return s, nil
}

func (s *shop) close() {
	_ = s.locker.Close() // whatever it leaves expires
	s.stock.close()
}

func (s *shop) sellByVersion(ctx context.Context) error {
	for {
		left, version, err := s.stock.read(ctx)
		if err != nil {
			return err
		}
		if left == 0 {
			return errSoldOut
		}
		if written, err := s.stock.writeIfVersion(ctx, version, left-1); written || err != nil {
			return err
		}
	}
}

func (s *shop) sellForUpdate(ctx context.Context) error {
	return s.stock.update(ctx, func(left int) (int, error) {
		if left == 0 {
			return 0, errSoldOut
		}
		return left - 1, nil
	})
}

func (s *shop) sellUnderLock(ctx context.Context) error {
	return interlock.Do(ctx, s.locker, product, func(ctx context.Context, lease interlock.Lease) error {
		left, err := s.stock.readFenced(ctx, lease.Token())
		if err != nil {
			return err
		}
		if left == 0 {
			return errSoldOut
		}
		// A call to the warehouse would go here, with no transaction left open.
		return s.stock.writeFenced(ctx, lease.Token(), left-1)
	})
}
