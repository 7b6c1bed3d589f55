package fallback

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/interlock-go/interlock/driver"
)

// A roster is one process's list of stores, as it shows it to the others in one
// of them (rule 1). It has no addresses, which can differ from host to host.
type roster struct {
	Here   int       `json:"here"` // the index of the store in which it is shown
	Stores []listing `json:"stores"`
}

type listing struct {
	Backend   string `json:"backend"`
	Namespace string `json:"namespace"`
	ID        int64  `json:"id"` // zero until the process has reached the store
}

func (r roster) String() string {
	names := make([]string, len(r.Stores))
	for i, s := range r.Stores {
		names[i] = s.Backend + "/" + s.Namespace
	}
	return strings.Join(names, " ")
}

const sameStores = "every process must list the same stores, each once, in the same order"

// match compares r with the note of a process that is in the fleet. It returns
// that process's id for each store where the two differ, and otherwise zero:
// only the store itself can tell whether both ids are its own.
func (r roster) match(member driver.Entry) (doubts [maxStores]int64, err error) {
	var theirs roster
	_ = json.Unmarshal([]byte(member.Note), &theirs) // what does not parse does not match
	sameKind := func(a, b listing) bool { return a.Backend == b.Backend && a.Namespace == b.Namespace }
	if !slices.EqualFunc(r.Stores, theirs.Stores, sameKind) {
		return doubts, configErrorf("this process lists the stores %q, but %q lists %q; %s", r, member.Owner, theirs, sameStores)
	}
	if theirs.Here != r.Here {
		return doubts, configErrorf("it is store %d for %q: the same store is listed twice, or in a different order; %s",
			theirs.Here+1, member.Owner, sameStores)
	}
	for i, s := range theirs.Stores {
		if mine := r.Stores[i].ID; mine != 0 && mine != s.ID {
			doubts[i] = s.ID
		}
	}
	return doubts, nil
}
