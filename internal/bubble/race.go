//go:build race

package bubble

// Go 1.26 gives all of a bubble's timers one race context. The detector crashes
// or hangs if two threads use it at once, by selecting on timers that are due.
func init() { threads = 1 }
