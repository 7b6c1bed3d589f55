//go:build linux

package main

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/interlock-go/interlock/internal/testserver"
)

func TestMain(m *testing.M) {
	workIfAsked()
	os.Exit(m.Run())
}

func TestShortRun(t *testing.T) {
	for _, s := range setups {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			v, err := plan{seed: 1, faults: 4, grants: 500}.run(t.Context(), s)
			testserver.Must(t, err)
			if err := v.err(); err != nil {
				t.Error(err)
			}
		})
	}
}

// Not parallel, since it measures the process.
func TestShortSoak(t *testing.T) {
	_, err := soak{keys: 20_000, waits: 10_000}.run(t.Context(), named("redis"))
	testserver.Must(t, err)
}

func named(name string) setup {
	return setups[slices.IndexFunc(setups, func(s setup) bool { return s.name == name })]
}

func TestRunCatchesPlantedBugs(t *testing.T) {
	for bug, want := range map[string]string{"deaf": "two holders", "truncating": "the token went back"} {
		t.Run(bug, func(t *testing.T) {
			t.Parallel()
			v, err := plan{seed: 1, faults: 100, bug: bug, onlyPartitions: true}.run(t.Context(), named("redis"))
			testserver.Must(t, err)
			if !slices.ContainsFunc(v.violations, func(text string) bool { return strings.HasPrefix(text, want) }) {
				t.Errorf("no %q among %d violations", want, len(v.violations))
			}
		})
	}
}

func TestCheckJudgesEachPromise(t *testing.T) {
	first := Hold{Key: "k", Token: 5, TTL: 100, From: 10, Until: 20}
	told := Hold{Key: "k", Token: 5, TTL: 100, From: 10, Until: 20, Told: 21, Unlocked: 90}
	stalled, reader := told, first
	stalled.Stalled, reader.Shared = true, true
	for name, tc := range map[string]struct {
		earlier, later Hold
		windows        []window
		want           string
	}{
		"in turn":             {first, Hold{Key: "k", Token: 6, From: 21}, nil, ""},
		"another key":         {first, Hold{Key: "x", Token: 1, From: 15}, nil, ""},
		"readers":             {reader, Hold{Key: "k", Token: 4, From: 15, Shared: true}, nil, ""},
		"writer over reader":  {reader, Hold{Key: "k", Token: 6, From: 15}, nil, "two holders"},
		"in a failover":       {first, Hold{Key: "k", Token: 6, From: 15}, []window{{12, 18}}, ""},
		"same token":          {first, Hold{Key: "k", Token: 5, TTL: time.Second, From: 21}, []window{{0, 99}}, "the token went back"},
		"lower token":         {first, Hold{Key: "k", Token: 4, TTL: time.Second, From: 21}, nil, "the token went back"},
		"the other primary's": {first, Hold{Key: "k", Token: 4, TTL: time.Second, From: 21}, []window{{0, 99}}, ""},
		"a TTL behind":        {first, Hold{Key: "k", Token: 1, TTL: 4 * time.Microsecond, From: 21}, []window{{0, 99}}, "the token went back"},
		"told too late":       {told, Hold{Key: "k", Token: 6, From: 40}, nil, "the holder was not told"},
		"told in time":        {told, Hold{Key: "k", Token: 6, From: 42}, nil, ""},
		"not running":         {stalled, Hold{Key: "k", Token: 6, From: 22}, nil, ""},
	} {
		got := strings.Join(check([]Hold{tc.later, tc.earlier}, tc.windows).violations, "")
		if !strings.HasPrefix(got, tc.want) || (got == "") != (tc.want == "") {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestRegisterNeedsDistinctTokens(t *testing.T) {
	for laterToken, wantLost := range map[int64]int{2: 0, 1: 1} {
		r := &Referee{history: newHistory()}
		holds := []Hold{{Key: "k", Token: 1}, {Key: "k", Token: laterToken}}
		readings := make([]Reading, len(holds))
		for i, h := range holds {
			_ = r.Read(h, &readings[i])
		}
		for i, h := range holds {
			_ = r.Write(Update{h, readings[i].Value + 1}, nil)
		}
		if got := len(r.history.problems); got != wantLost {
			t.Errorf("tokens 1 and %d: %d lost updates, want %d", laterToken, got, wantLost)
		}
	}
}
