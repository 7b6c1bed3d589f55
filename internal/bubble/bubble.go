// Package bubble runs tests on the fake clock of [testing/synctest].
package bubble

import (
	"runtime"
	"testing"
	"testing/synctest"
)

// threads limits GOMAXPROCS in a bubble, unless it is zero.
var threads int

// Test is [synctest.Test], made safe for the race detector. The test must not be parallel.
func Test(t *testing.T, test func(*testing.T)) {
	t.Helper()
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(threads))
	synctest.Test(t, test)
}
