package file

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"unsafe"

	"golang.org/x/sys/windows"
)

const openFlags = 0

// lockedByte lies far beyond any data, since Windows keeps readers out of a
// locked range.
func lockedByte() *windows.Overlapped { return &windows.Overlapped{OffsetHigh: math.MaxInt32} }

func tryLock(f *os.File, exclusive bool) error {
	how := uint32(windows.LOCKFILE_FAIL_IMMEDIATELY)
	if exclusive {
		how |= windows.LOCKFILE_EXCLUSIVE_LOCK
	}
	err := windows.LockFileEx(windows.Handle(f.Fd()), how, 0, 1, 0, lockedByte())
	if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		return errLocked
	}
	return err
}

func unlock(f *os.File) { _ = windows.UnlockFileEx(windows.Handle(f.Fd()), 0, 1, 0, lockedByte()) } // closing f follows

func isPlain(info fs.FileInfo) bool { return info.Mode().IsRegular() }

// takeAfter has nothing to do: new files inherit their folder's access list.
func takeAfter(*os.File, fs.FileInfo, fs.FileMode) {}

func mapFile(f *os.File, size int) (memory []byte, unmap func() error, err error) {
	mapping, err := windows.CreateFileMapping(windows.Handle(f.Fd()), nil, windows.PAGE_READWRITE, 0, uint32(size), nil)
	if err != nil {
		return nil, nil, os.NewSyscallError("CreateFileMapping", err)
	}
	defer windows.CloseHandle(mapping) // the view keeps it alive
	address, err := windows.MapViewOfFile(mapping, windows.FILE_MAP_WRITE, 0, 0, uintptr(size))
	if err != nil {
		return nil, nil, os.NewSyscallError("MapViewOfFile", err)
	}
	memory = unsafe.Slice((*byte)(unsafe.Add(nil, address)), size)
	return memory, func() error { return windows.UnmapViewOfFile(address) }, nil
}

func flushMapped(memory []byte) error {
	return windows.FlushViewOfFile(uintptr(unsafe.Pointer(&memory[0])), uintptr(len(memory)))
}
