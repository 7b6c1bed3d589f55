package zookeeper

import (
	"context"
	"encoding/binary"
	"reflect"
	"sync/atomic"

	"github.com/go-zookeeper/zk"
)

// A request is its length, its id, and then its operation.
const (
	operationOffset = 8
	opLogIn         = 100
	opSetWatches    = 101
)

// A rewatch keeps a data race in the client from happening. On a new connection
// the client reads its last zxid, to set its watches again, while replies may
// already be changing it. So replies wait until that request has been written.
type rewatch struct {
	pending  context.Context
	finish   context.CancelFunc
	overtook atomic.Bool // another request has gone first
}

func newRewatch(life context.Context, due bool) *rewatch {
	r := &rewatch{}
	r.pending, r.finish = context.WithCancel(life)
	if !due {
		r.finish()
	}
	return r
}

// hasWatches is for the client's dialler: at any other time they may be changing.
func hasWatches(conn *zk.Conn) bool {
	watches := reflect.ValueOf(conn).Elem().FieldByName("watchers")
	return watches.Kind() == reflect.Map && watches.Len() > 0
}

func (r *rewatch) sending(request []byte) {
	switch binary.BigEndian.Uint32(request[operationOffset:]) {
	case opSetWatches:
		r.finish()
	case opLogIn: // the client sends nothing more until this is answered
	default:
		r.overtook.Store(true)
	}
}

func (r *rewatch) delayReply() {
	if r.overtook.Load() {
		<-r.pending.Done()
	}
}
