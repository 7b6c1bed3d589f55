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
