package zookeeper

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/interlock-go/interlock/driver"
)

func (s *store) Review(ctx context.Context) ([]driver.Finding, error) {
	if err := s.awaitServer(ctx, true); err != nil {
		return nil, err
	}
	voters, err := detach(ctx, &s.calls, func() (int, error) {
		s.preparing.Lock()
		defer s.preparing.Unlock()
		if err := s.introduce(); err != nil {
			return 0, err
		}
		return s.voters()
	})
	if err != nil {
		return nil, err
	}
	report := report{requested: s.requested, granted: s.live.ttl(), voters: voters, facts: map[string]int{}}
	report.learn(s.ask(ctx, "conf"))
	report.learn(s.ask(ctx, "srvr"))
	return report.findings(), nil
}

// ask returns the server's answer to a four-letter word, as far as it gives one.
func (s *session) ask(ctx context.Context, word string) string {
	if s.link == nil {
		return "" // only the user knows how to dial it
	}
	conn, err := s.link.dial(ctx, s.conn.Server())
	if err != nil {
		return ""
	}
	defer conn.Close()
	// Any failure leaves the answer short, and its settings unknown.
	_ = conn.SetDeadline(time.Now().Add(2 * time.Second))
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	_, _ = io.WriteString(conn, word)
	answer, _ := io.ReadAll(io.LimitReader(conn, 1<<16))
	return string(answer)
}

// A report is what a server has told about itself.
type report struct {
	requested, granted time.Duration
	voters             int
	facts              map[string]int
}

// learn takes the numbers from lines of "name=1" or "name: 1".
func (r report) learn(answer string) {
	for line := range strings.Lines(answer) {
		name, value, _ := strings.Cut(strings.Replace(line, ": ", "=", 1), "=")
		if n, err := strconv.Atoi(strings.TrimSpace(value)); err == nil {
			r.facts[name] = n
		}
	}
}

func (r report) findings() []driver.Finding {
	timeout := driver.Finding{Setting: "session timeout", Value: r.granted.String(), Verdict: driver.Fine}
	if r.granted != r.requested.Truncate(time.Millisecond) {
		timeout.Verdict = driver.Risky
		timeout.Advice = fmt.Sprintf("the server changed the requested %v; set ttl to match, or widen minSessionTimeout and maxSessionTimeout", r.requested)
	}
	quorum := driver.Finding{Setting: "voting servers", Value: strconv.Itoa(max(r.voters, 1)), Verdict: driver.Fine}
	if r.voters < 3 {
		quorum.Verdict, quorum.Advice = driver.Risky, "locking stops when one server does; run three or five"
	}
	return []driver.Finding{
		timeout,
		quorum,
		r.judge("tickTime", "conf", func(ms int) (driver.Verdict, string) {
			switch ticks := float64(r.granted.Milliseconds()) / float64(ms); {
			case ticks < 2 && r.voters > 1:
				return driver.Unsafe, "a session of under two ticks can end before its holder hears; raise ttl to four ticks, or lower tickTime"
			case ticks < 4:
				return driver.Risky, "expiry is rounded up to a tick, so a dead holder's key is freed late; raise ttl to four ticks, or lower tickTime"
			}
			return driver.Fine, ""
		}),
		r.judge("maxClientCnxns", "conf", func(limit int) (driver.Verdict, string) {
			if limit > 0 && limit < 60 {
				return driver.Risky, "each Locker is one connection, and this many can come from one address; raise it to 60 or more"
			}
			return driver.Fine, ""
		}),
		r.judge("Outstanding", "srvr", func(requests int) (driver.Verdict, string) {
			if requests > 100 {
				return driver.Risky, "requests are queuing, which delays heartbeats; give dataLogDir a disk of its own, or shed load"
			}
			return driver.Fine, ""
		}),
	}
}

func (r report) judge(setting, word string, judge func(int) (driver.Verdict, string)) driver.Finding {
	value, known := r.facts[setting]
	if !known {
		return driver.Finding{Setting: setting, Verdict: driver.Unknown, Advice: "add " + word + " to 4lw.commands.whitelist to have it checked"}
	}
	verdict, advice := judge(value)
	return driver.Finding{Setting: setting, Value: strconv.Itoa(value), Verdict: verdict, Advice: advice}
}
