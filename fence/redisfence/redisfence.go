// Package redisfence makes Redis refuse the writes of a holder that has lost its
// lock without knowing it. The lock itself may live in any store.
//
// A fence is a Redis key that keeps the highest token seen. Reads go through it
// as well as writes: a read records the token, so that an earlier holder's late
// write cannot land between it and the write that depends on it.
package redisfence

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/interlock-go/interlock/fence"
)

//go:embed check.lua
var checkLua string

// A Script is Lua that runs only if its token is not stale.
type Script struct{ script *redis.Script }

// NewScript puts the check in front of src, which may start with a shebang.
func NewScript(src string) *Script {
	shebang := ""
	if strings.HasPrefix(src, "#!") {
		shebang, src, _ = strings.Cut(src, "\n")
		shebang += "\n"
	}
	return &Script{redis.NewScript(shebang + checkLua + src)}
}

// A Fence is one holder's way to the data that its lock protects.
type Fence struct {
	// Client must answer at once, so it cannot be a pipeline.
	Client redis.Scripter
	// Key keeps the highest token, and must not be evicted. In a cluster it shares
	// a hash tag with the data.
	Key string
	// Token is the lease's.
	Token int64
}

// Run runs s with its own keys and arguments. If a later holder has been through
// the fence, s does not run, and the error is fence.ErrStale.
func (f Fence) Run(ctx context.Context, s *Script, keys []string, args ...any) *redis.Cmd {
	if err := fence.Validate(f.Key, f.Token); err != nil {
		return redis.NewCmdResult(nil, fmt.Errorf("fence %q: %w", f.Key, err))
	}
	cmd := s.script.Run(ctx, f.Client, append(slices.Clip(keys), f.Key), append(slices.Clip(args), f.Token)...)
	if err := cmd.Err(); redis.HasErrorPrefix(err, stalePrefix) {
		_, highest, _ := strings.Cut(err.Error(), stalePrefix)
		cmd.SetErr(fmt.Errorf("fence %q: %w: it is %d, and %s has been seen", f.Key, fence.ErrStale, f.Token, highest))
	}
	return cmd
}

const stalePrefix = "STALETOKEN "

var commandScript = NewScript("return redis.call(ARGV[1], KEYS[1], unpack(ARGV, 2))")

// Do is Run for one command on one key, such as GET, SET or HINCRBY.
func (f Fence) Do(ctx context.Context, command, key string, args ...any) *redis.Cmd {
	return f.Run(ctx, commandScript, []string{key}, append([]any{command}, args...)...)
}
