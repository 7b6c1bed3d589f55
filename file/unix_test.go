//go:build unix

package file

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
)

func TestChildrenDoNotInheritLocks(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	holder := startPeer(t, dir, "job", "cat") // which outlives it
	holder.token(t)
	holder.kill()
	must(newLocker(t, dir).TryLock(t.Context(), "job"))
}

func TestStoppedHolderKeepsItsLock(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	holder := startPeer(t, dir, "job")
	holder.token(t)
	check(t, holder.Process.Signal(syscall.SIGSTOP))
	_, err := newLocker(t, dir).Lock(t.Context(), "job", interlock.Wait(2*testTTL))
	wantErr(t, err, interlock.ErrBusy)
}

func TestStoppedWaiterIsPassedOver(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	locker := newLocker(t, dir)
	first := must(locker.Lock(t.Context(), "job"))
	waiter := startPeer(t, dir, "job")
	awaitEntries(t, locker, "job", 2)

	// Holding the file's lock meanwhile keeps the waiter from being stopped with it.
	f := must(openFolder(dir, driver.DefaultNamespace))
	defer f.Close()
	check(t, f.update(t.Context(), hashName("job"), 0, func(*queue) error {
		check(t, waiter.Process.Signal(syscall.SIGSTOP))
		_, err := syscall.Wait4(waiter.Process.Pid, nil, syscall.WUNTRACED, nil)
		return err
	}))
	check(t, first.Unlock(t.Context()))
	second := must(locker.Lock(t.Context(), "job", interlock.Wait(30*time.Second)))

	check(t, waiter.Process.Signal(syscall.SIGCONT))
	time.Sleep(testTTL / 4)
	if entries := must(locker.List(t.Context(), "job")); len(entries) != 2 || entries[1].Held {
		t.Fatalf("want one holder and the resumed waiter, got %+v", entries)
	}
	check(t, second.Unlock(t.Context()))
	if token := waiter.token(t); token <= second.Token() {
		t.Errorf("token %d follows %d", token, second.Token())
	}
}

func TestLinksAndSpecialFilesAreRefused(t *testing.T) {
	t.Parallel()
	for kind, plant := range map[string]func(target, name string) error{
		"symbolic link": os.Symlink,
		"hard link":     os.Link,
		"FIFO":          func(_, name string) error { return syscall.Mkfifo(name, 0o600) },
	} {
		for place, name := range map[string]string{"key": hashName("job"), "floor": filepath.Join(registersDir, hashName(driver.Floor))} {
			t.Run(kind+" as "+place, func(t *testing.T) {
				dir, target := t.TempDir(), filepath.Join(t.TempDir(), "precious")
				locker := newLocker(t, dir)
				check(t, os.WriteFile(target, []byte("data"), 0o600))
				check(t, os.MkdirAll(inNamespace(dir, registersDir), 0o700))
				check(t, plant(target, inNamespace(dir, name)))
				_, err := locker.Lock(t.Context(), "job", interlock.Wait(30*time.Second))
				wantErr(t, err, interlock.ErrDenied)
				if got := string(must(os.ReadFile(target))); got != "data" {
					t.Errorf("the target now holds %q", got)
				}
			})
		}
	}
	dir := t.TempDir()
	check(t, os.Symlink(t.TempDir(), inNamespace(dir)))
	_, err := New(t.Context(), dir)
	wantErr(t, err, interlock.ErrDenied)
}

func TestFilesTakeAfterTheFolderNotTheUmask(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	for _, mode := range []fs.FileMode{0o700, 0o770, 0o777 | fs.ModeSticky} {
		dir := t.TempDir()
		check(t, os.Chmod(dir, mode))
		if os.Getuid() == 0 {
			check(t, os.Chown(dir, 1234, 5678))
		}
		owner := must(os.Stat(dir)).Sys().(*syscall.Stat_t)
		must(newLocker(t, dir).Lock(t.Context(), "job"))
		check(t, filepath.Walk(inNamespace(dir), func(path string, info fs.FileInfo, err error) error {
			check(t, err)
			want := mode.Perm() &^ 0o111
			if info.IsDir() {
				want = mode.Perm() | fs.ModeDir
			}
			if got := info.Sys().(*syscall.Stat_t); info.Mode() != want || got.Uid != owner.Uid || got.Gid != owner.Gid {
				t.Errorf("%s is %v %d:%d, want %v %d:%d", path, info.Mode(), got.Uid, got.Gid, want, owner.Uid, owner.Gid)
			}
			return nil
		}))
	}
}

func TestReviewWarnsOfAFolderOpenToAll(t *testing.T) {
	t.Parallel()
	for mode, want := range map[fs.FileMode]driver.Verdict{0o770: driver.Fine, 0o777: driver.Risky} {
		dir := t.TempDir()
		check(t, os.Chmod(dir, mode))
		findings := must(must(newStore(dir, driver.NewConfig())).(driver.Reviewer).Review(t.Context()))
		if findings[0].Verdict != want || len(must(os.ReadDir(dir))) > 0 {
			t.Errorf("mode %v: got %+v, want %s and nothing created", mode, findings[0], want)
		}
	}
}
