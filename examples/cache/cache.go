package main

import (
	"context"
	_ "embed"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/interlock-go/interlock"
)

//go:embed publish.lua
var publishLua string

var publish = redis.NewScript(publishLua)

// localLife is how stale a read can be.
const localLife = 100 * time.Millisecond

// A cache is one process's copy of a value that is kept in Redis and costly to build.
// The lock saves work; the compare-and-swap is what keeps the value right.
type cache struct {
	redis  *redis.Client
	locker interlock.Locker
	key    string
	build  func(context.Context) (string, error)
	local  atomic.Pointer[copyOf]
}

type copyOf struct {
	value   string
	expires time.Time
}

func (c *cache) get(ctx context.Context) (string, error) {
	now := time.Now()
	if local := c.local.Load(); local != nil && now.Before(local.expires) {
		return local.value, nil
	}
	value, _, err := c.fetch(ctx)
	for err == nil && value == "" {
		err = interlock.Do(ctx, c.locker, c.key+":rebuild", func(ctx context.Context, _ interlock.Lease) (err error) {
			value, err = c.rebuild(ctx)
			return err
		})
	}
	if err == nil {
		c.local.Store(&copyOf{value, now.Add(localLife)})
	}
	return value, err
}

// fetch returns an empty value if there is none.
func (c *cache) fetch(ctx context.Context) (value, version string, err error) {
	entry, err := c.redis.HGetAll(ctx, c.key).Result()
	return entry["value"], entry["version"], err
}

// rebuild returns an empty value if the source changed while it was being built.
func (c *cache) rebuild(ctx context.Context) (string, error) {
	value, version, err := c.fetch(ctx)
	if err != nil || value != "" {
		return value, err // whoever had the lock before has built it
	}
	if value, err = c.build(ctx); err != nil {
		return "", err
	}
	if published, err := publish.Run(ctx, c.redis, []string{c.key}, version, value).Bool(); !published {
		return "", err
	}
	return value, nil
}

// invalidate follows each change to the source.
func (c *cache) invalidate(ctx context.Context) error {
	_, err := c.redis.TxPipelined(ctx, func(tx redis.Pipeliner) error {
		tx.HIncrBy(ctx, c.key, "version", 1)
		tx.HDel(ctx, c.key, "value")
		return nil
	})
	return err
}

// getUnderLock is the simple way, for comparison: a read lock round each read.
func (c *cache) getUnderLock(ctx context.Context) (value string, err error) {
	err = interlock.Do(ctx, c.locker, c.key+":rebuild", func(ctx context.Context, _ interlock.Lease) (err error) {
		value, _, err = c.fetch(ctx)
		return err
	}, interlock.Shared())
	return value, err
}
