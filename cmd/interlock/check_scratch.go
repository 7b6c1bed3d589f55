package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/config"
	"github.com/interlock-go/interlock/conformance"
	"github.com/interlock-go/interlock/driver"
)

// A scratch is the user's store under a namespace that nobody else has. It lies
// beside the user's and not within it, where some stores would list it as a key.
type scratch struct {
	url       string
	strictURL string
	suffix    string // of the namespace
	require   []interlock.Trait
	minToken  int64
	breaker   bool // a fallback with one store
}

func newScratch(route config.Route) (*scratch, error) {
	u, err := driver.ParseURL(route.URL)
	if err != nil {
		return nil, err
	}
	s := &scratch{
		suffix:  "-check-" + strings.ToLower(rand.Text()[:12]),
		require: route.Require,
		breaker: len(u.Members) == 1,
	}
	var params driver.Params
	params.Set("min_token", u.Query["min_token"])
	s.minToken = params.Int("min_token", 0) // Open reports a bad one

	// Each URL that follows a wrapper's may have a namespace of its own.
	head, members := strings.TrimSpace(route.URL), ""
	for _, member := range slices.Backward(u.Members) {
		parsed, err := driver.ParseURL(member)
		if err != nil {
			return nil, err
		}
		head = strings.TrimSpace(strings.TrimSuffix(head, member))
		members = " " + s.move(member, cmp.Or(parsed.Query["namespace"], u.Query["namespace"])) + members
	}
	head = s.move(head, u.Query["namespace"])
	s.url, s.strictURL = head+members, withParam(head, "order", "strict")+members
	return s, nil
}

// move points a URL at the scratch namespace that lies beside namespace.
func (s *scratch) move(address, namespace string) string {
	namespace = cmp.Or(strings.Trim(namespace, "/"), driver.DefaultNamespace)
	return withParam(address, "namespace", namespace[:min(len(namespace), driver.MaxNamespace-len(s.suffix))]+s.suffix)
}

// withParam sets a parameter in a well-formed URL.
func withParam(address, name, value string) string {
	base, query, _ := strings.Cut(address, "?")
	params, _ := url.ParseQuery(query)
	for typed := range params {
		if strings.EqualFold(strings.TrimSpace(typed), name) {
			params.Del(typed)
		}
	}
	params.Set(name, value)
	return base + "?" + params.Encode()
}

// harness leaves out the cases that need a broken network, a restart or a wrong password.
func (s *scratch) harness() conformance.Harness {
	opener := func(url string) func(context.Context) (interlock.Locker, error) {
		return func(ctx context.Context) (interlock.Locker, error) {
			return interlock.Open(ctx, url, interlock.Require(s.require...))
		}
	}
	return conformance.Harness{Open: opener(s.url), OpenStrict: opener(s.strictURL), Scratch: true, MinToken: s.minToken, FailsFast: s.breaker}
}

func (s *scratch) remove(ctx context.Context) error {
	err := withDriver(ctx, s.url, func(ctx context.Context, d driver.Driver) error {
		purger, ok := d.(driver.Purger)
		if !ok {
			return interlock.ErrUnsupported
		}
		if err := d.Ping(ctx); err != nil {
			return err
		}
		return purger.Purge(ctx)
	})
	if err != nil {
		return fmt.Errorf("the scratch namespace, whose name ends in %s, was not removed: %w", s.suffix, err)
	}
	return nil
}
