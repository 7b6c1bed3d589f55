package keyname_test

import (
	"regexp"
	"testing"

	"github.com/interlock-go/interlock/internal/keyname"
)

var golden = map[string]string{
	"orders:1-a_B.c": "orders:1-a_B.c",
	"a/b":            "a%2Fb",
	"a%2Fb":          "a%252Fb",
	".":              "%2E",
	"..":             "%2E%2E",
	"...":            "...",
	"jöb \x00\xff":   "j%C3%B6b%20%00%FF",
}

func TestStoredNamesNeverChange(t *testing.T) {
	for key, want := range golden {
		if got := keyname.Escape(key); got != want {
			t.Errorf("Escape(%q) = %q, want %q", key, got, want)
		}
	}
	if key, ok := keyname.Unescape("%61"); ok {
		t.Errorf("a second name for %q was accepted", key)
	}
}

// A mapping that can be reversed gives no two keys one name.
func FuzzNoTwoKeysMeet(f *testing.F) {
	for key := range golden {
		f.Add(key)
	}
	safe := regexp.MustCompile(`^[\w.:%-]*$`)
	f.Fuzz(func(t *testing.T, key string) {
		name := keyname.Escape(key)
		if back, ok := keyname.Unescape(name); !ok || back != key || !safe.MatchString(name) || name == "." || name == ".." {
			t.Errorf("%q became %q, and then %q", key, name, back)
		}
	})
}
