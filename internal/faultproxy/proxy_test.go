package faultproxy_test

import (
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/interlock-go/interlock/internal/faultproxy"
)

const (
	patience = 10 * time.Second       // for what must happen
	glance   = 100 * time.Millisecond // for what must not
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// An echoServer repeats each byte, and reports it, or '$' for an end of stream.
type echoServer struct {
	addr string
	got  chan byte
}

func newEchoServer(tb testing.TB) *echoServer {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	s := &echoServer{listener.Addr().String(), make(chan byte, 100)}
	var running sync.WaitGroup
	tb.Cleanup(func() { listener.Close(); running.Wait() })
	running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() {
				defer conn.Close()
				_, _ = io.Copy(io.MultiWriter(s, conn), conn)
				_, _ = s.Write([]byte("$"))
			})
		}
	})
	return s
}

func (s *echoServer) Write(data []byte) (int, error) {
	for _, b := range data {
		select {
		case s.got <- b:
		default:
		}
	}
	return len(data), nil
}

func (s *echoServer) wants(t *testing.T, want string) {
	t.Helper()
	for _, w := range []byte(want) {
		select {
		case b := <-s.got:
			if b != w {
				t.Fatalf("the server got %q, want %q", b, w)
			}
		case <-time.After(patience):
			t.Fatalf("the server never got %q", w)
		}
	}
}

func (s *echoServer) wantsNothing(t *testing.T) {
	t.Helper()
	select {
	case b := <-s.got:
		t.Fatalf("the server got %q", b)
	case <-time.After(glance):
	}
}

type client struct {
	net.Conn
	tb testing.TB
}

func dial(tb testing.TB, addr string) client {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { conn.Close() })
	return client{conn, tb}
}

func (c client) send(s string) client {
	c.tb.Helper()
	if _, err := io.WriteString(c, s); err != nil {
		c.tb.Fatal(err)
	}
	return c
}

func (c client) receive(n int, within time.Duration) (string, error) {
	_ = c.SetReadDeadline(time.Now().Add(within))
	buf := make([]byte, n)
	_, err := io.ReadFull(c, buf)
	return string(buf), err
}

func (c client) wants(want string) client {
	c.tb.Helper()
	if got, err := c.receive(len(want), patience); got != want || err != nil {
		c.tb.Fatalf("the client got %q, %v; want %q", got, err, want)
	}
	return c
}

func (c client) wantsNothing() {
	c.tb.Helper()
	if got, err := c.receive(1, glance); !errors.Is(err, os.ErrDeadlineExceeded) {
		c.tb.Fatalf("the client got %q, %v; want silence", got, err)
	}
}

func (c client) wantsReset() {
	c.tb.Helper()
	if got, err := c.receive(1, patience); err == nil || errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, io.EOF) {
		c.tb.Fatalf("the client got %q, %v; want a reset", got, err)
	}
}

func setUp(tb testing.TB) (*echoServer, *faultproxy.Proxy) {
	s := newEchoServer(tb)
	p, err := faultproxy.New(s.addr)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(p.Close)
	return s, p
}

func TestStallHoldsBytesAndClosesUntilHeal(t *testing.T) {
	s, p := setUp(t)
	c := dial(t, p.Addr()).send("a").wants("a")
	s.wants(t, "a")
	p.Stall(faultproxy.Both)
	c.send("b").wantsNothing()
	c.Close()
	s.wantsNothing(t)
	p.Heal()
	s.wants(t, "b$")
}

func TestStallCoversNewConnections(t *testing.T) {
	s, p := setUp(t)
	p.Stall(faultproxy.Requests)
	c := dial(t, p.Addr()).send("a")
	s.wantsNothing(t)
	p.Heal()
	c.wants("a")
}

func TestStallOneWay(t *testing.T) {
	s, p := setUp(t)
	p.Stall(faultproxy.Replies)
	c := dial(t, p.Addr()).send("a")
	s.wants(t, "a")
	c.wantsNothing()
	p.Heal()
	c.wants("a")
}

func TestResetDropsWhatWasHeld(t *testing.T) {
	s, p := setUp(t)
	c := dial(t, p.Addr()).send("a").wants("a")
	p.Stall(faultproxy.Both)
	c.send("b")
	p.Reset()
	p.Heal()
	c.wantsReset()
	s.wants(t, "a$")
}

func TestRefuseUntilHeal(t *testing.T) {
	_, p := setUp(t)
	c := dial(t, p.Addr()).send("a").wants("a")
	p.Refuse()
	c.wantsReset()
	if conn, err := net.Dial("tcp", p.Addr()); err == nil { // the reset may beat the dial
		defer conn.Close()
		client{conn, t}.wantsReset()
	}
	p.Heal()
	dial(t, p.Addr()).send("b").wants("b")
}

func TestDropReplyOfTheMatchingRequest(t *testing.T) {
	s, p := setUp(t)
	trap := p.DropReply(faultproxy.Match{Contains: "x", Skip: 1})
	dial(t, p.Addr()).send("a").wants("a").send("x").wants("x").send("x").wantsReset()
	<-trap.Sprung()
	s.wants(t, "axx$")
	dial(t, p.Addr()).send("x").wants("x")
}

func TestReleaseDisarms(t *testing.T) {
	_, p := setUp(t)
	p.DropReply(faultproxy.Match{}).Release()
	dial(t, p.Addr()).send("a").wants("a")
}

func TestHeldRequestArrivesAfterItsClientHasGone(t *testing.T) {
	s, p := setUp(t)
	trap := p.HoldRequest(faultproxy.Match{})
	dial(t, p.Addr()).send("a").Close()
	<-trap.Sprung()
	dial(t, p.Addr()).send("b").wants("b")
	s.wants(t, "b")
	s.wantsNothing(t)
	trap.Release()
	s.wants(t, "a$")
}

func TestLatencyDelaysWithoutSerialising(t *testing.T) {
	s, p := setUp(t)
	c := dial(t, p.Addr())
	p.SetLatency(time.Millisecond)
	start := time.Now()
	c.send("a").wants("a")
	if took := time.Since(start); took < time.Millisecond {
		t.Errorf("a round trip took %v", took)
	}
	s.wants(t, "a")

	p.SetLatency(patience / 10) // one at a time, these would outlast patience
	const requests = "bcdefghijklmnopqrstuvwxyz"
	for _, r := range requests {
		c.send(string(r))
		s.wants(t, string(r))
	}
	c.wants(requests)
}

func TestStats(t *testing.T) {
	_, p := setUp(t)
	dial(t, p.Addr()).send("a").wants("a").send("b").wants("b")
	if got, want := p.Stats(), (faultproxy.Stats{Requests: 2, RoundTrips: 2, Accepted: 1, Open: 1}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	p.Reset()
	p.Close()
	if open := p.Stats().Open; open != 0 {
		t.Errorf("%d connections are open after Close", open)
	}
}

func TestSetAppliesFaultsToAllOrOne(t *testing.T) {
	first, second := newEchoServer(t), newEchoServer(t)
	set := faultproxy.NewSet()
	t.Cleanup(set.Close)
	addr := set.Route(first.addr)
	if set.Route(first.addr) != addr || set.Route(addr) != addr {
		t.Error("one server has two routes")
	}
	set.Stall(faultproxy.Both)
	early, late := dial(t, addr).send("a"), dial(t, set.Route(second.addr)).send("b")
	early.wantsNothing()
	late.wantsNothing()

	one, err := set.Proxy(second.addr)
	if err != nil {
		t.Fatal(err)
	}
	one.Heal()
	late.wants("b")
	early.wantsNothing()
	set.Heal()
	early.wants("a")
}

// BenchmarkLatency shows how close a round trip comes to the 1 ms asked for.
func BenchmarkLatency(b *testing.B) {
	_, p := setUp(b)
	p.SetLatency(time.Millisecond)
	c := dial(b, p.Addr())
	var trips []time.Duration
	for b.Loop() {
		start := time.Now()
		c.send("a").wants("a")
		trips = append(trips, time.Since(start))
	}
	slices.Sort(trips)
	b.ReportMetric(float64(trips[len(trips)/2]), "p50-ns")
}
