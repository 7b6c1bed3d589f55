//go:build unix

package file

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// openFlags keeps a planted FIFO from blocking an open.
const openFlags = unix.O_NONBLOCK

func tryLock(f *os.File, exclusive bool) error {
	how := unix.LOCK_SH
	if exclusive {
		how = unix.LOCK_EX
	}
	err := unix.Flock(int(f.Fd()), how|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return errLocked
	}
	return err
}

func unlock(f *os.File) { _ = unix.Flock(int(f.Fd()), unix.LOCK_UN) } // closing f follows

// isPlain rules out hard links too: writing to one would change a file elsewhere.
func isPlain(info fs.FileInfo) bool {
	return info.Mode().IsRegular() && info.Sys().(*syscall.Stat_t).Nlink <= 1
}

// takeAfter gives f a mode, and as much of model's ownership as this user may
// give away. What fails here can only deny other users, who are then told.
func takeAfter(f *os.File, model fs.FileInfo, mode fs.FileMode) {
	owner := model.Sys().(*syscall.Stat_t)
	if f.Chown(int(owner.Uid), int(owner.Gid)) != nil {
		_ = f.Chown(-1, int(owner.Gid))
	}
	_ = f.Chmod(mode)
}

func mapFile(f *os.File, size int) (memory []byte, unmap func() error, err error) {
	memory, err = unix.Mmap(int(f.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return memory, func() error { return unix.Munmap(memory) }, os.NewSyscallError("mmap", err)
}

func flushMapped(memory []byte) error { return unix.Msync(memory, unix.MS_SYNC) }
