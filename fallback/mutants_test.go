package fallback_test

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var runMutants = flag.Bool("mutants", false, "run the simulation with each rule taken out")

// Each mutant takes out one rule by changing one piece of the source.
var mutants = []struct{ name, file, from, to string }{
	{"Rule2", "seat.go", "Lock(ctx, useKey(s))", "Lock(ctx, useKey(s), interlock.Shared())"},
	{"Rule3", "fleet.go", "return f.backed(c, f.timing(), now)", "return (&solo{ledger: f.ledger}).uphold(c, now)"},
	{"Rule7", "seat.go", "if !f.needed(v.index, j, now) {", "if true {"},
	{"Rule8Keys", "upkeep.go", "case !e.expires.After(now):", "case !e.expires.After(now) || !c.promised.IsZero() && !l.timing().live(c.promised, now):"},
	{"Rule8Flags", "rules.go", "owed.After(now)", "owed.After(now.Add(2500*time.Millisecond))"},
	{"Rule9", "era.go", "f.latest = max(f.latest, top)", "top = 0"},
	{"Rule10", "era.go", "highest = max(highest, ceiling)", "_ = ceiling"},
}

var violation = regexp.MustCompile(`(overlap|margin|token): .*`)

// TestMutants shows that the simulation can fail. Without -mutants it only
// checks that they still apply.
func TestMutants(t *testing.T) {
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			source, err := os.ReadFile(m.file)
			if n := strings.Count(string(source), m.from); err != nil || n != 1 {
				t.Fatalf("%s has %q %d times: %v", m.file, m.from, n, err)
			}
			if !*runMutants {
				return
			}
			mutant, overlay := filepath.Join(t.TempDir(), m.file), filepath.Join(t.TempDir(), "overlay.json")
			replacements, _ := json.Marshal(map[string]map[string]string{"Replace": {m.file: mutant}})
			must(t, os.WriteFile(mutant, []byte(strings.Replace(string(source), m.from, m.to, 1)), 0o600))
			must(t, os.WriteFile(overlay, replacements, 0o600))
			out, _ := exec.Command("go", "test", "-overlay", overlay, "-failfast", "-run", "^TestSimulation$", ".", "-seeds", "5000").CombinedOutput()
			if !violation.Match(out) {
				t.Fatalf("the simulation found nothing wrong:\n%s", out)
			}
			t.Logf("%s", violation.Find(out))
		})
	}
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
