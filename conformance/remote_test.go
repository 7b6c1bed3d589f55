package conformance_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/gob"
	"fmt"
	"net"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/conformance"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/testserver"
	"github.com/interlock-go/interlock/memory"
)

const (
	remoteTTL      = 2 * time.Second
	remotePassword = "right-password"
	wrongPassword  = "wrong-password"
)

// A server serves a memory store over HTTP, so that the network cases can be
// proved with no outside program.
type server struct {
	addr    string
	store   memory.Store
	clients sync.Map // from an id to a driver.Driver
	stop    func()
}

// A message is any call, or its answer.
type message struct {
	Key      string
	N        int64
	Requests []driver.Request
	Refs     []driver.Ref
	Labels   []driver.Label
	Results  []driver.Result
	Entries  []driver.Entry
}

func startServer(t *testing.T) *server {
	addr, err := testserver.FreeAddr()
	if err != nil {
		t.Fatal(err)
	}
	s := &server{addr: addr}
	if err := s.start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.stop() })
	return s
}

func (s *server) start() error {
	listener, err := net.Listen("tcp", s.addr)
	if err != nil {
		return err
	}
	var serving sync.WaitGroup
	web := &http.Server{Handler: s}
	serving.Go(func() { _ = web.Serve(listener) })
	s.stop = func() { web.Close(); serving.Wait() }
	return nil
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var in, out message
	id, password, _ := r.BasicAuth()
	if gob.NewDecoder(r.Body).Decode(&in) != nil || password != remotePassword {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	client, _ := s.clients.LoadOrStore(id, s.store.Driver(&driver.Config{TTL: remoteTTL}))
	d, ctx := client.(driver.Driver), r.Context()
	switch r.URL.Path { // the store is never set down, so nothing fails
	case "/acquire":
		out.Results, _ = d.Acquire(ctx, in.Requests)
	case "/wait":
		out.Results = append(out.Results, d.Wait(ctx, in.Refs[0]))
	case "/renew":
		out.Results, _ = d.Renew(ctx, in.Refs)
	case "/release":
		out.Results, _ = d.Release(ctx, in.Refs)
	case "/label":
		_ = d.(driver.Labeler).Label(ctx, in.Labels)
	case "/list":
		out.Entries, _ = d.List(ctx, in.Key)
	case "/raise":
		out.N, _ = d.Raise(ctx, in.Key, in.N)
	}
	_ = gob.NewEncoder(w).Encode(out)
}

// remote returns a Harness with every field that a networked store can have.
func (b build) remote(s *server) conformance.Harness {
	open := func(ctx context.Context, addr, password string, opts ...interlock.Option) (interlock.Locker, error) {
		return b.open(ctx, func(*driver.Config) driver.Driver {
			url := fmt.Sprintf("http://%s:%s@%s/", rand.Text(), password, addr)
			return &remoteDriver{url, http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}}}
		}, opts...)
	}
	return conformance.Harness{
		Open: func(ctx context.Context) (interlock.Locker, error) { return open(ctx, s.addr, remotePassword) },
		OpenVia: func(ctx context.Context, route func(string) string) (interlock.Locker, error) {
			return open(ctx, route(s.addr), remotePassword)
		},
		OpenStrict: func(ctx context.Context) (interlock.Locker, error) {
			return open(ctx, s.addr, remotePassword, interlock.WithStrictOrder())
		},
		OpenDenied: func(ctx context.Context) (interlock.Locker, error) { return open(ctx, s.addr, wrongPassword) },
		Password:   wrongPassword,
		Restart: func(context.Context) error {
			s.stop()
			time.Sleep(remoteTTL) // long enough to lose every lease
			return s.start()
		},
		Scratch: true,
	}
}

type remoteDriver struct {
	url string
	web http.Client
}

func (d *remoteDriver) call(ctx context.Context, op string, in message) (out message, err error) {
	var body bytes.Buffer
	if err := gob.NewEncoder(&body).Encode(in); err != nil {
		return out, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, d.url+op, &body)
	if err != nil {
		return out, err
	}
	resp, err := d.web.Do(req)
	if err != nil {
		return out, err
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusForbidden {
		return out, driver.ErrDenied
	}
	err = gob.NewDecoder(resp.Body).Decode(&out)
	return out, err
}

func (d *remoteDriver) Info() driver.Info {
	return driver.Info{Guarantees: driver.Guarantees{Backend: "remote", TTL: remoteTTL, Fleet: true, Fair: true}}
}

func (d *remoteDriver) Ping(ctx context.Context) error {
	_, err := d.call(ctx, "ping", message{})
	return err
}

func (d *remoteDriver) Acquire(ctx context.Context, reqs []driver.Request) ([]driver.Result, error) {
	out, err := d.call(ctx, "acquire", message{Requests: reqs})
	return out.Results, err
}

func (d *remoteDriver) Wait(ctx context.Context, ref driver.Ref) driver.Result {
	if out, err := d.call(ctx, "wait", message{Refs: []driver.Ref{ref}}); err == nil {
		return out.Results[0]
	}
	return driver.Result{}
}

func (d *remoteDriver) Renew(ctx context.Context, refs []driver.Ref) ([]driver.Result, error) {
	out, err := d.call(ctx, "renew", message{Refs: refs})
	return out.Results, err
}

func (d *remoteDriver) Release(ctx context.Context, refs []driver.Ref) ([]driver.Result, error) {
	out, err := d.call(ctx, "release", message{Refs: refs})
	return out.Results, err
}

func (d *remoteDriver) Label(ctx context.Context, labels []driver.Label) error {
	_, err := d.call(ctx, "label", message{Labels: labels})
	return err
}

func (d *remoteDriver) List(ctx context.Context, key string) ([]driver.Entry, error) {
	out, err := d.call(ctx, "list", message{Key: key})
	return out.Entries, err
}

func (d *remoteDriver) Raise(ctx context.Context, name string, n int64) (int64, error) {
	out, err := d.call(ctx, "raise", message{Key: name, N: n})
	return out.N, err
}

func (d *remoteDriver) Close(context.Context) error {
	d.web.CloseIdleConnections()
	return nil
}
