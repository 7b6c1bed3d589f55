package redisnode

import (
	"context"
	"fmt"
	"slices"

	"github.com/interlock-go/interlock/driver"
)

// Review judges the server's settings, and changes nothing.
func (n *Node) Review(ctx context.Context, s Settings, l Layout) ([]driver.Finding, Info, error) {
	info, err := n.Info(ctx)
	if err != nil {
		return nil, nil, err
	}
	return append(info.essentials(s, l), n.reviewRestart(ctx, s, info), n.reviewChannels(ctx)), info, nil
}

// Judge returns a finding that is Fine if ok, and otherwise has the verdict and advice.
func Judge(setting, value string, ok bool, verdict driver.Verdict, advice string) driver.Finding {
	if ok {
		verdict, advice = driver.Fine, ""
	}
	return driver.Finding{Setting: setting, Value: value, Verdict: verdict, Advice: advice}
}

// essentials are the findings for which a server is refused.
func (i Info) essentials(s Settings, l Layout) []driver.Finding {
	var major, minor int
	_, _ = fmt.Sscanf(i["redis_version"], "%d.%d", &major, &minor) // an unreadable version is refused
	mode, scheme := "standalone", map[string]string{"standalone": "redis", "cluster": "redis+cluster", "sentinel": "redis+sentinel"}
	if l.cluster {
		mode = "cluster"
	}
	return []driver.Finding{
		Judge("redis_version", i["redis_version"], slices.Compare([]int{major, minor}, []int{6, 2}) >= 0, driver.Unsafe,
			"upgrade to 6.2 or later"),
		Judge("redis_mode", i.mode(), i.mode() == mode, driver.Unsafe,
			"reach this server with "+scheme[i.mode()]+":// or a client of that kind"),
		Judge("role", i["role"], !i.IsReplica(), driver.Unsafe,
			"a replica cannot grant locks; use the primary, or redis+sentinel://"),
		i.reviewEviction(s),
	}
}

func (i Info) reviewEviction(s Settings) driver.Finding {
	policy := i["maxmemory_policy"]
	verdict, advice := driver.Unsafe, "the server evicts held locks when it is full; set maxmemory-policy to noeviction, or accept the risk with eviction=allow"
	switch {
	case policy == "":
		verdict, advice = driver.Unknown, "make sure that the server never evicts keys"
	case i["maxmemory"] == "0":
		verdict, advice = driver.Risky, "once maxmemory is set, the server will evict held locks; set maxmemory-policy to noeviction"
	case s.AllowEviction:
		verdict, advice = driver.Risky, "the server evicts held locks when it is full; set maxmemory-policy to noeviction"
	}
	return Judge("maxmemory-policy", policy, policy == "noeviction", verdict, advice)
}

func (n *Node) reviewRestart(ctx context.Context, s Settings, info Info) driver.Finding {
	safe, verdict := s.RestartWait > 0, driver.Unsafe
	if !safe && info["aof_enabled"] == "1" {
		config, err := n.client.ConfigGet(ctx, "appendfsync").Result()
		if safe = config["appendfsync"] == "always"; err != nil {
			verdict = driver.Unknown
		}
	}
	return Judge("restart_wait", s.RestartWait.String(), safe, verdict,
		"a restart forgets held locks unless appendonly is yes and appendfsync is always; set those, or remove restart_wait=0s")
}

func (n *Node) reviewChannels(ctx context.Context) driver.Finding {
	value, err := "allowed", n.client.Publish(ctx, channelPrefix+driver.NewID(), "").Err()
	if err != nil {
		value = "denied"
	}
	return Judge("channels", value, err == nil, driver.Risky,
		"waiters poll instead of being told of a release; give the user &"+channelPrefix+"* +publish +subscribe")
}
