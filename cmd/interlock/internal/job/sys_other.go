//go:build unix && !linux

package job

import (
	"os"
	"syscall"
)

// dieWithParent leaves the matter to the guard.
func dieWithParent(*syscall.SysProcAttr) {}

func ownProgram() string {
	path, _ := os.Executable() // an empty path fails to start
	return path
}

// groupWith finds nothing where there is no /proc to search.
func groupWith(string) int { return 0 }
