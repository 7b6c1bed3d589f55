package file

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
)

const (
	testTTL = 2 * time.Second
	peerEnv = "INTERLOCK_TEST_PEER"
)

func TestMain(m *testing.M) {
	if dir := os.Getenv(peerEnv); dir != "" {
		if err := bePeer(dir, os.Args[1:]); err != nil {
			fmt.Println(err)
		}
		return
	}
	goleak.VerifyTestMain(m)
}

// bePeer is another process, which takes a key and keeps it until its input ends.
// Given a command too, it starts that while it holds the key.
func bePeer(dir string, args []string) error {
	locker, err := New(context.Background(), dir, interlock.WithTTL(testTTL))
	if err != nil {
		return err
	}
	defer locker.Close()
	lease, err := locker.Lock(context.Background(), args[0])
	if err != nil {
		return err
	}
	if len(args) > 1 {
		child := exec.Command(args[1], args[2:]...)
		child.Stdin = os.Stdin
		if err := child.Start(); err != nil {
			return err
		}
	}
	fmt.Println(lease.Token())
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

type peer struct {
	*exec.Cmd
	output *bufio.Reader
}

func startPeer(t *testing.T, dir string, args ...string) *peer {
	t.Helper()
	cmd := exec.Command(must(os.Executable()), args...)
	cmd.Env = append(os.Environ(), peerEnv+"="+dir)
	input, keep, err := os.Pipe()
	check(t, err)
	defer input.Close()
	cmd.Stdin = input
	p := &peer{cmd, bufio.NewReader(must(cmd.StdoutPipe()))}
	check(t, cmd.Start())
	t.Cleanup(func() { p.kill(); keep.Close() })
	return p
}

// token waits until the peer holds its key.
func (p *peer) token(t *testing.T) (token int64) {
	t.Helper()
	line, _ := p.output.ReadString('\n')
	if _, err := fmt.Sscan(line, &token); err != nil {
		t.Fatalf("the peer said %q", line)
	}
	return token
}

func (p *peer) kill() {
	_ = p.Process.Kill()
	_ = p.Wait()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func wantErr(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func newLocker(tb testing.TB, dir string, opts ...interlock.Option) interlock.Extended {
	tb.Helper()
	locker, err := New(tb.Context(), dir, append([]interlock.Option{interlock.WithTTL(testTTL)}, opts...)...)
	check(tb, err)
	tb.Cleanup(func() { locker.Close() })
	return locker.(interlock.Extended)
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func awaitEntries(t *testing.T, l interlock.Extended, key string, n int) {
	t.Helper()
	eventually(t, fmt.Sprintf("%s has %d entries", key, n), func() bool { return len(must(l.List(t.Context(), key))) == n })
}

func inNamespace(dir string, names ...string) string {
	return filepath.Join(dir, namespaceName(driver.DefaultNamespace), filepath.Join(names...))
}

// leftovers lists the files other than the floor.
func leftovers(dir string) (paths []string) {
	_ = filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() && d.Name() != hashName(driver.Floor) {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}

func TestLockLastsAsLongAsItsProcess(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	holder := startPeer(t, dir, "job")
	before := holder.token(t)
	locker := newLocker(t, dir)
	_, err := locker.TryLock(t.Context(), "job", interlock.Shared())
	wantErr(t, err, interlock.ErrBusy)

	holder.kill()
	if entries := must(locker.List(t.Context(), "")); len(entries) > 0 {
		t.Errorf("a dead holder is listed: %+v", entries)
	}
	if after := must(locker.TryLock(t.Context(), "job")).Token(); after <= before {
		t.Errorf("token %d follows %d", after, before)
	}
}

func TestNothingIsLeftBehind(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	locker := newLocker(t, dir)
	crashed := startPeer(t, dir, "never used again")
	crashed.token(t)
	crashed.kill()
	for i := range 100 {
		check(t, must(locker.Lock(t.Context(), fmt.Sprint(i))).Unlock(t.Context()))
	}
	eventually(t, "only this Locker's own file is left", func() bool { return len(leftovers(dir)) == 1 })
	must(locker.Lock(t.Context(), "held at Close"))
	check(t, locker.Close())
	if left := leftovers(dir); len(left) > 0 {
		t.Errorf("left behind: %q", left)
	}
}

func TestTokensRiseThroughPruningWhateverTheClock(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	ahead := newLocker(t, dir, interlock.WithMinToken(time.Now().Add(time.Hour).UnixMicro()))
	first := must(ahead.Lock(t.Context(), "job"))
	check(t, ahead.Close())
	if next := must(newLocker(t, dir).Lock(t.Context(), "job")); next.Token() <= first.Token() {
		t.Errorf("token %d follows %d", next.Token(), first.Token())
	}
}

func TestRemovedFolderEndsLeasesAndLocksAgain(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	locker := newLocker(t, dir)
	lease := must(locker.Lock(t.Context(), "job"))
	check(t, os.Rename(inNamespace(dir), filepath.Join(dir, "elsewhere")))
	must(locker.Lock(t.Context(), "other"))
	_, err := newLocker(t, dir).TryLock(t.Context(), "other")
	wantErr(t, err, interlock.ErrBusy)
	eventually(t, "the holder is told", func() bool { return errors.Is(lease.Err(), interlock.ErrLost) })
}

func TestFileDamagedByAPowerCutIsFree(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	locker := newLocker(t, dir)
	check(t, os.WriteFile(inNamespace(dir, hashName("job")), []byte("interlock 1 00000027 00000010 00000000\n\x00\x00"), 0o600))
	must(locker.TryLock(t.Context(), "job"))
}

func TestKeyInMidChangeDelaysNoOtherKey(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := must(newStore(dir, driver.NewConfig())).(*store)
	defer s.Close(t.Context())
	stopped := must(must(s.client(t.Context())).lock(hashName("stuck"), os.O_RDWR|os.O_CREATE))
	defer stopped.release()

	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	results := must(s.Acquire(ctx, []driver.Request{{Ref: driver.Ref{Key: "stuck", ID: "a"}}, {Ref: driver.Ref{Key: "free", ID: "b"}}}))
	if results[0].Status != driver.Failed || driver.IsPermanent(results[0].Err) || results[1].Status != driver.Granted {
		t.Errorf("got %+v, want an outage and a grant", results)
	}
}

func TestURLs(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	path := "/" + strings.TrimPrefix(filepath.ToSlash(dir), "/")
	must(newLocker(t, filepath.Join(dir, "a b")).Lock(t.Context(), "job"))
	for _, url := range []string{"file://" + path + "/a b", " FILE://" + path + "/a%20b/ ", "file://localhost" + path + "/x/../a b?ttl=1s"} {
		locker := must(interlock.Open(t.Context(), url))
		_, err := locker.TryLock(t.Context(), "job")
		wantErr(t, err, interlock.ErrBusy)
		check(t, locker.Close())
	}

	check(t, os.WriteFile(filepath.Join(dir, "plain"), nil, 0o600))
	for url, fix := range map[string]string{
		"file://relative/dir":        "three slashes",
		"file://./locks":             "three slashes",
		"file://~/locks":             "three slashes",
		"file://":                    "absolute path",
		"file://me:secret@/locks":    "no login",
		"file://" + path + "/plain":  "path of a folder",
		"file://" + path + "?tls=on": "unknown parameter",
	} {
		_, err := interlock.Open(t.Context(), url)
		if !errors.Is(err, interlock.ErrConfig) || !strings.Contains(err.Error(), fix) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want ErrConfig with %q", url, err, fix)
		}
	}
}

func BenchmarkLockUnlock(b *testing.B) {
	locker, ctx := newLocker(b, b.TempDir()), context.Background()
	for b.Loop() {
		check(b, must(locker.Lock(ctx, "job")).Unlock(ctx))
	}
}
