package zookeeper

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/go-zookeeper/zk"

	"github.com/interlock-go/interlock/driver"
)

func (s *store) Raise(ctx context.Context, name string, n int64) (int64, error) {
	return call(ctx, s, func() (int64, error) {
		if err := s.barrier(); err != nil {
			return 0, err
		}
		if name == driver.Floor {
			return s.liftFloor(n)
		}
		for ctx.Err() == nil {
			switch old, err := s.raiseOnce(s.paths.register(name), n); {
			case errors.Is(err, zk.ErrBadVersion), errors.Is(err, zk.ErrNodeExists): // another client came first
			case errors.Is(err, zk.ErrNoNode):
				if err := s.makePath(s.paths.registers()); err != nil {
					return 0, err
				}
			default:
				return old, err
			}
		}
		return 0, ctx.Err()
	})
}

// raiseOnce is one compare-and-swap.
func (s *store) raiseOnce(path string, n int64) (old int64, err error) {
	value := strconv.AppendInt(nil, n, 10)
	swap := txn{s.create(path, value, zk.FlagPersistent)}
	data, stat, err := s.conn.Get(path)
	if err == nil {
		if old, err = strconv.ParseInt(string(data), 10, 64); err != nil {
			return 0, driver.Permanent(fmt.Errorf("%s does not hold a number; delete it", path))
		}
		swap = txn{&zk.SetDataRequest{Path: path, Data: value, Version: stat.Version}}
	}
	if err = ignore(zk.ErrNoNode, err); err == nil && n > old {
		_, _, err = s.commit(swap)
	}
	return old, err
}
