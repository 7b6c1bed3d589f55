package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/config"
	"github.com/interlock-go/interlock/conformance"
	"github.com/interlock-go/interlock/driver"
)

// choreLimit bounds a review, and the removal of a scratch namespace.
const choreLimit = 30 * time.Second

func newCheck(store *storeFlags) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Test a store, and review its settings",
		Long: `Check runs the conformance suite against your store, then reads the server's
settings and says what to change. With --config it checks each store in the file.

It works in a scratch namespace, which it removes, so it is safe on a store in use.
It takes about six times the TTL, and exits 1 if a case fails or a setting is unsafe.`,
		Example: `  interlock check --backend 'redis://localhost?ttl=2s'
  interlock check --config locks.yaml --json`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			routes, err := store.routes(cmd)
			if err != nil {
				return err
			}
			return checkAll(cmd, routes, asJSON)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array, with an element for each store")
	return cmd
}

// A checkResult is what check found out about one store.
type checkResult struct {
	Prefix string `json:"prefix"`
	OK     bool   `json:"ok"`
	Error  string `json:"error,omitempty"`
	conformance.Report
	Findings []driver.Finding `json:"findings"`
}

func checkAll(cmd *cobra.Command, c *config.Config, asJSON bool) error {
	var results []checkResult
	var errs []error
	stores := c.Stores()
	for _, route := range stores {
		if len(stores) > 1 && !asJSON {
			fmt.Fprintf(cmd.OutOrStdout(), "== %v\n", route)
		}
		result, err := checkStore(cmd.Context(), route, showProgress(cmd.ErrOrStderr()))
		if cmd.Context().Err() != nil {
			return err
		}
		if err != nil {
			_, result.Error = outcome(err)
			if len(stores) > 1 {
				err = fmt.Errorf("%w (%v)", err, route)
			}
		}
		if !asJSON {
			result.print(cmd.OutOrStdout())
		}
		results, errs = append(results, result), append(errs, err)
	}
	if asJSON {
		errs = append(errs, writeJSON(cmd.OutOrStdout(), results))
	}
	if err := errors.Join(errs...); err != nil || !slices.ContainsFunc(results, func(r checkResult) bool { return !r.OK }) {
		return err
	}
	return errors.New("the check failed")
}

func checkStore(ctx context.Context, route config.Route, progress func(conformance.Result, int, int)) (checkResult, error) {
	result := checkResult{Prefix: route.Prefix, Findings: []driver.Finding{}}
	result.Results = []conformance.Result{}
	s, err := newScratch(route)
	if err != nil {
		return result, err
	}
	var roundTrip driver.Finding
	err = withDriver(ctx, s.url, func(ctx context.Context, d driver.Driver) (err error) {
		roundTrip, err = measureRoundTrip(ctx, d)
		return err
	})
	if err == nil {
		result.Findings = append(result.Findings, roundTrip)
		result.Report, err = conformance.Check(ctx, s.harness(), progress)
		err = errors.Join(err, s.remove(context.WithoutCancel(ctx)))
	}
	// A store that was refused as unsafe is the one most in need of a review.
	if err == nil || errors.Is(err, interlock.ErrUnsupported) {
		findings, reviewErr := review(ctx, route.URL)
		result.Findings, err = append(findings, result.Findings...), cmp.Or(err, reviewErr)
	}
	unsafe := slices.ContainsFunc(result.Findings, func(f driver.Finding) bool { return f.Verdict == driver.Unsafe })
	if result.OK = err == nil && !unsafe && len(result.Failures()) == 0; errors.Is(err, interlock.ErrUnsupported) {
		_, reason := outcome(err)
		err = exitError{exitFailed, reason} // a verdict on the store, not a mistake in the command
	}
	return result, err
}

// withDriver runs a chore on a client of its own. An error that is of no other
// kind is an outage, as it is to a Locker.
func withDriver(ctx context.Context, url string, chore func(context.Context, driver.Driver) error) error {
	u, err := driver.ParseURL(url)
	if err != nil {
		return err
	}
	d, err := driver.Open(u, driver.NewConfig())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, choreLimit)
	defer cancel()
	defer d.Close(ctx)
	if err = chore(ctx, d); err != nil && !driver.IsPermanent(err) && !errors.Is(err, interlock.ErrUnavailable) {
		return fmt.Errorf("%w: %w", interlock.ErrUnavailable, err)
	}
	return err
}

func review(ctx context.Context, url string) ([]driver.Finding, error) {
	findings := []driver.Finding{}
	err := withDriver(ctx, url, func(ctx context.Context, d driver.Driver) error {
		reviewer, ok := d.(driver.Reviewer)
		if !ok {
			return nil
		}
		found, err := reviewer.Review(ctx)
		findings = append(findings, found...)
		return err
	})
	return findings, err
}

// measureRoundTrip reaches the store, and judges the time of a read against the TTL.
func measureRoundTrip(ctx context.Context, d driver.Driver) (driver.Finding, error) {
	// A call is given TTL/5, and should have room to be ten times slower than usual.
	const tripsInTTL = 50
	contact, cancel := context.WithTimeout(ctx, max(d.Info().TTL/2, 5*time.Second))
	defer cancel()
	if err := d.Ping(contact); err != nil {
		return driver.Finding{}, err
	}
	trips := make([]time.Duration, 9)
	for i := range trips {
		began := time.Now()
		if _, err := d.Raise(ctx, "round trip", 0); err != nil {
			return driver.Finding{}, err
		}
		trips[i] = time.Since(began)
	}
	slices.Sort(trips)
	median, ttl := trips[len(trips)/2].Round(time.Microsecond), d.Info().TTL
	finding := driver.Finding{Setting: "round trip", Value: fmt.Sprintf("%v, with a TTL of %v", median, ttl), Verdict: driver.Fine}
	if median*tripsInTTL > ttl {
		finding.Verdict = driver.Risky
		finding.Advice = fmt.Sprintf("a slow spell would lose locks; use ttl=%v or more", (median*tripsInTTL + time.Second).Truncate(time.Second))
	}
	return finding, nil
}
