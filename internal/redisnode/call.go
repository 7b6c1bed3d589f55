package redisnode

import (
	"embed"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/interlock-go/interlock/driver"
)

//go:embed lua
var sources embed.FS

var (
	acquireScript = newScript("acquire")
	renewScript   = newScript("renew")
	releaseScript = newScript("release")
	labelScript   = newScript("label")
	listScript    = newScript("list")
	raiseScript   = newScript("raise")
)

type script struct{ source, hash string }

var include = regexp.MustCompile(`(?m)^--#include \w+$`)

func newScript(name string) *script {
	source := include.ReplaceAllStringFunc(readLua(name), func(line string) string { return readLua(strings.Fields(line)[1]) })
	return &script{source: source, hash: goredis.NewScript(source).Hash()}
}

func readLua(name string) string {
	text, err := sources.ReadFile("lua/" + name + ".lua")
	if err != nil {
		panic(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n") // as a checkout on Windows may have it
}

// The answers in common.lua. Any above zero is a grant.
const (
	answerGone = -iota
	answerQueued
	answerBusy
	answerReleased
	answerBehindForeign
)

// Poll is how often a waiter asks when nothing will tell it of a release.
const Poll = 50 * time.Millisecond

// A Call is one run of a script and, after [Node.Run], its outcome. A copy can
// be run on another server.
type Call struct {
	Err     error
	Unheard bool // nobody listens to the inbox yet, so whoever it queued must poll

	script *script
	keys   []string
	args   []string // one for the batch, then one for each item
	reply  []int64
}

// Route is a key that tells which server the call is for.
func (c *Call) Route() string { return c.keys[0] }

// Result is the outcome for the batch's ith item.
func (c *Call) Result(i int) driver.Result {
	if c.Err != nil {
		return Failure(c.Err)
	}
	var answer, token int64
	if c.script == acquireScript {
		i %= len(c.reply) / 2 // one answer may stand for all
		answer, token = c.reply[2*i], c.reply[2*i+1]
	} else {
		answer = c.reply[i%len(c.reply)]
	}
	switch answer {
	case answerGone:
		return driver.Result{Status: driver.Gone}
	case answerQueued:
		if c.Unheard {
			return driver.Result{Status: driver.Queued, Retry: Poll}
		}
		return driver.Result{Status: driver.Queued}
	case answerBusy:
		return driver.Result{Status: driver.Busy}
	case answerReleased:
		return driver.Result{Status: driver.Released}
	case answerBehindForeign:
		return driver.Result{Status: driver.Queued, Retry: Poll}
	default:
		return driver.Result{Status: driver.Granted, Token: token, Tokens: int(answer)}
	}
}

// Grants reports whether the call granted any key.
func (c *Call) Grants() bool { return c.answers(driver.Granted) }

// Queues reports whether the call left any entry waiting.
func (c *Call) Queues() bool { return c.answers(driver.Queued) }

func (c *Call) answers(status driver.Status) bool {
	for i := range len(c.args) - 1 {
		if c.Result(i).Status == status {
			return true
		}
	}
	return false
}

// Old is what a register held before a call from [Raise].
func (c *Call) Old() int64 { return c.reply[0] }

// command words c for a server, with the script in full if it may lack it.
func (c *Call) command(inbox string, full bool) []any {
	words := make([]any, 0, 4+len(c.keys)+len(c.args))
	if full {
		words = append(words, "eval", c.script.source, len(c.keys))
	} else {
		words = append(words, "evalsha", c.script.hash, len(c.keys))
	}
	for _, key := range c.keys {
		words = append(words, key)
	}
	for _, arg := range c.args {
		words = append(words, arg)
	}
	return append(words, inbox)
}

// Raise lifts the register at a Redis key.
func Raise(key string, n int64) Call {
	return Call{script: raiseScript, keys: []string{key}, args: []string{strconv.FormatInt(n, 10)}}
}

// Scripts words the calls of one namespace. On a cluster, the keys of a batch
// must share a slot.
type Scripts struct {
	Layout
	terms string
}

// NewScripts returns the calls for a layout. Tokens stay within lag of the
// server's clock, and within that follow the least token that each call gives.
func NewScripts(layout Layout, s Settings, lag time.Duration) Scripts {
	return Scripts{Layout: layout, terms: fmt.Sprintf("%d %d %d ", s.TTL.Milliseconds(), s.RestartWait.Microseconds(), lag.Microseconds())}
}

// An Ask is a request and, for Redlock, its part in a vote.
type Ask struct {
	driver.Request
	Ticket int64 // its place in line; zero for the end
	Round  int   // a higher one gives up the vote of a lower
}

// Acquire grants or queues. Every grant has the most tokens that any ask wants.
func (s Scripts) Acquire(asks []Ask, least int64) Call {
	tokens := 1
	for i := range asks {
		tokens, least = max(tokens, asks[i].Tokens), max(least, asks[i].MinToken)
	}
	return s.batch(acquireScript, least, tokens, len(asks), func(i int) (string, string) { return asks[i].Key, asks[i].text() })
}

func (a *Ask) text() string {
	mode, place := "x", "-"
	if a.Shared {
		mode = "s"
	}
	if a.Queue {
		place = strconv.FormatInt(a.Ticket, 10)
	}
	return a.ID + " " + mode + " " + place + " " + strconv.Itoa(a.Round) + " " + strconv.Itoa(len(a.Owner)) + " " + a.Owner + a.Note
}

// Renew extends entries. Waiters that it grants get tokens from least or above.
func (s Scripts) Renew(refs []driver.Ref, least int64) Call { return s.byID(renewScript, refs, least) }

// Release removes entries. Waiters that it grants get tokens from least or above.
func (s Scripts) Release(refs []driver.Ref, least int64) Call {
	return s.byID(releaseScript, refs, least)
}

// Label relabels holders, and lifts the floor over count tokens from each label's.
// It answers Granted for those that still hold.
func (s Scripts) Label(labels []driver.Label, count int) Call {
	return s.batch(labelScript, 0, 0, len(labels), func(i int) (string, string) {
		l := labels[i]
		return l.Key, fmt.Sprintf("%s %d %d %s", l.ID, l.Token, count, l.Note)
	})
}

func (s Scripts) byID(script *script, refs []driver.Ref, least int64) Call {
	return s.batch(script, least, 0, len(refs), func(i int) (string, string) { return refs[i].Key, refs[i].ID })
}

func (s Scripts) batch(script *script, least int64, tokens, n int, item func(i int) (key, arg string)) Call {
	words := make([]string, 2*(n+1))
	c := Call{script: script, keys: slices.Clip(words[:n+1]), args: words[n+1:]}
	c.args[0] = s.terms + strconv.FormatInt(least, 10) + " " + strconv.Itoa(tokens)
	for i := range n {
		key, arg := item(i)
		c.keys[i+1], c.args[i+1] = s.Lock(key), arg
		if i == 0 {
			c.keys[0] = s.floorOf(key)
		}
		if s.cluster {
			// Declared, they keep the script from starting while their slot is half moved.
			c.keys = append(c.keys, s.queue(key)...)
		}
	}
	return c
}
