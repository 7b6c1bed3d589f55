package etcd

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/interlock-go/interlock/internal/keyname"
)

// A layout names what one namespace stores. Running fleets depend on these
// names, so they never change. Bookkeeping starts with a % that is no escape,
// which neither a key nor a namespace can.
type layout struct{ root string } // with a slash at each end

func newLayout(namespace string) layout {
	if namespace == "" {
		return layout{"/"}
	}
	return layout{"/" + namespace + "/"}
}

func (l layout) floor() string { return l.root + "%floor" }

func (l layout) register(name string) string { return l.root + "%register/" + keyname.Escape(name) }

func (l layout) fence(lease clientv3.LeaseID) string {
	return l.root + "%session/" + strconv.FormatInt(int64(lease), 16)
}

// queue is the prefix of key's entries, as concurrency.Mutex has it.
func (l layout) queue(key string) string { return l.root + keyname.Escape(key) + "/" }

// The mode is in an entry's name, so that etcd can report a queue from its index alone.
const (
	exclusiveTag = "w-"
	sharedTag    = "r-"
)

func entryPath(queue string, shared bool, lease clientv3.LeaseID, slot int) string {
	tag := exclusiveTag
	if shared {
		tag = sharedTag
	}
	return queue + tag + strconv.FormatInt(int64(lease), 16) + "-" + strconv.Itoa(slot)
}

// parseLeaf reads what follows a queue's prefix in a path. It is no entry if it
// belongs to a nested namespace that has the key's name.
func parseLeaf(leaf string) (shared, isEntry bool) {
	return strings.HasPrefix(leaf, sharedTag), leaf != "" && leaf[0] != '%' && !strings.Contains(leaf, "/")
}

// parseEntry reads a path under the root.
func (l layout) parseEntry(path string) (key string, shared, isEntry bool) {
	name, leaf, _ := strings.Cut(strings.TrimPrefix(path, l.root), "/")
	key, isKey := keyname.Unescape(name)
	shared, isEntry = parseLeaf(leaf)
	return key, shared, isKey && key != "" && isEntry
}

// A record is an entry's value. Locking never reads it.
type record struct {
	id, owner, note string
	since           time.Time
	token           int64 // zero until the holder has labelled its entry
}

// encode puts the token first, so that a later label compares as greater.
func (r record) encode() string {
	return "token=" + encodeNumber(r.token) + "&id=" + r.id + "&owner=" + url.QueryEscape(r.owner) + "&note=" + url.QueryEscape(r.note) +
		"&since=" + strconv.FormatInt(r.since.UnixMicro(), 10)
}

// decodeRecord reports false for another library's value.
func decodeRecord(value []byte) (record, bool) {
	fields, err := url.ParseQuery(string(value))
	since, sinceErr := strconv.ParseInt(fields.Get("since"), 10, 64)
	token, tokenErr := strconv.ParseInt(fields.Get("token"), 10, 64)
	if err != nil || sinceErr != nil || tokenErr != nil || fields.Get("id") == "" {
		return record{}, false
	}
	return record{fields.Get("id"), fields.Get("owner"), fields.Get("note"), time.UnixMicro(since), token}, true
}

// encodeNumber pads n, since etcd compares values as bytes.
func encodeNumber(n int64) string { return fmt.Sprintf("%016d", n) }
