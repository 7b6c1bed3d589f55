// Package demo has what the example programs need in order to run by themselves,
// and a real program would not: a default store, and copies of the program.
package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
)

const childVariable = "INTERLOCK_EXAMPLE_CHILD"

// Main runs a program until it returns or is interrupted, and exits if it fails.
func Main(run func(context.Context) error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// URL returns INTERLOCK_URL, or else a store in this process.
func URL() string { return cmp.Or(os.Getenv("INTERLOCK_URL"), "memory://example") }

// SharedURL returns INTERLOCK_URL, or else a store in dir that processes can share.
func SharedURL(dir string) (string, error) {
	chosen := os.Getenv("INTERLOCK_URL")
	if strings.HasPrefix(chosen, "memory:") {
		return "", errors.New("this example starts processes, which cannot share memory://; unset INTERLOCK_URL to use files")
	}
	path := "/" + strings.TrimPrefix(filepath.ToSlash(filepath.Join(dir, "locks")), "/")
	return cmp.Or(chosen, (&url.URL{Scheme: "file", Path: path, RawQuery: "ttl=1s"}).String()), nil
}

// Child returns a command that runs this program again, with the given Role.
func Child(ctx context.Context, role string, env ...string) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, self)
	cmd.Env = append(append(os.Environ(), env...), childVariable+"="+role)
	cmd.Stderr = os.Stderr
	return cmd, nil
}

// Role is what Child was given, and empty in the first process.
func Role() string { return os.Getenv(childVariable) }
