package testserver

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// ErrMissing means that a server is not installed.
var ErrMissing = errors.New("not installed (scripts/test installs it)")

// Must fails the test on err. A missing server only skips it, unless
// INTERLOCK_TEST_SERVERS is "required", as it is under scripts/test.
func Must(tb testing.TB, err error) {
	tb.Helper()
	if errors.Is(err, ErrMissing) && os.Getenv("INTERLOCK_TEST_SERVERS") != "required" {
		tb.Skip(err)
	}
	if err != nil {
		tb.Fatal(err)
	}
}

// ToolsDir is where scripts/test puts the programs that the system does not package.
func ToolsDir() string {
	if dir := os.Getenv("INTERLOCK_TOOLS"); dir != "" {
		return dir
	}
	home, _ := os.UserHomeDir() // with no home, nothing is found there
	return filepath.Join(home, ".cache", "interlock")
}

// Find returns the first of the candidates that exists. One with a slash is a
// path or a glob pattern; any other is looked up on PATH.
func Find(candidates ...string) (string, error) {
	for _, candidate := range candidates {
		if filepath.Base(candidate) == candidate {
			if path, err := exec.LookPath(candidate); err == nil {
				return path, nil
			}
		} else if paths, _ := filepath.Glob(candidate); len(paths) > 0 {
			return paths[len(paths)-1], nil
		}
	}
	return "", fmt.Errorf("%s is %w", filepath.Base(candidates[0]), ErrMissing)
}
