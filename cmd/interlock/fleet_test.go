//go:build unix

package main

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/interlock-go/interlock/internal/faultproxy"
	"github.com/interlock-go/interlock/internal/testserver"
)

// fleetTTL leaves a loaded machine 600 ms between a holder's KILL and the next grant.
const fleetTTL = 4 * time.Second

func TestOnFiles(t *testing.T) {
	t.Parallel()
	testFleet(t, "file://"+t.TempDir()+"?", "")
}

func TestOnRedis(t *testing.T) {
	t.Parallel()
	server, err := testserver.StartRedis()
	testserver.Must(t, err)
	t.Cleanup(func() { server.Close() })
	testFleet(t, server.URL()+"&", server.Addr)
}

func TestOnZooKeeper(t *testing.T) {
	t.Parallel()
	server, err := testserver.StartZooKeeper(testserver.ZooKeeperOptions{})
	testserver.Must(t, err)
	t.Cleanup(func() { server.Close() })
	testFleet(t, server.URL()+"?", server.Addr)
}

// testFleet takes a URL that is ready for parameters, and its server's address if it has one.
func testFleet(t *testing.T, url, addr string) {
	scenario := func(name string, run func(site)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(site{t, t.TempDir(), url + "ttl=" + fleetTTL.String() + "&namespace=" + name})
		})
	}
	scenario("NoUpdateIsLost", noUpdateIsLost)
	scenario("HolderKilled", holderKilled)
	if addr != "" {
		scenario("HolderCutOff", func(s site) { holderCutOff(s, addr) })
		scenario("HolderPaused", holderPaused)
		scenario("StoreDown", func(s site) { storeDown(s, addr) })
	}
}

func noUpdateIsLost(s site) {
	const processes = 20
	s.url = strings.Replace(s.url, "ttl="+fleetTTL.String(), "ttl=10s", 1) // starting them all loads the machine
	check(s, os.WriteFile(filepath.Join(s.dir, "count"), []byte("0\n"), 0o600))
	var fleet []*process
	for range processes {
		fleet = append(fleet, s.run(`read n < count; sleep 0.02; echo $((n+1)) > count; echo $INTERLOCK_TOKEN >> tokens`))
	}
	for _, p := range fleet {
		if output := p.exits(0); output != "" {
			s.Errorf("it printed %q", output)
		}
	}
	if count := s.read("count"); count != strconv.Itoa(processes) {
		s.Errorf("the count is %s, want %d", count, processes)
	}
	if tokens := strings.Fields(s.read("tokens")); !slices.IsSorted(tokens) || len(slices.Compact(tokens)) != processes {
		s.Errorf("the tokens do not rise: %v", tokens)
	}
}

func holderKilled(s site) {
	holder := s.run(stubborn)
	grandchild := s.read("grandchild")
	next := s.run(`echo > ran`)
	s.awaitWaiter()
	holder.signal(syscall.SIGKILL)
	killed := time.Now()
	s.read("ran")
	if waited := time.Since(killed); waited > fleetTTL*3/2 {
		s.Errorf("the next command ran %v later, with a TTL of %v", waited, fleetTTL)
	}
	next.exits(0)
	eventually(s.T, "the killed holder's job is dead", func() bool { return state(grandchild) == "" })
}

func holderPaused(s site) {
	holder := s.run(`trap 'echo > woke' CONT TERM; echo $$ > pid; sleep 120`)
	s.read("pid")
	next := s.run(`ps -o stat= -p "$(cat pid)"`)
	s.awaitWaiter()
	holder.signal(syscall.SIGSTOP)
	if seen := strings.TrimSpace(next.exits(0)); !strings.HasPrefix(seen, "T") {
		s.Errorf("the next command saw the last one in state %s", seen)
	}
	holder.signal(syscall.SIGCONT)
	if holder.exits(exitLost); exists(filepath.Join(s.dir, "woke")) {
		s.Error("the command ran again after the next one had")
	}
}

// through returns s as seen through a proxy.
func (s site) through(addr string) (site, *faultproxy.Proxy) {
	proxy, err := faultproxy.New(addr)
	check(s, err)
	s.Cleanup(proxy.Close)
	s.url = strings.Replace(s.url, addr, proxy.Addr(), 1)
	return s, proxy
}

func holderCutOff(s site, addr string) {
	remote, proxy := s.through(addr)
	holder := remote.run(stubborn)
	s.read("grandchild")
	next := s.run(`ps -o stat= -p "$(cat grandchild)"; true`)
	s.awaitWaiter()
	proxy.Stall(faultproxy.Requests | faultproxy.Replies)
	if seen := strings.TrimSpace(next.exits(0)); seen != "" && seen[0] != 'Z' {
		s.Errorf("the next command saw the last one's grandchild in state %s", seen)
	}
	if output := holder.exits(exitLost); !strings.Contains(output, "lock lost") || strings.Count(output, "\n") != 1 {
		s.Errorf("the holder printed %q, want one line about the loss", output)
	}
}

func storeDown(s site, addr string) {
	remote, proxy := s.through(addr)
	proxy.Refuse()
	if output := remote.run(`echo ran`, "-w", "1").exits(exitUnavailable); strings.Count(output, "\n") != 1 {
		s.Errorf("it printed %q, want one line", output)
	}
}

func TestWrongPasswordIsDenied(t *testing.T) {
	t.Parallel()
	server, err := testserver.StartRedis()
	testserver.Must(t, err)
	defer server.Close()
	_, err = server.Do("CONFIG", "SET", "requirepass", "right")
	check(t, err)
	s := site{t, t.TempDir(), strings.Replace(server.URL(), "://", "://:hunter2@", 1)}
	for _, p := range []*process{s.run(`true`), s.start("interlock", "status"), s.start("interlock", "check")} {
		if output := p.exits(exitDenied); strings.Contains(output, "hunter2") {
			t.Errorf("it printed %q", output)
		}
	}
}
