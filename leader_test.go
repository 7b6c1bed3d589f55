package interlock_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/interlock-go/interlock"
)

func TestLeaderCampaignsAgainAfterALossButNotAfterResigning(t *testing.T) {
	inWorld(t, func(w *world) {
		var terms []int64
		resign := errors.Join(errors.New("resigning"), interlock.ErrLost) // some other lock's loss
		err := interlock.Lead(w.Context(), w.fleet(1)[0], "boss", func(ctx context.Context, lease interlock.Lease) error {
			if terms = append(terms, lease.Token()); len(terms) == 3 {
				return resign
			}
			w.store.Lose("boss")
			<-ctx.Done()
			return ctx.Err()
		})
		if w.expect(err, resign); len(terms) != 3 || !slices.IsSorted(terms) {
			w.Errorf("the terms were %v", terms)
		}
		w.nothingHeld()
	})
}

func TestLeadershipIsReleasedOnlyAfterTheWorkReturns(t *testing.T) {
	inWorld(t, func(w *world) {
		lockers := w.fleet(2)
		ctx, cancel := context.WithCancel(w.Context())
		working := true
		first := inBackground(func() error {
			return interlock.Lead(ctx, lockers[0], "boss", func(ctx context.Context, _ interlock.Lease) error {
				<-ctx.Done()
				time.Sleep(2 * ttl)
				working = false
				return ctx.Err()
			})
		})
		cancel()
		w.expect(interlock.Lead(w.Context(), lockers[1], "boss", func(context.Context, interlock.Lease) error {
			if working {
				return errors.New("two leaders are at work")
			}
			return nil
		}))
		w.expect(<-first, context.Canceled)
	})
}

func TestFollowersSeeEachLeader(t *testing.T) {
	inWorld(t, func(w *world) {
		lockers := w.fleet(3)
		for i, name := range []string{"first", "second"} {
			inBackground(func() error {
				return interlock.Lead(w.Context(), lockers[i], "boss", func(context.Context, interlock.Lease) error {
					time.Sleep(time.Second)
					return nil
				}, interlock.Note(name))
			})
		}
		var seen []string
		for leader, err := range interlock.WatchLeader(w.Context(), lockers[2], "boss") {
			if w.expect(err); leader == nil {
				break
			}
			seen = append(seen, leader.Note)
		}
		if !slices.Equal(seen, []string{"first", "second"}) {
			w.Errorf("saw the leaders %q", seen)
		}
	})
}
