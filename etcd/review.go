package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/interlock-go/interlock/driver"
)

const (
	upgradeAdvice = "upgrade to 3.4.31, 3.5.13 or later: before them, a stalled leader can revoke live leases"
	defaultQuota  = 2 << 30
)

// isOutdated reports whether a server's version lacks the lease fix.
func isOutdated(version string) bool {
	v := make([]int, 3)
	if _, err := fmt.Sscanf(version, "%d.%d.%d", &v[0], &v[1], &v[2]); err != nil {
		return false
	}
	if v[0] == 3 && v[1] == 4 {
		return v[2] < 31
	}
	return slices.Compare(v, []int{3, 5, 13}) < 0
}

func (s *store) status(ctx context.Context) (*pb.StatusResponse, error) {
	// clientv3's own Status dials a connection for each call.
	maintenance := pb.NewMaintenanceClient(s.conn.ActiveConnection())
	status, _, err := hedge(ctx, s.conn, func(ctx context.Context) (*pb.StatusResponse, error) {
		return maintenance.Status(ctx, &pb.StatusRequest{})
	})
	return status, err
}

func (s *store) checkVersion(ctx context.Context) error {
	if s.anyVersion {
		return nil
	}
	switch status, err := s.status(ctx); {
	case errors.Is(err, driver.ErrDenied):
		return nil // some versions tell only root
	case err == nil && isOutdated(status.Version):
		return fmt.Errorf("%w: etcd is version %q; %s (outdated=allow accepts the risk)", driver.ErrUnsupported, status.Version, upgradeAdvice)
	default:
		return err
	}
}

func (s *store) Review(ctx context.Context) ([]driver.Finding, error) {
	if err := s.refreshing.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	err := s.conn.dial(ctx)
	s.refreshing.Release(1)
	if err != nil {
		return nil, err
	}
	compaction, err := s.reviewCompaction(ctx)
	if err != nil {
		return nil, err
	}
	return append(s.reviewStatus(ctx), compaction, s.reviewMembers(ctx)), nil
}

// judge returns a finding that is fine unless bad.
func judge(setting, value string, bad bool, verdict driver.Verdict, advice string) driver.Finding {
	if !bad {
		return driver.Finding{Setting: setting, Value: value, Verdict: driver.Fine}
	}
	return driver.Finding{Setting: setting, Value: value, Verdict: verdict, Advice: advice}
}

func unknown(setting string, err error) driver.Finding {
	return driver.Finding{Setting: setting, Verdict: driver.Unknown, Advice: "check it with etcdctl as root: " + err.Error()}
}

func (s *store) reviewStatus(ctx context.Context) []driver.Finding {
	status, err := s.status(ctx)
	if err != nil {
		return []driver.Finding{unknown("version", err), unknown("quota-backend-bytes", err), unknown("alarms", err)}
	}
	quota := status.DbSizeQuota
	if quota == 0 {
		quota = defaultQuota // before 3.6 the server does not say
	}
	return []driver.Finding{
		judge("version", status.Version, isOutdated(status.Version), driver.Unsafe, upgradeAdvice),
		judge("quota-backend-bytes", fmt.Sprintf("%d of %d used", status.DbSize, quota), quota > 0 && status.DbSize > quota/4*3, driver.Risky,
			"compact and defragment, or raise the quota: once it is reached, no lock is granted"),
		judge("alarms", strconv.Itoa(len(status.Errors)), len(status.Errors) > 0, driver.Risky,
			fmt.Sprintf("deal with %q, then run etcdctl alarm disarm", status.Errors)),
	}
}

// reviewCompaction cannot read the setting, so it looks for its effect.
func (s *store) reviewCompaction(ctx context.Context) (driver.Finding, error) {
	const setting = "auto-compaction-retention"
	switch _, err := s.conn.do(ctx, clientv3.OpGet(s.layout.floor(), clientv3.WithRev(1))); {
	case errors.Is(err, rpctypes.ErrCompacted):
		return driver.Finding{Setting: setting, Value: "history has been compacted", Verdict: driver.Fine}, nil
	case err != nil:
		return driver.Finding{}, err
	}
	return driver.Finding{Setting: setting, Value: "never compacted", Verdict: driver.Risky,
		Advice: "set it, to 10m for example: every lock adds to the history, until the quota is reached"}, nil
}

func (s *store) reviewMembers(ctx context.Context) driver.Finding {
	const setting = "voting members"
	list, _, err := hedge(ctx, s.conn, func(ctx context.Context) (*clientv3.MemberListResponse, error) {
		return s.conn.MemberList(ctx)
	})
	if err != nil {
		return unknown(setting, err)
	}
	voters := len(slices.DeleteFunc(list.Members, func(m *pb.Member) bool { return m.IsLearner }))
	if voters >= 3 && len(s.conn.Endpoints()) == 1 {
		return driver.Finding{Setting: setting, Value: strconv.Itoa(voters), Verdict: driver.Risky,
			Advice: "list every member in the URL, unless its one host is a balancer: leases are lost while that host is down"}
	}
	return judge(setting, strconv.Itoa(voters), voters < 3, driver.Risky, "run three or five: with fewer, locks stop when one member does")
}
