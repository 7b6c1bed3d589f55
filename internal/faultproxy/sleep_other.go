//go:build !linux

package faultproxy

import (
	"context"
	"time"
)

type sleeper struct{}

func (*sleeper) sleep(ctx context.Context, d time.Duration) { sleepCoarsely(ctx, d) }

func (*sleeper) close() {}
