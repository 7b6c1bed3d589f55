//go:build unix

package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/internal/testserver"
)

func TestWatchFollowsChanges(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	watcher := s.start("interlock", "status", "--watch", "--json", "job")
	awaitLine := func(n int, prefix string) {
		eventually(t, fmt.Sprintf("line %d starts with %s", n, prefix), func() bool {
			output, _ := os.ReadFile(watcher.log)
			lines := strings.Split(string(output), "\n")
			return len(lines) > n && strings.HasPrefix(lines[n-1], prefix)
		})
	}
	awaitLine(1, `[]`)
	holder := s.run(`sleep 120`)
	awaitLine(2, `[{"key":"job"`)
	holder.signal(syscall.SIGTERM)
	awaitLine(3, `[]`)
	watcher.signal(syscall.SIGTERM)
	watcher.exits(143)
}

// BenchmarkStatus times the whole command on 10,000 held locks.
func BenchmarkStatus(b *testing.B) {
	const held = 10_000
	measure := func(b *testing.B, url string) {
		locker, err := interlock.Open(b.Context(), url)
		check(b, err)
		defer locker.Close()
		for i := range held {
			_, err := locker.Lock(b.Context(), fmt.Sprint("orders/", i), interlock.Note("shipping"))
			check(b, err)
		}
		for b.Loop() {
			output, err := exec.Command("interlock", "status", "--backend", url).Output()
			if rows := bytes.Count(output, []byte("\n")) - 1; rows != held {
				b.Fatalf("%d rows, %v", rows, err)
			}
		}
	}
	b.Run("file", func(b *testing.B) { measure(b, "file://"+b.TempDir()) })
	b.Run("redis", func(b *testing.B) {
		server, err := testserver.StartRedis()
		testserver.Must(b, err)
		defer server.Close()
		measure(b, server.URL())
	})
}

// BenchmarkRun times the whole command, from start to exit, on a file.
func BenchmarkRun(b *testing.B) {
	url := "file://" + b.TempDir()
	for b.Loop() {
		check(b, exec.Command("interlock", "run", "--backend", url, "job", "--", "true").Run())
	}
}
