package job

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }

// ownProgram is right even after an upgrade has replaced the file.
func ownProgram() string { return "/proc/self/exe" }

// groupWith returns the group of a process in this session whose environment has setting, or 0.
func groupWith(setting string) int {
	own, _ := unix.Getsid(0)
	paths, _ := filepath.Glob("/proc/[0-9]*/environ") // only a bad pattern fails
	for _, path := range paths {
		pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
		if session, err := unix.Getsid(pid); err != nil || session != own {
			continue
		}
		environ, _ := os.ReadFile(path) // another user's is unreadable, and out of reach anyway
		if group, err := unix.Getpgid(pid); err == nil && slices.Contains(strings.Split(string(environ), "\x00"), setting) {
			return group
		}
	}
	return 0
}
