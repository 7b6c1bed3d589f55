package driver

import (
	"context"
	"fmt"
)

// A Verdict says how much a Finding matters.
type Verdict string

// The verdicts.
const (
	Fine    Verdict = "ok"
	Unknown Verdict = "unknown" // the store would not say
	Risky   Verdict = "risky"   // locks work, but a fault could cost more than it needs to
	Unsafe  Verdict = "unsafe"  // exclusion can break
)

// A Finding is what a review made of one setting.
type Finding struct {
	Setting string  `json:"setting"`
	Value   string  `json:"value"`
	Verdict Verdict `json:"verdict"`
	Advice  string  `json:"advice,omitempty"` // what to change and why, unless Fine
}

// A Reviewer is a Driver that can judge its store's settings.
type Reviewer interface {
	// Review changes nothing. It works without a successful Ping, since a store
	// that Ping refuses is the one most in need of it.
	Review(ctx context.Context) ([]Finding, error)
}

// A Purger is a Driver that can remove its namespace.
type Purger interface {
	// Purge deletes all that the namespace holds, the floor and the registers
	// too, and nothing outside it. It is for scratch namespaces that nobody uses
	// any more, and only Close may follow it. For the empty namespace it returns
	// ErrPurgeAll.
	Purge(ctx context.Context) error
}

// ErrPurgeAll refuses to purge the empty namespace, which other data may share.
var ErrPurgeAll = fmt.Errorf("%w: the empty namespace cannot be purged", ErrConfig)
