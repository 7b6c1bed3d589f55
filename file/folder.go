package file

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/sleep"
)

// hashName gives any text a file name that is short, and means the same on file
// systems that fold case.
func hashName(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:hashBytes])
}

const hashBytes = 20

// namespaceName is the name of a namespace's folder within the user's.
func namespaceName(namespace string) string { return "interlock-" + hashName(namespace) }

// A folder is a namespace's directory. Other users may be able to write to it,
// so nothing done through it follows a link or trusts a name to be a plain file.
type folder struct {
	*os.Root
	// What is created takes after the user's folder, whatever the umask and
	// whoever the creator, so that all who may use that folder can share locks.
	model fs.FileInfo
}

// openFolder opens a namespace's folder within dir, creating both if need be.
func openFolder(dir, namespace string) (*folder, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	model, err := root.Stat(".")
	if err != nil {
		return nil, err
	}
	parent, name := &folder{root, model}, namespaceName(namespace)
	if err := parent.mkdir(name); err != nil {
		return nil, err
	}
	inner, err := root.OpenRoot(name)
	if err != nil {
		return nil, err
	}
	return &folder{inner, model}, nil
}

// mkdir makes sure that name is a directory. It is never sticky, since whoever
// leaves a key last removes its file.
func (f *folder) mkdir(name string) error {
	made := f.Mkdir(name, f.model.Mode().Perm())
	if made != nil && !errors.Is(made, fs.ErrExist) {
		return made
	}
	info, err := f.Lstat(name)
	switch {
	case err != nil:
		return err
	case !info.IsDir():
		return f.foreign(name)
	case made != nil:
		return nil
	}
	dir, err := f.OpenFile(name, os.O_RDONLY|openFlags, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	if opened, err := dir.Stat(); err == nil && os.SameFile(info, opened) {
		takeAfter(dir, f.model, f.model.Mode()&(fs.ModePerm|fs.ModeSetgid))
	}
	return nil
}

// A handle is an open plain file, and how it was last seen under its name.
type handle struct {
	*os.File
	name string
	info fs.FileInfo
}

// errMoved means that a file was removed or replaced after it was opened.
var errMoved = fmt.Errorf("%w any more", fs.ErrNotExist)

// open opens a plain file. With os.O_CREATE, it is made if it is missing.
func (f *folder) open(name string, flag int) (*handle, error) {
	file, err := f.openOrCreate(name, flag|openFlags)
	if err != nil {
		if info, statErr := f.Lstat(name); statErr == nil && !isPlain(info) {
			return nil, f.foreign(name)
		}
		return nil, err
	}
	h := &handle{File: file, name: name}
	if h.info, err = file.Stat(); err == nil {
		err = f.refresh(h)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return h, nil
}

func (f *folder) openOrCreate(name string, flag int) (*os.File, error) {
	if flag&os.O_CREATE != 0 {
		perm := f.model.Mode().Perm() &^ 0o111
		file, err := f.OpenFile(name, flag|os.O_EXCL, perm)
		if err == nil {
			takeAfter(file, f.model, perm)
		}
		if !errors.Is(err, fs.ErrExist) {
			return file, err
		}
	}
	file, err := f.OpenFile(name, flag&^os.O_CREATE, 0)
	if flag&os.O_CREATE != 0 && errors.Is(err, fs.ErrNotExist) {
		return nil, errMoved
	}
	return file, err
}

// refresh updates h.info, and checks that h's name still leads to it.
func (f *folder) refresh(h *handle) error {
	named, err := f.Lstat(h.name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return errMoved
	case err != nil:
		return err
	case !isPlain(named):
		return f.foreign(h.name)
	case !os.SameFile(h.info, named):
		return errMoved
	}
	h.info = named
	return nil
}

// errLocked means that another process is in the middle of changing a file.
var errLocked = errors.New("another process has it locked; is that process stopped?")

// lock opens a file and takes its exclusive lock, without waiting. Files are
// removed only under their lock, so one that still has its name now will keep it.
func (f *folder) lock(name string, flag int) (*handle, error) {
	h, err := f.open(name, flag)
	if err != nil {
		return nil, err
	}
	if err = tryLock(h.File, true); err == nil {
		err = f.refresh(h)
	}
	if err != nil {
		h.release()
		return nil, &fs.PathError{Op: "lock", Path: h.Name(), Err: err}
	}
	return h, nil
}

// release unlocks h and closes it. Closing alone would leave the lock with any
// child that has been forked but has not yet started its program.
func (h *handle) release() {
	unlock(h.File)
	h.Close()
}

// await repeats try while it meets another process's work in progress: a file
// that is locked, just removed, or just made and not yet given its permissions.
// It polls, because a blocking lock cannot be cancelled.
func await(ctx context.Context, try func() (*handle, error)) (*handle, error) {
	const longestPause = 4 * time.Millisecond
	denials := 0
	for pause := 20 * time.Microsecond; ; pause = min(2*pause, longestPause) {
		h, err := try()
		if errors.Is(err, fs.ErrPermission) && denials < 20 {
			denials++
		} else if !errors.Is(err, errLocked) && !errors.Is(err, errMoved) {
			return h, err
		}
		if !sleep.For(ctx, pause) {
			return nil, errors.New(err.Error()) // an outage, whatever the last attempt met
		}
	}
}

// noWait makes await try only once.
var noWait = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// names lists a directory, in no order.
func (f *folder) names(dir string) ([]string, error) {
	file, err := f.OpenFile(dir, os.O_RDONLY|openFlags, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return file.Readdirnames(0)
}

func (f *folder) foreign(name string) error {
	return fmt.Errorf("%w: %q is a link or a special file, which Interlock did not make; remove it",
		driver.ErrDenied, filepath.Join(f.Name(), name))
}

// classify marks the errors that waiting will not cure.
func (s *store) classify(err error) error {
	switch {
	case err == nil || driver.IsPermanent(err):
		return err
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		return fmt.Errorf("%w: %w; this user must be able to write to %q and all in it", driver.ErrDenied, err, s.dir)
	case errors.Is(err, syscall.ENOTDIR), errors.Is(err, syscall.ENAMETOOLONG), errors.Is(err, syscall.ELOOP):
		return fmt.Errorf("%w: %w; file:// needs the path of a folder", driver.ErrConfig, err)
	case errors.Is(err, errors.ErrUnsupported):
		return fmt.Errorf("%w: %w; choose a folder on a local file system", driver.ErrUnsupported, err)
	}
	return err
}
