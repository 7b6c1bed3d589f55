package driver

import "context"

type noTokensKey struct{}

// WithoutTokens tells List that its caller will not read the holders' tokens.
// A store whose holders write theirs after the grant then need not wait for them.
// The hint is in the context so that it passes through wrappers.
func WithoutTokens(ctx context.Context) context.Context {
	return context.WithValue(ctx, noTokensKey{}, true)
}

// WantsTokens reports whether List must give the token of every holder.
func WantsTokens(ctx context.Context) bool { return ctx.Value(noTokensKey{}) == nil }
