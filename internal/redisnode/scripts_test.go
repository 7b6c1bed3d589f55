package redisnode_test

import (
	"maps"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/redisnode"
	rt "github.com/interlock-go/interlock/internal/redisnode/redistest"
	"github.com/interlock-go/interlock/internal/testserver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A rig runs scripts on the key "k" of a server of its own.
type rig struct {
	t       *testing.T
	server  *testserver.Redis
	node    *redisnode.Node
	scripts redisnode.Scripts
	inbox   string
}

func newRig(t *testing.T, restartWait time.Duration) *rig {
	t.Parallel()
	server, settings := rt.Start(t), redisnode.Settings{TTL: time.Hour, RestartWait: restartWait}
	node := rt.Keep(redisnode.Dial(redisnode.ClientOptions(server.Addr, driver.Network{}, 0, settings)), nil)(t)
	return &rig{t, server, node, redisnode.NewScripts(redisnode.NewLayout("ns", false), settings, 0), "inbox"}
}

func (r *rig) run(call redisnode.Call) driver.Result {
	r.node.Run(rt.Patient(r.t), r.inbox, []*redisnode.Call{&call})
	return call.Result(0)
}

func (r *rig) want(status driver.Status, call redisnode.Call) driver.Result {
	r.t.Helper()
	result := r.run(call)
	if result.Status != status {
		r.t.Fatalf("got %+v, want status %d", result, status)
	}
	return result
}

func ref(id string) driver.Ref { return driver.Ref{Key: "k", ID: id} }

func (r *rig) ask(id string, ticket int64, round int) redisnode.Call {
	req := driver.Request{Ref: ref(id), Queue: true, Tokens: 2, MinToken: 5e15, Owner: "the owner", Note: "a\x00note"}
	return r.scripts.Acquire([]redisnode.Ask{{Request: req, Ticket: ticket, Round: round}}, 0)
}

func (r *rig) release(id string) redisnode.Call { return r.scripts.Release([]driver.Ref{ref(id)}, 0) }
func (r *rig) renew(id string) redisnode.Call   { return r.scripts.Renew([]driver.Ref{ref(id)}, 0) }

// cost returns the commands that step makes the server run.
func (r *rig) cost(step func()) map[string]int {
	rt.Do(r.t, r.server, "CONFIG", "RESETSTAT")
	step()
	return rt.Calls(r.t, r.server)
}

func TestStoredFormatNeverChanges(t *testing.T) {
	r := newRig(t, 0)
	stored := func(want string, command ...string) {
		t.Helper()
		pattern := strings.ReplaceAll(regexp.QuoteMeta(want), "SINCE", `\d{16}`)
		if got := rt.Do(t, r.server, command...); !regexp.MustCompile("^" + pattern + "$").MatchString(got) {
			t.Errorf("%s = %q, want %q", command, got, want)
		}
	}
	const holder = "il1 5000000000000000 2 SINCE inbox a x 0 0 9 the ownera\x00note"
	r.want(driver.Granted, r.ask("a", 0, 0))
	stored(holder, "GET", "ns:k")
	stored("5000000000000001", "GET", "ns:{}floor")

	r.want(driver.Queued, r.ask("b", 0, 0))
	stored("il1 x", "GET", "ns:k")
	stored(holder, "HGET", "ns:k{ns:k}entries", "a")
	stored("il1 5000000000000000 2 SINCE inbox b x 0 0 9 the ownera\x00note", "HGET", "ns:k{ns:k}entries", "b")
	stored("b\n1", "ZRANGE", "ns:k{ns:k}line", "0", "-1", "WITHSCORES")
	stored("2", "ZCARD", "ns:k{ns:k}lives")
	stored("# Keyspace\r\ndb0:keys=5,expires=4", "EVAL", "return string.match(redis.call('INFO', 'keyspace'), '.*expires=%d+')", "0")

	r.want(driver.Released, r.release("a"))
	r.want(driver.Released, r.release("b"))
	stored("ns:{}floor", "KEYS", "*")
}

func TestTokensKeepEveryDigit(t *testing.T) {
	r := newRig(t, 0)
	for _, least := range []int64{5e15 - 1, 5e15 + 7, 9e15 - 1, driver.MaxToken - driver.MaxTurn} {
		req := driver.Request{Ref: ref(driver.NewID()), Tokens: 1, MinToken: least}
		granted := r.want(driver.Granted, r.scripts.Acquire([]redisnode.Ask{{Request: req}}, 0))
		if floor := rt.Do(t, r.server, "GET", "ns:{}floor"); granted.Token != least || floor != strconv.FormatInt(least, 10) {
			t.Errorf("from %d, the token is %d and the floor %s", least, granted.Token, floor)
		}
		r.want(driver.Released, r.release(req.ID))
	}
}

func TestFreeLockCostsSevenCommands(t *testing.T) {
	r := newRig(t, time.Millisecond)
	pair := func() bool {
		ask := redisnode.Ask{Request: driver.Request{Ref: ref(driver.NewID()), Queue: true, Tokens: 1}}
		return r.run(r.scripts.Acquire([]redisnode.Ask{ask}, 0)).Status == driver.Granted && r.run(r.release(ask.ID)).Status == driver.Released
	}
	rt.Eventually(t, "the restart wait is over", pair)
	want := map[string]int{"evalsha": 2, "lastsave": 1, "time": 1, "exists": 1, "set": 2, "mget": 1, "del": 1}
	if got := r.cost(func() { pair() }); !maps.Equal(got, want) {
		t.Errorf("a lock and unlock ran %v, want %v", got, want)
	}
}

func TestHandOverCostsTheSameHoweverManyWait(t *testing.T) {
	r := newRig(t, 0)
	queue := func(from, to int) {
		for i := from; i < to; i++ {
			r.run(r.ask(strconv.Itoa(i), 0, 0))
		}
	}
	queue(0, 5)
	r.want(driver.Released, r.release("0"))
	few := r.cost(func() { r.want(driver.Released, r.release("1")) })
	queue(5, 500)
	many := r.cost(func() { r.want(driver.Released, r.release("2")) })
	if !maps.Equal(few, many) || many["publish"] != 1 {
		t.Errorf("a hand-over ran %v with few waiting and %v with many; want the same, and one publish", few, many)
	}
	r.want(driver.Granted, r.renew("3"))
	r.want(driver.Queued, r.renew("4"))
}

func TestNewRoundYieldsOnlyToAnEarlierTicket(t *testing.T) {
	r := newRig(t, 0)
	r.want(driver.Granted, r.ask("middle", 20, 1))
	r.want(driver.Queued, r.ask("last", 30, 1))
	r.want(driver.Granted, r.ask("middle", 20, 3))
	r.want(driver.Queued, r.ask("first", 10, 1))
	r.want(driver.Granted, r.ask("middle", 20, 2)) // a late request
	r.want(driver.Granted, r.ask("middle", 20, 3)) // a repeated one
	r.want(driver.Queued, r.ask("middle", 20, 4))
	r.want(driver.Granted, r.renew("first"))
	r.want(driver.Released, r.release("first"))
	r.want(driver.Granted, r.renew("middle"))
}

func TestServerVotesOnceUnderTwoNames(t *testing.T) {
	r := newRig(t, 0)
	r.want(driver.Granted, r.ask("a", 1, 1))
	r.inbox = "other"
	r.want(driver.Busy, r.ask("a", 1, 1))
	r.want(driver.Granted, r.renew("a"))
}

func TestWaiterThatAsksAgainGetsItsGrantInItsNewInbox(t *testing.T) {
	r := newRig(t, 0)
	r.want(driver.Granted, r.ask("a", 0, 0))
	r.want(driver.Queued, r.ask("b", 0, 0))
	r.want(driver.Queued, r.ask("c", 0, 0))
	r.inbox = "moved"
	r.want(driver.Queued, r.ask("b", 0, 0))
	if entry := rt.Do(t, r.server, "HGET", "ns:k{ns:k}entries", "b"); !strings.Contains(entry, " moved b ") {
		t.Errorf("the entry is %q", entry)
	}
	r.want(driver.Released, r.release("a"))
	r.want(driver.Granted, r.renew("b"))
}

func TestLabelLiftsTheFloorAndNeverLowersAToken(t *testing.T) {
	r := newRig(t, 0)
	label := func(id string, token int64) redisnode.Call {
		return r.scripts.Label([]driver.Label{{Ref: ref(id), Token: token}}, 10)
	}
	r.want(driver.Granted, r.ask("a", 0, 0))
	r.want(driver.Granted, label("a", 6e15))
	r.want(driver.Queued, r.ask("b", 0, 0))
	r.want(driver.Gone, label("b", 7e15))
	r.want(driver.Granted, label("a", 1))
	if got := r.want(driver.Granted, r.ask("a", 0, 0)).Token; got != 6e15 {
		t.Errorf("after a late label the token is %d", got)
	}
	r.want(driver.Released, r.release("a"))
	if got := r.want(driver.Granted, r.ask("b", 0, 0)).Token; got < 6e15+10 {
		t.Errorf("the next token, %d, is among the labelled ones", got)
	}
}

func TestDeletingTheLockVoidsItsHoldersOnly(t *testing.T) {
	r := newRig(t, 0)
	r.want(driver.Granted, r.ask("a", 0, 0))
	r.want(driver.Queued, r.ask("b", 0, 0))
	rt.Do(t, r.server, "SET", "ns:k", "another client's")
	r.want(driver.Gone, r.renew("a"))
	if r.want(driver.Queued, r.ask("b", 0, 0)).Retry == 0 {
		t.Error("nothing will announce a foreign release, yet the waiter is not told to poll")
	}
	if got := rt.Do(t, r.server, "GETDEL", "ns:k"); got != "another client's" {
		t.Errorf("the foreign lock became %q", got)
	}
	r.want(driver.Granted, r.renew("b"))
}

func TestLineOutlivesAForeignLock(t *testing.T) {
	r := newRig(t, 0)
	rt.Do(t, r.server, "SET", "ns:k", "another client's")
	r.want(driver.Queued, r.ask("a", 0, 0))
	r.want(driver.Queued, r.ask("b", 0, 0))
	rt.Do(t, r.server, "DEL", "ns:k")
	r.want(driver.Queued, r.ask("b", 0, 0))
	r.want(driver.Granted, r.ask("a", 0, 0))
	r.want(driver.Released, r.release("a"))
	r.want(driver.Released, r.release("b"))
	if keys := rt.Do(t, r.server, "KEYS", "*"); keys != "ns:{}floor" {
		t.Errorf("the server has %q, want only the floor", keys)
	}
}

func TestFullServerStillRenewsAndHandsOver(t *testing.T) {
	r := newRig(t, 0)
	r.want(driver.Granted, r.ask("a", 0, 0))
	r.want(driver.Queued, r.ask("b", 0, 0))
	rt.Do(t, r.server, "CONFIG", "SET", "maxmemory", "1")
	r.want(driver.Refused, r.ask("c", 0, 0))
	r.want(driver.Granted, r.renew("a"))
	r.want(driver.Released, r.release("a"))
	r.want(driver.Granted, r.renew("b"))
}

func TestReleaseFollowsAnAcquireWhoseScriptWasMissing(t *testing.T) {
	r := newRig(t, 0)
	r.want(driver.Gone, r.release("a"))
	r.node.Run(rt.Patient(t), r.inbox, []*redisnode.Call{new(r.ask("a", 0, 0)), new(r.release("a"))})
	if keys := rt.Do(t, r.server, "KEYS", "*"); keys != "ns:{}floor" {
		t.Errorf("the server has %q, want only the floor", keys)
	}
}
