package file

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"runtime/debug"
	"sync/atomic"
	"unsafe"

	"github.com/interlock-go/interlock/driver"
)

const (
	registersDir = "registers"
	registerSize = 8
)

// A register is a number in a file that is mapped into memory. It is changed by
// compare-and-swap and not under a lock, because every grant passes through the
// floor: a process stopped while holding that lock would stall all keys.
type register struct {
	*handle
	memory []byte
	unmap  func() error
}

func (f *folder) openRegister(ctx context.Context, name string, flag int) (*register, error) {
	open := func() (*handle, error) { return f.open(path.Join(registersDir, hashName(name)), os.O_RDWR|flag) }
	h, err := await(ctx, open)
	if errors.Is(err, fs.ErrNotExist) && flag&os.O_CREATE != 0 {
		if err = f.mkdir(registersDir); err == nil {
			h, err = await(ctx, open)
		}
	}
	if err != nil {
		return nil, err
	}
	r := &register{handle: h}
	if h.info.Size() < registerSize {
		err = h.Truncate(registerSize) // unlike a write, harmless if another process got there first
	}
	if err == nil {
		r.memory, r.unmap, err = mapFile(h.File, registerSize)
	}
	if err != nil {
		h.Close()
		return nil, err
	}
	return r, nil
}

// lift sets the register to next of its value, unless that is lower, and returns
// the value that it replaced.
func (r *register) lift(next func(old int64) int64) (old int64, err error) {
	// A full disk or a truncated file shows as a memory fault.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			err = fmt.Errorf("cannot write to %q; is the disk full?", r.Name())
		}
	}()
	value := (*atomic.Int64)(unsafe.Pointer(&r.memory[0]))
	for {
		old = value.Load()
		n := next(old)
		if old < 0 || max(old, n) > driver.MaxToken {
			return 0, driver.Permanent(fmt.Errorf("%q holds %d, which leaves no room below 2^53; if it is damaged, remove it", r.Name(), old))
		}
		if n <= old || value.CompareAndSwap(old, n) {
			return old, nil
		}
	}
}

// reserve takes count tokens, none below least, and returns the first.
func (r *register) reserve(least int64, count int) (first int64, err error) {
	old, err := r.lift(func(old int64) int64 { return max(old+1, least) + int64(count) - 1 })
	return max(old+1, least), err
}

// raise is driver.Driver's Raise. What it stores outlasts a power cut.
func (f *folder) raise(ctx context.Context, name string, n int64) (old int64, err error) {
	flag := os.O_CREATE
	if n <= 0 {
		flag = 0
	}
	r, err := f.openRegister(ctx, name, flag)
	if errors.Is(err, fs.ErrNotExist) && n <= 0 {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer r.close()
	if old, err = r.lift(func(int64) int64 { return n }); err != nil || n <= old {
		return old, err
	}
	return old, errors.Join(flushMapped(r.memory), r.Sync())
}

func (r *register) close() {
	_ = r.unmap() // fails only for a range that was never mapped
	r.Close()
}
