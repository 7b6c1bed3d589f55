package leaserow

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/interlock-go/interlock/internal/keyname"
)

// Lengths of a line, in bytes.
const (
	CrowdedLine = 2 << 10 // about twenty entries
	MaxLine     = 1 << 20 // it takes no more
)

// Escaping keeps these out of every other field, so a server can search for them.
const (
	entryStart = "["
	entryEnd   = "]"
	reading    = "(r)"
	writing    = "(w)"
)

// An entry is one attempt's place in a line. It is stored as
//
//	[id expires since token tokens mode client owner note]
//
// with times in Unix microseconds by the server's clock. The format never changes.
type entry struct {
	id      string
	expires int64
	since   int64 // of arrival
	token   int64 // the first of those reserved for it
	tokens  int
	shared  bool
	client  string // where to send its notifications
	owner   string
	note    string
}

func mark(id string) string { return entryStart + keyname.Escape(id) + " " }

// head is as much of an entry as a renewal changes.
func (e entry) head() string { return mark(e.id) + strconv.FormatInt(e.expires, 10) + " " }

// usualEntry is room for nearly any entry, on the stack.
const usualEntry = 256

// tail is what follows the three numbers that the server fills in.
func (e entry) tail() string { return string(e.appendTail(make([]byte, 0, usualEntry))) }

func (e entry) String() string { return string(e.appendTo(make([]byte, 0, usualEntry))) }

// appendTo allocates nothing, since every poll checks every entry of its line with it.
func (e entry) appendTo(text []byte) []byte {
	text = append(append(text, entryStart...), keyname.Escape(e.id)...)
	for _, n := range [...]int64{e.expires, e.since, e.token} {
		text = strconv.AppendInt(append(text, ' '), n, 10)
	}
	return e.appendTail(text)
}

func (e entry) appendTail(text []byte) []byte {
	mode := writing
	if e.shared {
		mode = reading
	}
	text = strconv.AppendInt(append(text, ' '), int64(e.tokens), 10)
	for _, word := range [...]string{mode, keyname.Escape(e.client), keyname.Escape(e.owner), keyname.Escape(e.note)} {
		text = append(append(text, ' '), word...)
	}
	return append(text, entryEnd...)
}

// conflict returns the text by which a server knows an entry that excludes e.
func (e entry) conflict() string {
	if e.shared {
		return writing
	}
	return entryStart
}

func (e entry) excludes(other entry) bool { return !e.shared || !other.shared }

func (e entry) removal() Edit { return Edit{Old: e.String()} }

func (e entry) renewal(expires int64) Edit {
	old := e.head()
	e.expires = expires
	return Edit{Old: old, New: e.head()}
}

var errMalformed = errors.New("its line is not in Interlock's format")

// parseEntry accepts only what String returns, so an edit always finds its text.
func parseEntry(text string) (entry, error) {
	var fields [9]string
	rest := strings.Trim(text, entryStart+entryEnd)
	for i := range fields {
		fields[i], rest, _ = strings.Cut(rest, " ")
	}
	number := func(i int) int64 {
		n, _ := strconv.ParseInt(fields[i], 10, 64) // a bad field fails the comparison below
		return n
	}
	word := func(i int) string {
		s, _ := keyname.Unescape(fields[i]) // and so does this one
		return s
	}
	e := entry{
		id: word(0), expires: number(1), since: number(2), token: number(3), tokens: int(number(4)),
		shared: fields[5] == reading, client: word(6), owner: word(7), note: word(8),
	}
	if string(e.appendTo(make([]byte, 0, usualEntry))) != text {
		return entry{}, errMalformed
	}
	return e, nil
}

// A line is a key's entries in order of arrival. An entry holds the key when none
// before it excludes it, so leaving is all that a hand-over takes.
type line []entry

func parseLine(text string) (line, error) {
	l := make(line, 0, strings.Count(text, entryEnd))
	for part := range strings.SplitAfterSeq(text, entryEnd) {
		if part == "" {
			continue
		}
		e, err := parseEntry(part)
		if err != nil {
			return nil, fmt.Errorf("entry %d: %w", len(l)+1, err)
		}
		l = append(l, e)
	}
	return l, nil
}

func (l line) String() string {
	var text strings.Builder
	for _, e := range l {
		text.WriteString(e.String())
	}
	return text.String()
}

// find returns the place of an entry, or -1.
func (l line) find(id string) int {
	return slices.IndexFunc(l, func(e entry) bool { return e.id == id })
}

// holders returns how many entries, from the front, hold the key.
func (l line) holders() int {
	if writer := slices.IndexFunc(l, func(e entry) bool { return !e.shared }); writer >= 0 {
		return max(writer, 1)
	}
	return len(l)
}

// blocker returns the id of the last entry that must leave before the waiter at place holds.
func (l line) blocker(place int) string {
	ahead := place - 1
	for !l[ahead].excludes(l[place]) {
		ahead--
	}
	return l[ahead].id
}

// turnsBefore counts the hand-overs that the entry at place has to wait for.
func (l line) turnsBefore(place int) int {
	turns := 0
	for i := range place {
		if l[i].excludes(l[i+1]) {
			turns++
		}
	}
	return turns
}

// evictions returns the edits that remove the entries that have expired by now.
func (l line) evictions(now int64) []Edit {
	var edits []Edit
	for _, e := range l {
		if e.expires <= now {
			edits = append(edits, e.removal())
		}
	}
	return edits
}

// reissue gives the holder at place new tokens, starting at first. Every waiter
// gets new ones too, so that tokens still rise along the line. It returns the last.
func (l line) reissue(place int, first int64) (_ line, last int64) {
	l = slices.Clone(l)
	holders := l.holders()
	for i := range l {
		if i == place || i >= holders {
			l[i].token = first
			first += int64(l[i].tokens)
		}
	}
	return l, first - 1
}
