// Package config chooses a backend for each key from a YAML file:
//
//	default: redis://cache:6379
//	routes:
//	  - prefix: billing/
//	    url: postgres://app:${DB_PASSWORD}@db/app
//	    require: [fleet, durable]
//
// A key goes to the route with the longest prefix of it, or else to the default.
// Every process that shares a key must route it to the same store.
//
// The package registers no schemes: import package all, or the backends that the
// file names.
package config

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/interlock-go/interlock"
)

// MaxSize is the most bytes that a file may have.
const MaxSize = 1 << 20

// A Route sends the keys that start with Prefix to the store at URL.
type Route struct {
	Prefix  string // empty for the default
	URL     string // with variables filled in, so it may hold a password
	Require []interlock.Trait
}

// String names the route, and shows no part of its URL.
func (r Route) String() string {
	if r.Prefix == "" {
		return "the default backend"
	}
	return fmt.Sprintf("route %q", r.Prefix)
}

// A Config is a set of routes with distinct prefixes, one of them empty.
type Config struct {
	Routes []Route
}

// Open is [Load] followed by [Config.Open].
func Open(ctx context.Context, path string, opts ...interlock.Option) (interlock.Locker, error) {
	c, err := Load(path)
	if err != nil {
		return nil, err
	}
	return c.Open(ctx, opts...)
}

// Load reads a file, and fills in the environment variables that it names. Its
// errors match interlock.ErrConfig, give the line, and show no password.
func Load(path string) (*Config, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, fmt.Errorf("interlock: %w: %w", interlock.ErrConfig, err)
	}
	c, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("interlock: %s: %w", path, err)
	}
	return c, nil
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, MaxSize+1))
}

// Parse is Load for a file's content.
func Parse(data []byte) (*Config, error) {
	c, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("interlock: %w", err)
	}
	return c, nil
}

// Route returns the route that key takes.
func (c *Config) Route(key string) Route {
	var best Route
	for _, r := range c.Routes {
		if len(r.Prefix) >= len(best.Prefix) && strings.HasPrefix(key, r.Prefix) {
			best = r
		}
	}
	return best
}

// Stores returns the first route to each distinct URL, with the requirements of
// all the routes that lead there.
func (c *Config) Stores() []Route {
	var stores []Route
	index := map[string]int{}
	for _, r := range c.Routes {
		i, seen := index[r.URL]
		if !seen {
			i, stores = len(stores), append(stores, Route{Prefix: r.Prefix, URL: r.URL})
			index[r.URL] = i
		}
		stores[i].Require = append(stores[i].Require, r.Require...)
	}
	return stores
}
