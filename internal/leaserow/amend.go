package leaserow

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/keyname"
)

// A sighting is what a read found of one ref.
type sighting struct {
	row     row
	entry   entry
	found   bool
	holds   bool
	awaited bool // somebody waits for the key
}

// amend reads the entries of refs and makes the edits that edit asks for, until
// each has been made or is no longer wanted. An edit misses only if that very
// entry has changed meanwhile, so other clients cannot starve it.
func (s *Store) amend(ctx context.Context, refs []driver.Ref, edit func(i int, seen sighting) (_ Edit, wanted bool)) error {
	pending := map[string]map[string][]int{} // indexes of refs, by row and id
	for i, ref := range refs {
		name := keyname.Escape(ref.Key)
		if pending[name] == nil {
			pending[name] = map[string][]int{}
		}
		pending[name][ref.ID] = append(pending[name][ref.ID], i)
	}
	for len(pending) > 0 {
		rows, err := s.table.read(ctx, slices.Collect(maps.Keys(pending)))
		if err != nil {
			return err
		}
		changes := edits{}
		for name, ids := range pending {
			seen := sightings(rows[name])
			for id, indexes := range ids {
				for _, i := range indexes {
					if change, wanted := edit(i, seen(id)); wanted {
						changes.add(name, change)
					}
				}
			}
			if len(changes[name]) == 0 {
				delete(pending, name)
			} else {
				// Readers join without looking, so on a key with no writer only this evicts dead ones.
				changes[name] = append(changes[name], rows[name].line.evictions(rows[name].now)...)
			}
		}
		if sure, err := s.table.patch(ctx, rows, changes); sure || err != nil {
			return err
		}
	}
	return nil
}

// sightings indexes a row, whose line may hold thousands of this client's readers.
func sightings(r row) func(id string) sighting {
	places := make(map[string]int, len(r.line))
	for place, e := range r.line {
		places[e.id] = place
	}
	holders := r.line.holders()
	return func(id string) sighting {
		place, found := places[id]
		if !found {
			return sighting{row: r}
		}
		return sighting{row: r, entry: r.line[place], found: true, holds: place < holders, awaited: len(r.line) > holders}
	}
}

func (s *Store) Renew(ctx context.Context, refs []driver.Ref) ([]driver.Result, error) {
	defer s.pruner.nudge()
	fresh := time.Now().Add(s.ttl)
	results := make([]driver.Result, len(refs))
	targets := make([]int64, len(refs)) // expiries by the server's clock
	sighted := make([]sighting, len(refs))
	err := s.amend(ctx, refs, func(i int, seen sighting) (Edit, bool) {
		if !seen.found || seen.entry.expires <= seen.row.now {
			results[i] = driver.Result{Status: driver.Gone}
			return Edit{}, false
		}
		if results[i].Status = driver.Queued; seen.holds {
			results[i].Status = driver.Granted
		}
		if targets[i] == 0 {
			targets[i] = seen.row.now + s.ttl.Microseconds()
		}
		sighted[i] = seen
		return seen.entry.renewal(targets[i]), seen.entry.expires < targets[i]
	})
	if err != nil {
		return nil, err
	}
	for i, ref := range refs {
		if results[i].Status != driver.Gone {
			s.attempts.renewed(ref.ID, fresh, sighted[i])
		}
	}
	return results, nil
}

func (s *Store) Label(ctx context.Context, labels []driver.Label) error {
	refs := make([]driver.Ref, len(labels))
	for i, label := range labels {
		refs[i] = label.Ref
	}
	return s.amend(ctx, refs, func(i int, seen sighting) (Edit, bool) {
		labelled := seen.entry
		labelled.token, labelled.note = labels[i].Token, labels[i].Note
		return Edit{Old: seen.entry.String(), New: labelled.String()}, seen.found && labelled != seen.entry
	})
}
