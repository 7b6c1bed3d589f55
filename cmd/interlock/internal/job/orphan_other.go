//go:build unix && !linux

package job

import "syscall"

// dieWithParent leaves the matter to the guard.
func dieWithParent(*syscall.SysProcAttr) {}
