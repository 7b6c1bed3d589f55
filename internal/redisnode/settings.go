package redisnode

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/interlock-go/interlock/driver"
)

// DefaultPort is a Redis server's usual port.
const DefaultPort = 6379

const defaultRestartWait = 11 * time.Second

// Settings are the parameters that every Redis scheme takes.
type Settings struct {
	TTL           time.Duration // in whole milliseconds, as Redis counts
	RestartWait   time.Duration
	AllowEviction bool
}

// ReadSettings takes restart_wait and eviction from cfg.Params. Call it after
// reading the scheme's own parameters: it reports their errors too.
func ReadSettings(cfg *driver.Config) (Settings, error) {
	p := &cfg.Params
	s := Settings{
		TTL:           cfg.TTL.Truncate(time.Millisecond),
		RestartWait:   p.Duration("restart_wait", defaultRestartWait),
		AllowEviction: p.Choice("eviction", "refuse", "refuse", "allow") == "allow",
	}
	if err := p.Err(); err != nil {
		return Settings{}, err
	}
	if !p.Has("restart_wait") && s.TTL > driver.DefaultTTL || 0 < s.RestartWait && s.RestartWait < s.TTL {
		return Settings{}, fmt.Errorf("%w: with ttl=%v, a server that restarts must wait longer than %v before it grants; set restart_wait=%v or more on every client of the namespace",
			driver.ErrConfig, s.TTL, s.RestartWait, s.TTL+time.Second)
	}
	return s, nil
}

// Timeout bounds a step that has no deadline of its own.
func (s Settings) Timeout() time.Duration { return max(s.TTL/5, 2*time.Second) }

// ParseDatabase reads the database number from the end of a URL's path.
func ParseDatabase(path string) (int, error) {
	if path == "" {
		return 0, nil
	}
	db, err := strconv.ParseUint(strings.TrimPrefix(path, "/"), 10, 31)
	if err != nil {
		return 0, fmt.Errorf("%w: the URL's path is not a database number, such as /0; to keep keys apart, use namespace", driver.ErrConfig)
	}
	return int(db), nil
}
