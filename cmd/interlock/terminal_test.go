//go:build unix

package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/creack/pty"
)

const ctrlC, ctrlZ = "\x03", "\x1a"

// A console is a program on a terminal of its own.
type console struct {
	t        *testing.T
	keyboard *os.File

	mu     sync.Mutex
	unread string
}

func (s site) console(name string, args ...string) *console {
	cmd := s.command(name, args...)
	cmd.Env = append(cmd.Env, "PS1=ready> ", "ENV=", "TERM=dumb")
	master, err := pty.Start(cmd)
	check(s, err)
	c := &console{t: s.T, keyboard: master}
	var reader sync.WaitGroup
	reader.Go(func() { _, _ = io.Copy(c, master) })
	s.Cleanup(func() {
		_, _ = cmd.Process.Kill(), cmd.Wait()
		master.Close()
		reader.Wait()
	})
	return c
}

// shell starts an interactive shell, which has job control.
func (s site) shell() *console {
	c := s.console("sh", "-i")
	c.expect("ready> ")
	return c
}

func (c *console) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unread += string(p)
	return len(p), nil
}

func (c *console) press(keys string) {
	_, err := c.keyboard.WriteString(keys)
	check(c.t, err)
}

func (c *console) expect(text string) {
	c.t.Helper()
	var screen string
	if !poll(func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		screen = c.unread
		_, rest, found := strings.Cut(screen, text)
		if found {
			c.unread = rest
		}
		return found
	}) {
		c.t.Fatalf("%q did not appear after:\n%s", text, screen)
	}
}

func (c *console) expectStatus(status string) {
	c.t.Helper()
	c.expect("ready> ")
	c.press("echo status=$?\n")
	c.expect("status=" + status)
	c.expect("ready> ")
}

// asks prints "asking", then answers a line with got-LINE.
const asks = `interlock run job -- sh -c 'echo ask""ing; read line; echo got-$line'`

func TestCommandReadsTheTerminal(t *testing.T) {
	t.Parallel()
	c := newSite(t).shell()
	for _, line := range []string{asks, asks + " | cat"} {
		c.press(line + "\n")
		c.expect("asking")
		c.press("yes\n")
		c.expect("got-yes")
		c.expectStatus("0")
	}
}

func TestScriptGetsTheTerminalBack(t *testing.T) {
	t.Parallel()
	c := newSite(t).console("sh", "-c", asks+`; read line; echo then-$line`)
	c.press("one\n")
	c.expect("got-one")
	c.press("two\n")
	c.expect("then-two")
}

func TestCtrlCReachesTheCommandOnce(t *testing.T) {
	t.Parallel()
	c := newSite(t).shell()
	const counts = `interlock run job -- sh -c 'n=0; trap "n=\$((n+1))" INT; echo go""ing; until [ $n != 0 ]; do sleep 0.05; done; sleep 0.3; exit $((10+n))'`
	for _, line := range []string{counts, counts + " </dev/null"} { // with the terminal, and without
		c.press(line + "\n")
		c.expect("going")
		c.press(ctrlC)
		c.expectStatus("11")
	}
	c.press(asks + "\n")
	c.expect("asking")
	c.press(ctrlC)
	c.expectStatus("130")
}

func TestCtrlCEndsTheWait(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.run(`echo > ready; sleep 120`)
	s.read("ready")
	c := s.shell()
	c.press(asks + "\n")
	s.awaitWaiter()
	c.press(ctrlC)
	c.expectStatus("130")
}

func TestCtrlZAndForeground(t *testing.T) {
	t.Parallel()
	c := newSite(t).shell()
	for _, line := range []string{asks, asks + " | cat"} {
		c.press(line + "\n")
		c.expect("asking")
		c.press(ctrlZ)
		c.expect("ready> ")
		c.press("fg\n")
		c.expect("interlock run")
		c.press("again\n")
		c.expect("got-again")
		c.expectStatus("0")
	}
}

func TestCtrlZWithNoShellDoesNotHang(t *testing.T) {
	t.Parallel()
	c := newSite(t).console("sh", "-c", "exec "+asks)
	c.expect("asking")
	c.press(ctrlZ)
	c.press("on\n")
	c.expect("got-on")
}

func TestJobThatLostItsLockWhileSuspendedNeverWakes(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	c := s.shell()
	c.press(`interlock run --max-hold 3s job -- sh -c 'trap "echo > woke" CONT TERM; echo go""ing; read line'` + "\n")
	c.expect("going")
	c.press(ctrlZ)
	c.expect("ready> ")
	time.Sleep(3 * time.Second)
	c.press("fg\n")
	c.expectStatus("75")
	if exists(filepath.Join(s.dir, "woke")) {
		t.Error("the command ran after its lease had ended")
	}
}
