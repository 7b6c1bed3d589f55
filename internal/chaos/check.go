//go:build linux

package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A verdict is the outcome of one run.
type verdict struct {
	faults, grants, losses int
	fenced                 int // accesses that the register refused
	warned                 int // losses whose warning was checked
	failoverOverlaps       int
	violations             []string
}

func (v verdict) err() error {
	if len(v.violations) == 0 {
		return nil
	}
	return fmt.Errorf("%d violations, starting with:\n%s", len(v.violations), strings.Join(v.violations[:min(5, len(v.violations))], "\n"))
}

// A window is a time in which a store that is not Durable may have lost writes.
type window struct{ from, until time.Duration }

// check holds a history against the promises. Within a window two primaries may
// both grant, so leases that overlap are counted and not blamed. So is a grant
// that one made first and that arrived second: its token is lower, by less than a TTL.
func check(holds []Hold, windows []window) verdict {
	v := verdict{grants: len(holds)}
	slices.SortFunc(holds, func(a, b Hold) int { return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.From, b.From)) })
	var recent []Hold // earlier holds of this key that could still concern a later one
	var top, topExclusive Hold
	for i, h := range holds {
		if i > 0 && h.Key != holds[i-1].Key {
			recent, top, topExclusive = nil, Hold{}, Hold{}
		}
		if h.Lost {
			v.losses++
		}
		if h.Told != 0 && !h.Stalled {
			v.warned++
		}
		rival := top
		if h.Shared {
			rival = topExclusive
		}
		excused := slices.ContainsFunc(windows, func(w window) bool { return w.from <= h.From && h.From <= w.until })
		behind := rival.Token - h.Token
		overlapped := excused && 0 < behind && behind < h.TTL.Microseconds()
		if behind >= 0 && !overlapped {
			v.blame("the token went back", rival, h)
		}
		if h.Token > top.Token {
			top = h
		}
		if !h.Shared && h.Token > topExclusive.Token {
			topExclusive = h
		}

		recent = slices.DeleteFunc(recent, func(old Hold) bool { return max(old.Until, old.safeFrom()) < h.From })
		for _, old := range recent {
			switch overlaps := h.From <= old.Until; {
			case old.Shared && h.Shared:
			case excused && overlaps:
				overlapped = true
			case overlaps:
				v.blame("two holders", old, h)
			case !excused:
				v.blame("the holder was not told TTL/5 before", old, h)
			}
		}
		if overlapped {
			v.failoverOverlaps++
		}
		recent = append(recent, h)
	}
	return v
}

// safeFrom is the earliest that anyone may follow a holder that was told of a loss.
func (h Hold) safeFrom() time.Duration {
	if h.Told == 0 || h.Stalled {
		return 0
	}
	return min(h.Told+h.TTL/5, h.Unlocked)
}

func (v *verdict) blame(what string, earlier, later Hold) {
	v.violations = append(v.violations, fmt.Sprintf("%s:\n  %+v\n  %+v", what, earlier, later))
}
