package redisfence_test

import (
	"errors"
	"testing"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/fence"
	"github.com/interlock-go/interlock/fence/redisfence"
	"github.com/interlock-go/interlock/internal/testserver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestFence(t *testing.T) {
	server, err := testserver.StartRedis()
	testserver.Must(t, err)
	defer server.Close()
	client := redis.NewClient(&redis.Options{Addr: server.Addr})
	defer client.Close()

	const top = 1<<53 - 1 // where Lua's numbers stop being exact
	ctx := t.Context()
	holder := func(token int64) redisfence.Fence {
		return redisfence.Fence{Client: client, Key: "fence", Token: token}
	}
	earlier, later := holder(top-1), holder(top)
	counts := redisfence.NewScript("#!lua\nreturn #KEYS .. ' ' .. #ARGV .. ' ' .. KEYS[1] .. ' ' .. ARGV[2]")
	for i, step := range []struct {
		got  *redis.Cmd
		want string
		err  error
	}{
		{got: earlier.Do(ctx, "GET", "data"), err: redis.Nil},
		{got: earlier.Do(ctx, "SET", "data", "first"), want: "OK"},
		{got: earlier.Do(ctx, "SET", "data", "second", "EX", 100), want: "OK"},
		{got: later.Do(ctx, "GET", "data"), want: "second"},
		{got: earlier.Do(ctx, "SET", "data", "late"), err: fence.ErrStale}, // a read is enough to shut it out
		{got: client.Do(ctx, "GET", "data"), want: "second"},
		{got: client.Do(ctx, "GET", "fence"), want: "9007199254740991"},
		{got: later.Run(ctx, counts, []string{"k"}, "a", "b"), want: "1 2 k b"},
		{got: earlier.Run(ctx, counts, []string{"k"}, "a", "b"), err: fence.ErrStale},
		{got: holder(0).Do(ctx, "GET", "data"), err: interlock.ErrConfig},
	} {
		if got, err := step.got.Text(); got != step.want || !errors.Is(err, step.err) {
			t.Errorf("step %d: got %q, %v; want %q, %v", i, got, err, step.want, step.err)
		}
	}
}
