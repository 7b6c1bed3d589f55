package file

import (
	"context"
	"os"
	"testing"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/conformance"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	opener := func(opts ...interlock.Option) func(context.Context) (interlock.Locker, error) {
		opts = append(opts, interlock.WithTTL(testTTL))
		return func(ctx context.Context) (interlock.Locker, error) { return New(ctx, dir, opts...) }
	}
	conformance.Run(t, conformance.Harness{
		Open:       opener(),
		OpenStrict: opener(interlock.WithStrictOrder()),
		Lose:       func(_ context.Context, key string) error { return os.Remove(inNamespace(dir, hashName(key))) },
		Scratch:    true,
	})
}
