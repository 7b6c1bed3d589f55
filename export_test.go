package interlock

import "fmt"

// IdleState describes what l keeps for keys or callers, and is empty if that is nothing.
func IdleState(l Locker) string {
	e := l.(*engine)
	e.mu.Lock()
	defer e.unlock()
	if len(e.lines) == 0 && e.waiters == 0 && e.unsettled == 0 {
		return ""
	}
	return fmt.Sprintf("%d lines, %d waiters and %d claims", len(e.lines), e.waiters, e.unsettled)
}

// AddBacklog makes l believe that n more failed calls await clean-up.
func AddBacklog(l Locker, n int64) { l.(*engine).janitor.backlog.Add(n) }
