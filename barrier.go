package interlock

import (
	"cmp"
	"context"
	"strconv"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/sleep"
)

// A Barrier holds its callers until a set number of them, in any processes, are
// waiting, and then lets those through together. It can be used again at once,
// and is safe for concurrent use. Callers past the number wait for the next round.
//
// A party that has crashed or given up does not count, even while the store still
// shows it: each must answer a roll call after the last has arrived.
type Barrier struct {
	// Each party takes a seat, and the one in the first is the host. Once all are
	// taken, host and guests signal by holding keys, so a crash leaves nothing:
	//
	//	host:  call.N    "here? SEAT"   SEAT is the token of the guest's seat
	//	guest: answer.N  "here CALL"    CALL is the token of that call
	//	host:  call.N    "pass SEAT"    once every guest has answered
	seats *Semaphore
}

const hostSeat = 1

// guestsPerSkip has the guests of a large barrier poll more slowly from the start,
// so that together they do not swamp the store.
const guestsPerSkip = 6

// NewBarrier returns a barrier for 1 to MaxParts parties. It does no I/O.
func NewBarrier(l Locker, key string, parties int) (*Barrier, error) {
	if err := checkSize("the number of parties", parties, MaxParts); err != nil {
		return nil, err
	}
	seats, err := NewSemaphore(l, key, parties)
	if err != nil {
		return nil, err
	}
	return &Barrier{seats}, nil
}

// Wait returns nil once all the parties have arrived. It returns ErrMismatch if
// they disagree on their number, and ErrLost if this one was cut off from the store
// for so long that it may have missed the round.
//
// Once the round is complete, one caller stays until the others have heard, even
// if its ctx ends.
func (b *Barrier) Wait(ctx context.Context) error {
	seat, err := b.seats.acquire(ctx, LockConfig{Note: "at the barrier"})
	if err != nil {
		return err
	}
	defer discard(seat)
	seated, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(seat.Context(), cancel)()

	if seat.number == hostSeat {
		err = b.host(seated, seat)
	} else {
		err = b.attend(seated, seat)
	}
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		err = ctx.Err()
	case seat.Err() != nil:
		err = seat.Err()
	}
	return &keyError{"barrier", b.seats.key, err}
}

func (b *Barrier) callKey(seat int) string   { return deriveNth(b.seats.key, "call", seat) }
func (b *Barrier) answerKey(seat int) string { return deriveNth(b.seats.key, "answer", seat) }

// The signals are notes, each addressed to a token. They are a lasting format.
func callNote(seat int64) string   { return "here? " + strconv.FormatInt(seat, 10) }
func answerNote(call int64) string { return "here " + strconv.FormatInt(call, 10) }
func passNote(seat int64) string   { return "pass " + strconv.FormatInt(seat, 10) }

// attend answers each call that is addressed to seat, until it may pass.
func (b *Barrier) attend(ctx context.Context, seat *permit) error {
	var answer Lease
	var answered int64
	defer func() { discard(answer) }()
	for {
		call, err := b.await(ctx, b.callKey(seat.number), b.seats.limit/guestsPerSkip, func(call Entry) bool {
			if call.Note == callNote(seat.Token()) { // a slow store shows a call before its token
				return call.Token != 0 && (call.Token != answered || answer.Err() != nil)
			}
			return call.Note == passNote(seat.Token())
		})
		if err != nil || call.Note == passNote(seat.Token()) {
			return err
		}
		discard(answer)
		answered = call.Token
		if answer, err = b.seats.locker.Lock(ctx, b.answerKey(seat.number), Note(answerNote(answered))); err != nil {
			return err
		}
	}
}

// A guest is a party as the host knows it.
type guest struct {
	seat  int
	token int64
}

func (b *Barrier) host(ctx context.Context, seat *permit) error {
	guests := make([]guest, b.seats.limit-1)
	for complete := false; !complete; {
		for i := range guests {
			number := hostSeat + 1 + i
			holder, err := b.await(ctx, b.seats.permitKey(number), 0, func(e Entry) bool { return e.Token != 0 })
			if err != nil {
				return err
			}
			guests[i] = guest{number, holder.Token}
		}
		var err error
		if complete, err = b.callRoll(ctx, guests); err != nil {
			return err
		}
	}
	// Leaving now would let some guests through and not others.
	stay, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(seat.Context(), cancel)()
	return b.letPass(stay, guests)
}

// callRoll reports whether every guest answered, rather than leaving its seat.
func (b *Barrier) callRoll(ctx context.Context, guests []guest) (bool, error) {
	calls, err := b.signal(ctx, guests, callNote)
	defer discard(calls...)
	if err != nil {
		return false, err
	}
	for i, g := range guests {
		for looks := 0; ; looks++ {
			answer, err := b.holder(ctx, b.answerKey(g.seat))
			if err != nil {
				return false, err
			}
			if answer.Note == answerNote(calls[i].Token()) {
				break
			}
			sitting, err := b.holder(ctx, b.seats.permitKey(g.seat))
			if err != nil || sitting.Token != g.token || calls[i].Err() != nil {
				return false, err
			}
			if !sleep.For(ctx, pollGap(looks)) {
				return false, ctx.Err()
			}
		}
	}
	return true, nil
}

// letPass keeps its signals up until every guest has left its seat.
func (b *Barrier) letPass(ctx context.Context, guests []guest) error {
	passes, err := b.signal(ctx, guests, passNote)
	defer discard(passes...)
	for _, g := range guests {
		if err == nil {
			_, err = b.await(ctx, b.seats.permitKey(g.seat), 0, func(e Entry) bool { return e.Token != g.token })
		}
	}
	return err
}

// signal holds each guest's call key, with a note addressed to it.
func (b *Barrier) signal(ctx context.Context, guests []guest, note func(seat int64) string) ([]Lease, error) {
	leases, errs := make([]Lease, len(guests)), make([]error, len(guests))
	together(len(guests), func(i int) {
		leases[i], errs[i] = b.seats.locker.Lock(ctx, b.callKey(guests[i].seat), Note(note(guests[i].token)))
	})
	return leases, cmp.Or(errs...)
}

// await polls key until its holder, or the zero Entry for none, is as wanted. It
// skips some of the first and shortest pauses.
func (b *Barrier) await(ctx context.Context, key string, skip int, wanted func(Entry) bool) (Entry, error) {
	for looks := skip; ; looks++ {
		holder, err := b.holder(ctx, key)
		if err != nil || wanted(holder) {
			return holder, err
		}
		if !sleep.For(ctx, pollGap(looks)) {
			return Entry{}, ctx.Err()
		}
	}
}

// holder does not wait for a token that the store has yet to show, but leaves it zero.
func (b *Barrier) holder(ctx context.Context, key string) (Entry, error) {
	var held []Entry
	err := rideOut(ctx, false, func() error {
		return promptly(ctx, b.seats.locker, func(ctx context.Context) (err error) {
			held, err = holders(driver.WithoutTokens(ctx), b.seats.locker, key)
			return err
		})
	})
	if len(held) == 0 {
		return Entry{}, err
	}
	return held[0], err
}
