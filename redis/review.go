package redis

import (
	"context"
	"strconv"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/redisnode"
)

func (s *store) Review(ctx context.Context) ([]driver.Finding, error) {
	return fromPrimaries(ctx, s, func(p *primary) ([]driver.Finding, error) {
		findings, info, err := p.Review(ctx, s.Settings, s.scripts.Layout)
		if err != nil {
			return nil, err
		}
		findings = append(findings, s.reviewReplicas(info.Replicas(replicaSilence)))
		if s.clustered {
			for i := range findings {
				findings[i].Setting = p.Addr() + " " + findings[i].Setting
			}
		}
		return findings, nil
	})
}

func (s *store) reviewReplicas(connected int) driver.Finding {
	ok, advice := connected == 0 || s.replicas >= connected,
		"a failover to a replica that was cut off forgets held locks; set replicas="+strconv.Itoa(connected)+" to grant only what every replica has, or use redlock://"
	if s.replicas > connected {
		ok, advice = false, "nothing can be granted; restore the missing replicas, or lower replicas="+strconv.Itoa(s.replicas)
	}
	return redisnode.Judge("connected replicas", strconv.Itoa(connected), ok, driver.Risky, advice)
}
