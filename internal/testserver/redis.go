package testserver

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Redis is one Redis server. It keeps nothing on disk unless told to, so a
// restart empties it.
type Redis struct {
	*Process
	// Password is what Do logs in with.
	Password string
	// TLSAddr is where a server from StartRedisTLS takes TLS clients.
	TLSAddr string
}

// RedisSynced are the arguments of a server that keeps every write through a crash.
var RedisSynced = []string{"--appendonly", "yes", "--appendfsync", "always"}

// StartRedis starts a server with extra arguments, such as "--maxmemory", "1mb".
func StartRedis(args ...string) (*Redis, error) {
	return startRedis(func(*Process) ([]string, error) { return args, nil })
}

// StartRedisTLS starts a server that wants password and, at TLSAddr, a certificate.
func StartRedisTLS(certs Certs, password string) (*Redis, error) {
	addr, err := FreeAddr()
	if err != nil {
		return nil, err
	}
	r, err := StartRedis("--requirepass", password, "--tls-port", Port(addr),
		"--tls-ca-cert-file", certs.CA, "--tls-cert-file", certs.Cert, "--tls-key-file", certs.Key)
	if err != nil {
		return nil, err
	}
	r.Password, r.TLSAddr = password, addr
	return r, nil
}

func startRedis(arguments func(*Process) ([]string, error)) (*Redis, error) {
	program, err := Find("redis-server", "valkey-server")
	if err != nil {
		return nil, err
	}
	p, err := NewProcess("redis")
	if err != nil {
		return nil, err
	}
	args, err := arguments(p)
	if err != nil {
		return nil, errors.Join(err, p.Close())
	}
	args = append(slices.Clip(args), "--bind", "127.0.0.1", "--port", Port(p.Addr), "--save", "", "--repl-diskless-sync-delay", "0")
	r := &Redis{Process: p}
	p.Command = func() *exec.Cmd { return exec.Command(program, args...) }
	p.Ready = func(context.Context) error {
		if _, err := r.Do("PING"); err != nil && !strings.HasPrefix(err.Error(), "NOAUTH") {
			return err
		}
		return nil
	}
	if err := p.Start(); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return r, nil
}

// URL returns a backend URL with the restart wait off. Add parameters with &.
func (r *Redis) URL() string { return "redis://" + r.Addr + "?restart_wait=0s" }

// Do runs one command on a connection of its own. It returns the reply as text,
// with a line for each element of an array.
func (r *Redis) Do(command ...string) (string, error) {
	conn, err := net.Dial("tcp", r.Addr)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(10 * time.Second)); err != nil {
		return "", err
	}
	if r.Password != "" {
		if _, err := askRedis(conn, "AUTH", r.Password); err != nil {
			return "", err
		}
	}
	return askRedis(conn, command...)
}

// Await repeats a command until its reply contains want.
func (r *Redis) Await(want string, command ...string) error {
	for deadline := time.Now().Add(startTimeout); ; time.Sleep(20 * time.Millisecond) {
		reply, err := r.Do(command...)
		if err == nil && strings.Contains(reply, want) {
			return nil
		}
		if time.Now().After(deadline) {
			return errors.Join(fmt.Errorf("%s at %s never gave %q, but %q", command, r.Addr, want, reply), err)
		}
	}
}

// askRedis speaks the protocol itself, so that this package links no store's client.
func askRedis(conn net.Conn, command ...string) (string, error) {
	request := fmt.Appendf(nil, "*%d\r\n", len(command))
	for _, word := range command {
		request = fmt.Appendf(request, "$%d\r\n%s\r\n", len(word), word)
	}
	if _, err := conn.Write(request); err != nil {
		return "", err
	}
	return readRedisReply(bufio.NewReader(conn))
}

func readRedisReply(in *bufio.Reader) (string, error) {
	line, err := in.ReadString('\n')
	if err != nil {
		return "", err
	}
	text := strings.TrimSpace(line[1:])
	size, _ := strconv.Atoi(text) // only strings and arrays have one
	switch kind := line[0]; {
	case kind == '-':
		return "", errors.New(text)
	case kind != '$' && kind != '*':
		return text, nil
	case size < 0:
		return "", nil
	case kind == '$':
		body := make([]byte, size+len("\r\n"))
		_, err := io.ReadFull(in, body)
		return string(body[:size]), err
	}
	elements := make([]string, size)
	for i := range elements {
		if elements[i], err = readRedisReply(in); err != nil {
			return "", err
		}
	}
	return strings.Join(elements, "\n"), nil
}
