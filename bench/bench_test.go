package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/interlock-go/interlock/internal/testserver"
)

func TestAComparisonReachesTheDocs(t *testing.T) {
	var all results
	p := plan{timing: timing{rounds: 1, round: 200 * time.Millisecond}, only: regexp.MustCompile(`^postgres/solo`), rtt: time.Millisecond}
	testserver.Must(t, p.measure(t.Context(), &all))
	if len(all.Matches) != 2 {
		t.Fatalf("got %d comparisons, want one with added latency and one without", len(all.Matches))
	}

	dir := t.TempDir()
	testserver.Must(t, os.CopyFS(dir, os.DirFS("../docs")))
	testserver.Must(t, all.writeDocs(dir, p.timing))
	page, err := os.ReadFile(filepath.Join(dir, "benchmarks.md"))
	testserver.Must(t, err)
	for _, want := range []string{"<summary>postgres</summary>", "lease row by hand", "solo+rtt", "Medians of 1 rounds of 200ms"} {
		if !strings.Contains(string(page), want) {
			t.Errorf("the page lacks %q", want)
		}
	}
	if strings.Contains(string(page), "<summary>redis</summary>") {
		t.Error("the page keeps figures from an earlier run")
	}
}
