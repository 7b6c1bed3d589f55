package conformance

import (
	"slices"

	"github.com/interlock-go/interlock"
)

// A testCase is one named check of a promise.
type testCase struct {
	name  string
	run   func(*check)
	needs need
	slow  bool // lasts a TTL or more, so it starts first
}

func allCases() []testCase {
	return slices.Concat(
		exclusionCases,
		hearsFirstCases,
		renewalCases,
		tokenCases,
		orderCases,
		failedCallCases,
		errorCases,
		unlockCases,
		doCases,
		keyCases,
		pileUpCases,
		optionCases,
		extendedCases,
		recipeCases,
	)
}

// A need is what a case requires beyond Harness.Open. Its value is the reason
// given for skipping the case.
type need string

const (
	needsFair     need = "needs a Fair store"
	needsExtended need = "needs interlock.Extended"
	needsLoss     need = "needs Harness.Lose or interlock.Extended"
	needsStrict   need = "needs Harness.OpenStrict"
	needsDenied   need = "needs Harness.OpenDenied"
	needsScratch  need = "needs Harness.Scratch"
	needsProxy    need = "needs Harness.OpenVia"
	needsOutage   need = "needs Harness.OpenVia or Harness.Outage"
	needsRestart  need = "needs Harness.Restart"
)

func (s *suite) has(n need) bool {
	_, extended := s.a.(interlock.Extended)
	return map[need]bool{
		"":            true,
		needsFair:     s.guarantees.Fair,
		needsExtended: extended,
		needsLoss:     s.Lose != nil || extended,
		needsStrict:   s.OpenStrict != nil,
		needsDenied:   s.OpenDenied != nil,
		needsScratch:  s.Scratch,
		needsProxy:    s.OpenVia != nil,
		needsOutage:   s.OpenVia != nil || s.Outage != nil,
		needsRestart:  s.Restart != nil,
	}[n]
}

// A stage is a set of cases that do not disturb each other. Network faults get
// their own, since one cut-off client can make a whole fleet change store.
type stage int

const (
	healthy stage = iota
	faultyNetwork
	storeDown // one case at a time
	storeRestarted
)

func (s *suite) stageOf(n need) stage {
	switch {
	case n == needsRestart:
		return storeRestarted
	case n == needsOutage && s.OpenVia == nil:
		return storeDown
	case n == needsOutage, n == needsProxy:
		return faultyNetwork
	default:
		return healthy
	}
}
