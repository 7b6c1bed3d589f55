package redisnode

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/interlock-go/interlock/driver"
)

// Info is a server's answer to INFO.
type Info map[string]string

// ParseInfo reads the text of an answer to INFO.
func ParseInfo(text string) Info {
	info := Info{}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			info[name] = value
		}
	}
	return info
}

// Info asks the server about itself.
func (n *Node) Info(ctx context.Context) (Info, error) {
	text, err := n.client.Info(ctx).Result()
	return ParseInfo(text), Explain(err)
}

// RunID is the same under any name of the server, until it restarts.
func (i Info) RunID() string { return i["run_id"] }

// IsReplica reports whether the server copies another.
func (i Info) IsReplica() bool { return i["role"] == "slave" }

// Replicas counts the replicas that the server has heard from within silence.
func (i Info) Replicas(silence time.Duration) int {
	count := 0
	for n := range i.number("connected_slaves") {
		replica := ParseInfo(strings.NewReplacer(",", "\n", "=", ":").Replace(i["slave"+strconv.Itoa(n)]))
		if replica["state"] == "online" && time.Duration(replica.number("lag"))*time.Second <= silence {
			count++
		}
	}
	return count
}

func (i Info) number(name string) int {
	n, _ := strconv.Atoi(i[name]) // a missing field reads as zero
	return n
}

func (i Info) mode() string { return cmp.Or(i["redis_mode"], i["server_mode"], "standalone") }

// Check returns ErrUnsupported if the server is unfit for locks.
func (i Info) Check(s Settings, l Layout) error {
	for _, f := range i.essentials(s, l) {
		if f.Verdict == driver.Unsafe {
			return fmt.Errorf("%w: %s is %s: %s", driver.ErrUnsupported, f.Setting, f.Value, f.Advice)
		}
	}
	return nil
}
