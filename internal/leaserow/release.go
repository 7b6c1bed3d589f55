package leaserow

import (
	"context"
	"slices"
	"strings"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/keyname"
)

func (s *Store) Release(ctx context.Context, refs []driver.Ref) ([]driver.Result, error) {
	defer func() {
		// Only now, so that whoever this wakes finds the entry gone.
		for _, ref := range refs {
			s.attempts.close(ref.ID)
		}
	}()

	// A statement cuts one entry from each row, and wakes the next waiter. Any
	// further entries of that row are edited out before it. So are those that are
	// likely to be gone: that reads first, and so does not queue for a crowded row.
	results := make([]driver.Result, len(refs))
	cut := make(map[string]int, len(refs))
	departures := make([]Departure, 0, len(refs))
	var further []int
	for i, ref := range refs {
		results[i].Status = driver.Released
		name := keyname.Escape(ref.Key)
		a, known := s.attempts.find(ref.ID)
		if first, taken := cut[name]; known && !taken {
			cut[name] = i
			departures = append(departures, Departure{Name: name, Mark: mark(ref.ID), Crowded: a.crowded})
		} else if !taken || refs[first] != ref {
			further = append(further, i)
		}
	}
	if err := s.editOut(ctx, refs, further, results); err != nil {
		return nil, err
	}
	if len(cut) == 0 {
		return results, nil
	}

	slices.SortFunc(departures, func(a, b Departure) int { return strings.Compare(a.Name, b.Name) })
	gone, err := s.parts.Database.Leave(ctx, departures)
	if err != nil {
		return nil, err
	}
	for i, departure := range departures {
		if gone[i] {
			results[cut[departure.Name]].Status = driver.Gone
		}
	}
	return results, nil
}

// editOut removes the chosen refs' entries, and marks the results of those that are Gone.
func (s *Store) editOut(ctx context.Context, refs []driver.Ref, chosen []int, results []driver.Result) error {
	if len(chosen) == 0 {
		return nil
	}
	subset := make([]driver.Ref, len(chosen))
	for i, index := range chosen {
		subset[i], results[index].Status = refs[index], driver.Gone
	}
	return s.amend(ctx, subset, func(i int, seen sighting) (Edit, bool) {
		if seen.found {
			results[chosen[i]].Status = driver.Released
		}
		return seen.entry.removal(), seen.found
	})
}
