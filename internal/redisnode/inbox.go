package redisnode

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/sleep"
)

const (
	channelPrefix = "interlock:" // as in queue.lua

	firstResubscribe = 20 * time.Millisecond
	lastResubscribe  = time.Second
)

// A Grant is a server's message that a waiter now holds its key.
type Grant struct {
	ID    string
	Round int
	driver.Result
}

// An Inbox is the channel on which one client hears of its grants.
type Inbox struct {
	// Name is what to give to [Node.Run].
	Name string

	settings Settings
	crew     *Crew
	listener Listener
	running  atomic.Bool
	live     atomic.Bool
	pause    time.Duration // before subscribing again; owned by run
}

// A Listener is the owner of an Inbox.
type Listener struct {
	Server  func(context.Context) (*Node, error) // where to subscribe now
	Granted func(Grant)
	Missed  func() // grants may have been sent while nobody listened
}

// NewInbox returns an Inbox that costs nothing until Listen is called.
func NewInbox(crew *Crew, s Settings, l Listener) *Inbox {
	return &Inbox{Name: driver.NewID(), settings: s, crew: crew, listener: l, pause: firstResubscribe}
}

// Listen makes the Inbox stay subscribed, and reports whether it is yet. It gives
// up on a server that stays away, which may have left for good, until the next call.
func (in *Inbox) Listen() (live bool) {
	if in.running.CompareAndSwap(false, true) {
		in.crew.Go(in.run)
	}
	return in.live.Load()
}

func (in *Inbox) run(ctx context.Context) {
	defer in.running.Store(false)
	for {
		in.subscribe(ctx)
		if in.live.Swap(false) {
			in.pause = firstResubscribe
			in.listener.Missed()
		}
		if !sleep.For(ctx, in.pause) || in.pause == lastResubscribe {
			return
		}
		in.pause = min(2*in.pause, lastResubscribe)
	}
}

// subscribe returns when the subscription fails. Why does not matter: waiters
// poll meanwhile, and their calls report any outage.
func (in *Inbox) subscribe(ctx context.Context) {
	dialling, cancel := context.WithTimeout(ctx, in.settings.TTL/5)
	defer cancel()
	node, err := in.listener.Server(dialling)
	if err != nil {
		return
	}
	sub := node.client.Subscribe(ctx)
	defer sub.Close()
	defer context.AfterFunc(ctx, func() { _ = sub.Close() })()
	err = sub.Subscribe(dialling, channelPrefix+in.Name)
	for pinged := false; err == nil; {
		var message any
		message, err = sub.ReceiveTimeout(ctx, in.settings.Timeout())
		if pinged = !pinged && errors.Is(err, os.ErrDeadlineExceeded); pinged {
			err = sub.Ping(ctx) // a second silence means a dead connection
		}
		switch message := message.(type) {
		case *goredis.Subscription:
			in.live.Store(true)
			in.listener.Missed()
		case *goredis.Message:
			g := Grant{Result: driver.Result{Status: driver.Granted}}
			if _, err := fmt.Sscan(message.Payload, &g.ID, &g.Token, &g.Tokens, &g.Round); err == nil {
				in.listener.Granted(g)
			}
		}
	}
}
