package redis

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/redisnode"
)

const sentinelPort = 26379

func init() {
	driver.Register("redis", openSingle)
	driver.Register("rediss", openTLS)
	driver.Register("redis+sentinel", openSentinel)
	driver.Register("redis+cluster", openCluster)
}

func openTLS(u *driver.URL, cfg *driver.Config) (driver.Driver, error) {
	if !cfg.Params.Bool("tls", true) {
		return nil, fmt.Errorf("%w: rediss:// contradicts tls=false; use redis://", driver.ErrConfig)
	}
	if !cfg.Params.Has("tls") {
		cfg.Params.Set("tls", "true")
	}
	return openSingle(u, cfg)
}

func openSingle(u *driver.URL, cfg *driver.Config) (driver.Driver, error) {
	if len(u.Hosts) > 1 {
		return nil, fmt.Errorf("%w: %s:// takes one host; for several, use redis+sentinel://, redis+cluster:// or redlock://", driver.ErrConfig, u.Scheme)
	}
	t, err := readTarget(u, cfg, redisnode.DefaultPort, u.Path)
	if err != nil {
		return nil, err
	}
	return newStore(t.settings, single{t.dial(t.Addrs[0])}), nil
}

func openCluster(u *driver.URL, cfg *driver.Config) (driver.Driver, error) {
	t, err := readTarget(u, cfg, redisnode.DefaultPort, u.Path)
	if err != nil {
		return nil, err
	}
	if t.db != 0 {
		return nil, fmt.Errorf("%w: a Redis Cluster has only database 0; to keep keys apart, use namespace", driver.ErrConfig)
	}
	return newStore(t.settings, dialCluster(t)), nil
}

func openSentinel(u *driver.URL, cfg *driver.Config) (driver.Driver, error) {
	p := &cfg.Params
	name, db := p.String("master_name", ""), u.Path
	if name == "" {
		name, db, _ = strings.Cut(strings.TrimPrefix(u.Path, "/"), "/")
	}
	if name == "" {
		return nil, fmt.Errorf("%w: name the primary that the sentinels watch, as in redis+sentinel://host1,host2/mymaster", driver.ErrConfig)
	}
	user, password := p.String("sentinel_user", ""), p.String("sentinel_password", "")
	t, err := readTarget(u, cfg, sentinelPort, db)
	if err != nil {
		return nil, err
	}
	login := t.Network
	login.User, login.Password = user, cmp.Or(password, t.Password)
	return newStore(t.settings, newSentinel(name, login, t)), nil
}

// A target is what a URL says about the servers that keep the locks.
type target struct {
	driver.Network
	settings
	db int
}

func readTarget(u *driver.URL, cfg *driver.Config, port int, db string) (t target, err error) {
	if t.Network, err = u.Network(&cfg.Params, port); err != nil {
		return t, err
	}
	if t.db, err = redisnode.ParseDatabase(db); err != nil {
		return t, err
	}
	t.settings, err = readSettings(cfg)
	return t, err
}

func (t target) dial(addr string) *primary {
	return &primary{Node: redisnode.Dial(redisnode.ClientOptions(addr, t.Network, t.db, t.Settings))}
}
