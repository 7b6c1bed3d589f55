package etcd

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/sleep"
)

// labelPatience is how long List waits for a new holder to write its token.
const labelPatience = 10 * labelDelay

// A listed entry is one that was read from the store, whoever made it.
type listed struct {
	driver.Entry
	path    string
	created int64
	foreign bool
}

func (e listed) awaitsLabel() bool { return e.Held && e.Token == 0 && !e.foreign }

func (s *store) List(ctx context.Context, key string) ([]driver.Entry, error) {
	prefix := s.layout.root
	if key != "" {
		prefix = s.layout.queue(key)
	}
	var grantedBy int64 // only holders as old as the first read are waited for
	for deadline := time.Now().Add(labelPatience); ; {
		r, err := s.conn.do(ctx, clientv3.OpGet(prefix, clientv3.WithPrefix()))
		if err != nil {
			return nil, err
		}
		grantedBy = cmp.Or(grantedBy, r.Header.Revision)
		found := s.layout.entries(r.Responses[0].GetResponseRange().Kvs)
		pending := driver.WantsTokens(ctx) && slices.ContainsFunc(found, func(e listed) bool { return e.awaitsLabel() && e.created <= grantedBy })
		if !pending || time.Now().After(deadline) || !sleep.For(ctx, labelDelay) {
			entries := make([]driver.Entry, len(found))
			for i, e := range found {
				entries[i] = e.Entry
			}
			return entries, nil
		}
	}
}

// entries picks this namespace's entries from kvs, by key and then in queue order.
func (l layout) entries(kvs []*mvccpb.KeyValue) []listed {
	var found []listed
	for _, kv := range kvs {
		e := listed{path: string(kv.Key), created: kv.CreateRevision}
		var isEntry bool
		if e.Key, e.Shared, isEntry = l.parseEntry(e.path); !isEntry {
			continue
		}
		if r, ours := decodeRecord(kv.Value); ours {
			e.ID, e.Owner, e.Note, e.Since, e.Token = r.id, r.owner, r.note, r.since, r.token
		} else {
			e.foreign = true
			e.ID, e.Owner = "revision-"+strconv.FormatInt(e.created, 10), "etcd lease "+strconv.FormatInt(kv.Lease, 16)
		}
		found = append(found, e)
	}
	slices.SortFunc(found, func(a, b listed) int {
		return cmp.Or(strings.Compare(a.Key, b.Key), cmp.Compare(a.created, b.created))
	})
	for i := range found {
		e := &found[i]
		e.Held = i == 0 || found[i-1].Key != e.Key || found[i-1].Held && found[i-1].Shared && e.Shared
	}
	return found
}
