//go:build unix

package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/config"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/testserver"
)

func TestCheckLeavesTheStoreAsItWas(t *testing.T) {
	t.Parallel()
	server, err := testserver.StartRedis(testserver.RedisSynced...)
	testserver.Must(t, err)
	defer server.Close()
	keys := func() []string {
		reply, err := server.Do("KEYS", "*")
		check(t, err)
		return slices.Sorted(strings.FieldsSeq(reply))
	}
	locker, err := interlock.Open(t.Context(), server.URL())
	check(t, err)
	defer locker.Close()
	lease, err := locker.Lock(t.Context(), "a") // a key that the suite also takes
	check(t, err)
	before := keys()

	s := site{t, t.TempDir(), server.URL() + "&ttl=2s"}
	progress := s.start("sh", "-c", "interlock check --json > result || { cat result; exit 1; }").exits(0)
	var results []checkResult
	check(t, json.Unmarshal([]byte(s.read("result")), &results))
	if r := results[0]; !r.OK || len(r.Results) < 50 || len(r.Findings) < 3 || !strings.Contains(progress, "cases done") {
		t.Errorf("got %+v after %q", r, progress)
	}
	if after := keys(); !slices.Equal(after, before) {
		t.Errorf("the store held %q, and now holds %q", before, after)
	}
	check(t, lease.Unlock(t.Context()))
}

func TestCheckReviewsAStoreThatIsRefused(t *testing.T) {
	t.Parallel()
	server, err := testserver.StartRedis("--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru")
	testserver.Must(t, err)
	defer server.Close()
	output := site{t, t.TempDir(), server.URL()}.start("interlock", "check").exits(exitFailed)
	if !strings.Contains(output, "(unsafe)") || !strings.Contains(output, "noeviction") {
		t.Errorf("it printed:\n%s", output)
	}
}

func TestCheckFailsWhenLocksVanish(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	p := s.start("interlock", "check")
	eventually(t, "a case has failed", func() bool {
		namespaces, _ := filepath.Glob(filepath.Join(s.dir, "locks", "*"))
		for _, namespace := range namespaces {
			files, _ := filepath.Glob(filepath.Join(namespace, strings.Repeat("?", 40)))
			for _, file := range files {
				os.Remove(file)
			}
		}
		output, _ := os.ReadFile(p.log)
		return strings.Contains(string(output), "FAILED ")
	})
	p.exits(exitFailed)
}

func TestInterruptedCheckCleansUp(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	p := s.start("interlock", "check")
	s.read(filepath.Base(p.log)) // some progress
	p.signal(syscall.SIGTERM)
	p.exits(143)
	if left, _ := filepath.Glob(filepath.Join(s.dir, "locks", "*")); len(left) > 0 {
		t.Errorf("left behind: %q", left)
	}
}

func TestScratchMovesEveryNamespace(t *testing.T) {
	t.Parallel()
	for url, want := range map[string]string{
		"redis://:a%3Fb@h":                                            "redis://:a%3Fb@h?namespace=interlock*",
		" etcd://h/?NameSpace=/a/b/&ttl=2s ":                          "etcd://h/?namespace=a%2Fb*&ttl=2s",
		"redis://h?namespace=":                                        "redis://h?namespace=interlock*",
		"both://?namespace=n a://h  a://h?namespace=own":              "both://?namespace=n* a://h?namespace=n* a://h?namespace=own*",
		"a://h?namespace=" + strings.Repeat("n", driver.MaxNamespace): "a://h?namespace=" + strings.Repeat("n", driver.MaxNamespace-19) + "*",
	} {
		s, err := newScratch(config.Route{URL: url})
		check(t, err)
		if got := strings.ReplaceAll(s.url, s.suffix, "*"); got != want {
			t.Errorf("%s became %s, want %s", url, got, want)
		}
	}
}
