package driver

import (
	"context"
	"log/slog"
	"time"
)

// EventKind says what an Event reports. Its value is also the log message.
type EventKind string

// The kinds of event.
const (
	EventRequested EventKind = "lock requested"    // ends in one of the next two
	EventAcquired  EventKind = "lock acquired"     // Duration is the wait
	EventFailed    EventKind = "lock not acquired" // Duration is the wait
	EventReleased  EventKind = "lock released"     // Duration is the hold
	EventLost      EventKind = "lock lost"         // in place of released; Duration is the hold
	EventRenewed   EventKind = "leases renewed"    // Duration is the round trip
	EventStoreErr  EventKind = "store call failed" // Detail is the operation
	EventSwitched  EventKind = "store switched"    // Backend is the store now active
	EventBreaker   EventKind = "breaker state set" // Detail is the state
)

// An Event is something that a Locker did or noticed. Fields that do not apply
// to its kind are zero.
type Event struct {
	Kind     EventKind
	Backend  string
	Key      string
	Shared   bool
	Token    int64
	Duration time.Duration
	Detail   string
	Err      error
}

// An Observer receives events, concurrently, and must not block. An event about
// one lock comes with the values of the context that asked for it.
type Observer func(context.Context, Event)

// Observed reports whether anything listens to events.
func (c *Config) Observed() bool { return c.Logger != nil || len(c.Observers) > 0 }

// Emit passes e to the observers and the logger.
func (c *Config) Emit(ctx context.Context, e Event) {
	for _, observe := range c.Observers {
		observe(ctx, e)
	}
	if level := e.level(); c.Logger != nil && c.Logger.Enabled(ctx, level) {
		c.Logger.LogAttrs(ctx, level, string(e.Kind), e.attrs()...)
	}
}

func (e Event) level() slog.Level {
	switch e.Kind {
	case EventLost:
		return slog.LevelError
	case EventStoreErr, EventSwitched, EventBreaker:
		return slog.LevelWarn
	default:
		return slog.LevelDebug
	}
}

func (e Event) attrs() []slog.Attr {
	attrs := []slog.Attr{slog.String("backend", e.Backend)}
	if e.Key != "" {
		attrs = append(attrs, slog.String("key", e.Key), slog.Bool("shared", e.Shared))
	}
	if e.Token != 0 {
		attrs = append(attrs, slog.Int64("token", e.Token))
	}
	if e.Duration != 0 {
		attrs = append(attrs, slog.Duration("duration", e.Duration))
	}
	if e.Detail != "" {
		attrs = append(attrs, slog.String("detail", e.Detail))
	}
	if e.Err != nil {
		attrs = append(attrs, slog.String("error", e.Err.Error()))
	}
	return attrs
}
