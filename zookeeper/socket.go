package zookeeper

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"time"
)

// The server's first reply: length, protocol version, timeout in milliseconds,
// session id, password. An id of zero says that the session has expired.
const (
	timeoutOffset   = 8
	sessionOffset   = 12
	passwordOffset  = 20
	handshakeLength = 24 // with no password
)

// expiredSession answers a handshake as a server does for an expired session,
// which is the only thing that makes the client start a new one.
func (l *link) expiredSession() net.Conn {
	client, server := net.Pipe()
	l.closing.Go(func() {
		defer server.Close()
		reply := make([]byte, handshakeLength)
		binary.BigEndian.PutUint32(reply, handshakeLength-4)
		if _, err := server.Read(make([]byte, 256)); err == nil {
			_, _ = server.Write(reply) // the client is waiting for it
		}
	})
	return client
}

// A socket is one connection of a link. It bounds the server's silences, and reads
// the granted timeout, which the client keeps to itself, from the handshake.
type socket struct {
	net.Conn
	link      *link
	replies   io.Reader
	dialled   time.Time
	unhook    func() bool
	handshake []byte
	rewatch   *rewatch
}

func newSocket(l *link, conn net.Conn, dialled time.Time) *socket {
	return &socket{
		Conn:    conn,
		link:    l,
		replies: bufio.NewReaderSize(conn, 32<<10), // the client reads each reply in two parts
		dialled: dialled,
		unhook:  context.AfterFunc(l.life, func() { conn.Close() }),
		rewatch: newRewatch(l.life, hasWatches(l.conn)),
	}
}

func (s *socket) Read(p []byte) (int, error) {
	l := s.link
	if err := s.Conn.SetReadDeadline(time.Now().Add(l.patience())); err != nil {
		return 0, err
	}
	n, err := s.replies.Read(p)
	switch {
	case len(s.handshake) < passwordOffset:
		s.readHandshake(p[:n], err)
	case n > 0:
		l.heardAt = time.Now()
		s.rewatch.delayReply()
	}
	return n, err
}

// Write is given one whole request at a time.
func (s *socket) Write(request []byte) (int, error) {
	if len(s.handshake) >= passwordOffset {
		s.rewatch.sending(request)
	}
	return s.Conn.Write(request)
}

func (s *socket) readHandshake(part []byte, err error) {
	l := s.link
	netErr, ok := errors.AsType[net.Error](err)
	l.lastErr, l.silent = err, ok && netErr.Timeout()
	if s.handshake = append(s.handshake, part...); len(s.handshake) < passwordOffset {
		return
	}
	l.heardAt = time.Time{}
	if l.session = int64(binary.BigEndian.Uint64(s.handshake[sessionOffset:])); l.session != 0 {
		l.heardAt = time.Now()
		l.live.attached(s.dialled, time.Duration(binary.BigEndian.Uint32(s.handshake[timeoutOffset:]))*time.Millisecond)
	}
}

// SetReadDeadline does nothing, since Read sets its own.
func (s *socket) SetReadDeadline(time.Time) error { return nil }

func (s *socket) Close() error {
	s.unhook()
	s.rewatch.finish()
	return s.Conn.Close()
}
