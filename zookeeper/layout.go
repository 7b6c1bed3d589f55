package zookeeper

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/interlock-go/interlock/internal/keyname"
)

// A layout is the path of a namespace, with no trailing slash. Beneath it are:
//
//	KEY/ID-x-lock-SEQUENCE     an exclusive entry; -s- for a shared one
//	@tokens/TOKEN_VERSION      the token counter and its anchor
//	@registers/NAME            a register
//
// No escaped key and no namespace has an @. Stored data depends on all of this,
// so it never changes.
type layout string

func newLayout(namespace string) layout { return layout(strings.TrimSuffix("/"+namespace, "/")) }

func (l layout) root() string                { return cmp.Or(string(l), "/") }
func (l layout) key(key string) string       { return string(l) + "/" + keyname.Escape(key) }
func (l layout) counter() string             { return string(l) + "/@tokens" }
func (l layout) registers() string           { return string(l) + "/@registers" }
func (l layout) register(name string) string { return l.registers() + "/" + keyname.Escape(name) }

// firstSequence is what the server appends to the first child of a node.
const firstSequence = "0000000000"

// The modes end in "lock-" because other clients look for the sequence after that.
const (
	exclusiveMode = "x-lock-"
	sharedMode    = "s-lock-"
)

func entryPrefix(id string, shared bool) string {
	if shared {
		return id + "-" + sharedMode
	}
	return id + "-" + exclusiveMode
}

// A place is a position in a key's queue, as the name of a node tells it.
type place struct {
	name string
	id   string // the whole name, if another library made it
	// The server's int32. Unsigned, numbers that have overflowed sort last.
	sequence uint32
	shared   bool
	native   bool
}

// parsePlace accepts any name that ends in a sequence number.
func parsePlace(name string) (p place, ok bool) {
	cut := len(name) - len(firstSequence)
	if i := strings.LastIndex(name, "lock--"); i >= 0 {
		cut = i + len("lock-") // a negative number
	}
	if cut < 0 || len(name)-cut < len(firstSequence) {
		return place{}, false
	}
	sequence, err := strconv.ParseInt(name[cut:], 10, 32)
	p = place{name: name, id: name, sequence: uint32(sequence)}
	if id, mode, _ := strings.Cut(name[:cut], "-"); mode == exclusiveMode || mode == sharedMode {
		p.id, p.shared, p.native = id, mode == sharedMode, true
	}
	return p, err == nil
}

// parseQueue returns the places among a key's children, in order of arrival. One
// that is not ephemeral is no entry, but a key of a nested namespace.
func parseQueue(children []string) []place {
	queue := make([]place, 0, len(children))
	for _, name := range children {
		if p, ok := parsePlace(name); ok {
			queue = append(queue, p)
		}
	}
	slices.SortFunc(queue, func(a, b place) int { return cmp.Compare(a.sequence, b.sequence) })
	return queue
}

// A label is the data of an entry's node. Its token is zero until the entry has
// held the key for labelDelay.
type label struct {
	token       int64
	owner, note string
}

func (l label) encode() []byte {
	return fmt.Appendf(nil, "%d %q\n%s", l.token, l.owner, l.note)
}

// parseLabel takes any other data as the owner's name, which is what Curator stores.
func parseLabel(data []byte) label {
	head, note, _ := strings.Cut(string(data), "\n")
	number, quoted, _ := strings.Cut(head, " ")
	token, tokenErr := strconv.ParseInt(number, 10, 64)
	owner, ownerErr := strconv.Unquote(quoted)
	if tokenErr != nil || ownerErr != nil {
		return label{owner: string(data)}
	}
	return label{token, owner, note}
}
