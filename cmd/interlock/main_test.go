//go:build unix

package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"go.uber.org/goleak"
)

// patience bounds what should be prompt, on a machine that may be loaded.
const patience = 30 * time.Second

// TestMain puts this binary on PATH as interlock, where it runs main.
func TestMain(m *testing.M) {
	os.Setenv("GORACE", "atexit_sleep_ms=0")
	testscript.Main(leakChecked{m}, map[string]func(){"interlock": main})
}

type leakChecked struct{ *testing.M }

func (m leakChecked) Run() int {
	os.Unsetenv("INTERLOCK_URL")
	_ = flag.Set("test.parallel", "4") // a default, for tests that mostly wait
	for _, sig := range []os.Signal{os.Interrupt, syscall.SIGHUP} {
		if signal.Ignored(sig) { // as in a background job; children would inherit that
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
	code := m.M.Run()
	if err := goleak.Find(); err != nil && code == 0 {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return code
}

func TestScripts(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("INTERLOCK_URL", "file://"+filepath.Join(env.WorkDir, "locks")+"?ttl=2s")
			env.Setenv("GORACE", os.Getenv("GORACE"))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// exits CODE PROGRAM ARG...
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				err := ts.Exec(args[1], args[2:]...)
				if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
					ts.Fatalf("got %v, want exit status %s", err, args[0])
				}
			},
			// await FILE
			"await": func(ts *testscript.TestScript, _ bool, args []string) {
				if !poll(func() bool { return exists(ts.MkAbs(args[0])) }) {
					ts.Fatalf("%s did not appear", args[0])
				}
			},
		},
	})
}

func poll(holds func() bool) bool {
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	if !poll(holds) {
		t.Fatalf("gave up waiting until %s", what)
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// A site is a working folder and a store for the processes of one test.
type site struct {
	*testing.T
	dir, url string
}

func newSite(t *testing.T) site {
	dir := t.TempDir()
	return site{t, dir, "file://" + filepath.Join(dir, "locks") + "?ttl=2s"}
}

func (s site) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = s.dir, append(os.Environ(), "INTERLOCK_URL="+s.url)
	return cmd
}

// A process is a started command, apart from any terminal that the test has.
type process struct {
	*exec.Cmd
	t   *testing.T
	log string
}

func (s site) start(name string, args ...string) *process {
	s.Helper()
	log, err := os.CreateTemp(s.dir, "log")
	check(s, err)
	defer log.Close()
	cmd := s.command(name, args...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Setsid: true}
	check(s, cmd.Start())
	s.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	return &process{cmd, s.T, log.Name()}
}

// run starts a shell script under the key "job".
func (s site) run(script string, flags ...string) *process {
	s.Helper()
	return s.start("interlock", append(append([]string{"run"}, flags...), "job", "--", "sh", "-c", script)...)
}

// read waits for a line in a file, and returns the file's content.
func (s site) read(name string) string {
	s.Helper()
	var content []byte
	eventually(s.T, name+" is written", func() bool {
		content, _ = os.ReadFile(filepath.Join(s.dir, name))
		return strings.HasSuffix(string(content), "\n")
	})
	return strings.TrimSpace(string(content))
}

// exits checks the process's exit code, and returns what it printed.
func (p *process) exits(want int) string {
	p.t.Helper()
	defer time.AfterFunc(2*patience, func() { _ = p.Process.Kill() }).Stop()
	_ = p.Wait()
	output, _ := os.ReadFile(p.log)
	if p.ProcessState.ExitCode() != want {
		p.t.Fatalf("%v, want exit status %d; it printed:\n%s", p.ProcessState, want, output)
	}
	return string(output)
}

func (p *process) signal(sig os.Signal) {
	p.t.Helper()
	check(p.t, p.Process.Signal(sig))
}

// state returns the first letter of a process's state, or "" if it is dead.
func state(pid string) string {
	output, _ := exec.Command("ps", "-o", "stat=", "-p", pid).Output()
	if text := strings.TrimSpace(string(output)); text != "" && text[0] != 'Z' {
		return text[:1]
	}
	return ""
}
