package leaserow

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func lineOf(modes string) line {
	l := make(line, len(modes))
	for i, mode := range modes {
		l[i] = entry{id: strconv.Itoa(i), shared: mode == 'r', token: int64(10 * (i + 1)), tokens: 2}
	}
	return l
}

func TestLineOrder(t *testing.T) {
	for _, c := range []struct {
		modes          string
		holders, turns int // turns and blocker are the last entry's
		blocker        string
	}{
		{"ww", 1, 1, "0"},
		{"wrr", 1, 1, "0"},
		{"rrw", 2, 1, "1"},
		{"rwr", 1, 2, "1"},
		{"rrwrrw", 2, 3, "4"},
	} {
		l := lineOf(c.modes)
		last := len(l) - 1
		if l.holders() != c.holders || l.turnsBefore(last) != c.turns || l.blocker(last) != c.blocker {
			t.Errorf("%s: %d holders, %d turns, blocker %s; want %+v", c.modes, l.holders(), l.turnsBefore(last), l.blocker(last), c)
		}
	}
}

func TestReissueSparesOtherHolders(t *testing.T) {
	l, last := lineOf("rrrwr").reissue(1, 100)
	var tokens []int64
	for _, e := range l {
		tokens = append(tokens, e.token)
	}
	if want := []int64{10, 100, 30, 102, 104}; !slices.Equal(tokens, want) || last != 105 {
		t.Errorf("tokens %v up to %d; want %v up to 105", tokens, last, want)
	}
}

var needsNoEscaping = regexp.MustCompile(`^[\w\[\]() %.:-]*$`)

func FuzzEntry(f *testing.F) {
	f.Add("a1", "host:7", "", false)
	f.Add("", `'";\`, "[a1 (w)] $now\x00\xff", true)
	f.Fuzz(func(t *testing.T, id, owner, note string, shared bool) {
		e := entry{id: id, expires: 3, since: 2, token: 1, tokens: 1, shared: shared, owner: owner, note: note}
		text := line{e, e}.String()
		if l, err := parseLine(text); err != nil || !slices.Equal(l, line{e, e}) {
			t.Errorf("%q parsed as %v, %v", text, l, err)
		}
		if !needsNoEscaping.MatchString(text) || strings.Count(text, entryStart) != 2 || strings.Contains(text, writing) == shared {
			t.Errorf("a server could misread %q", text)
		}
	})
}

// A line that parses goes back into statements, so it must be as harmless as one of ours.
func FuzzParseLine(f *testing.F) {
	f.Add("[a 3 2 1 1 (w) c o n]")
	f.Add("[a 3 2 1 1 (w) c o it's]")
	f.Add("[a 03 2 1 1 (x) c o n][")
	f.Fuzz(func(t *testing.T, text string) {
		if l, err := parseLine(text); err == nil && (l.String() != text || !needsNoEscaping.MatchString(text)) {
			t.Errorf("%q parsed as %v", text, l)
		}
	})
}
