package driver

import "context"

type noTokensKey struct{}

// WithoutTokens tells List not to wait for tokens, on a store whose holders write
// theirs after the grant. It still gives those that are there, and zero for the rest.
// The hint is in the context so that it passes through wrappers.
func WithoutTokens(ctx context.Context) context.Context {
	return context.WithValue(ctx, noTokensKey{}, true)
}

// WantsTokens reports whether List must give the token of every holder.
func WantsTokens(ctx context.Context) bool { return ctx.Value(noTokensKey{}) == nil }
