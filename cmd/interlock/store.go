package main

import (
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/config"
	"github.com/interlock-go/interlock/driver"
)

// storeFlags says where the locks are.
type storeFlags struct{ url, configFile string }

func (f *storeFlags) addTo(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.StringVar(&f.url, "backend", "", "the store's `URL` (default $INTERLOCK_URL)")
	flags.StringVar(&f.configFile, "config", "", "a YAML `FILE` that chooses a store by the key's prefix")
	// These fail only for a flag that does not exist.
	_ = root.MarkPersistentFlagFilename("config", "yaml", "yml")
	_ = root.RegisterFlagCompletionFunc("backend", cobra.NoFileCompletions)
}

// routes returns the stores that the user named. There is no default: a lock on
// one host must never stand in for a fleet's by accident.
func (f *storeFlags) routes(cmd *cobra.Command) (*config.Config, error) {
	url, given := f.url, cmd.Flags().Changed
	switch {
	case given("backend") && given("config"):
		return nil, usageError(cmd, "give --backend or --config, not both")
	case given("config"):
		return config.Load(f.configFile)
	case !given("backend"):
		url = os.Getenv("INTERLOCK_URL")
	}
	if strings.TrimSpace(url) == "" {
		return nil, usageError(cmd, "no backend: give --backend URL or --config FILE, or set INTERLOCK_URL; "+
			"for example redis://host:6379 or, for one host, file:///tmp/locks")
	}
	return &config.Config{Routes: []config.Route{{URL: url}}}, nil
}

// open connects to the stores that key may need, or to all if it is empty, so
// that an outage on another route stops nothing.
func (f *storeFlags) open(ctx context.Context, cmd *cobra.Command, key string) (interlock.Locker, error) {
	all, err := f.routes(cmd)
	if err != nil {
		return nil, err
	}
	own := all.Route(key)
	own.Prefix = ""
	needed := config.Config{Routes: []config.Route{own}}
	for _, route := range all.Routes {
		if len(route.Prefix) > len(key) && strings.HasPrefix(route.Prefix, key) { // recipes add to a key
			needed.Routes = append(needed.Routes, route)
		}
	}
	if len(needed.Routes) == 1 {
		return interlock.Open(ctx, own.URL, interlock.Require(own.Require...))
	}
	return needed.Open(ctx)
}

// checkKey refuses a bad key before any store is reached. An empty one, as from
// an unset variable, would otherwise stand for all keys.
func checkKey(cmd *cobra.Command, key string) error {
	if key == "" || len(key) > driver.MaxKey {
		return usageError(cmd, "the key has %d bytes; use 1 to %d", len(key), driver.MaxKey)
	}
	return nil
}
