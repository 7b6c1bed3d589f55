package redisnode

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/interlock-go/interlock/driver"
)

// pageSize is how many keys one round trip scans or lists.
const pageSize = 1000

// A Listed is an entry as one server has it.
type Listed struct {
	driver.Entry
	Ticket int64
}

// List returns the live entries of key or, if it is empty, of every lock on the server.
func (n *Node) List(ctx context.Context, s Scripts, key string) ([]Listed, error) {
	if key != "" {
		return n.list(ctx, s, []string{key}, true)
	}
	keys := map[string]bool{} // a scan can repeat a key
	err := n.scan(ctx, s.Layout, func(names []string) error {
		for _, name := range names {
			if key, isLock := s.keyOf(name); isLock {
				keys[key] = true
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	var all []Listed
	for page := range slices.Chunk(slices.Sorted(maps.Keys(keys)), pageSize) {
		// With no namespace, any of the database's keys would pass for another client's lock.
		listed, err := n.list(ctx, s, page, s.prefix != "")
		if err != nil {
			return nil, err
		}
		all = append(all, listed...)
	}
	return all, nil
}

func (n *Node) list(ctx context.Context, s Scripts, keys []string, withForeign bool) ([]Listed, error) {
	cmds := make([]goredis.Cmder, len(keys))
	for i, key := range keys {
		call := s.byID(listScript, []driver.Ref{{Key: key}}, 0)
		cmds[i] = goredis.NewStringSliceCmd(ctx, call.command("", i == 0)...)
	}
	n.send(ctx, cmds)
	var all []Listed
	for i, cmd := range cmds {
		reply, err := cmd.(*goredis.StringSliceCmd).Result()
		if err != nil {
			return nil, Explain(err)
		}
		for pair := range slices.Chunk(reply, 2) {
			kind, text := pair[0], pair[1]
			if kind != "foreign" {
				listed, err := parseEntry(keys[i], text, kind == "held")
				if err != nil {
					return nil, err
				}
				all = append(all, listed)
			} else if withForeign {
				all = append(all, Listed{Entry: driver.Entry{Ref: driver.Ref{Key: keys[i], ID: text}, Held: true}})
			}
		}
	}
	return all, nil
}

// parseEntry reads what encode in entries.lua writes.
func parseEntry(key, text string, held bool) (Listed, error) {
	const token, since, id, mode, place, ownerSize, label, fieldCount = 1, 3, 5, 6, 7, 9, 10, 11
	fields := strings.SplitN(text, " ", fieldCount)
	number := func(field int) int64 {
		n, _ := strconv.ParseInt(fields[field], 10, 64) // a place may be "-"
		return n
	}
	if len(fields) < fieldCount || number(ownerSize) < 0 || number(ownerSize) > int64(len(fields[label])) {
		return Listed{}, driver.Permanent(fmt.Errorf("an entry of key %q is damaged; delete the key", key))
	}
	listed := Listed{Ticket: number(place), Entry: driver.Entry{
		Ref:    driver.Ref{Key: key, ID: fields[id]},
		Held:   held,
		Shared: fields[mode] == "s",
		Owner:  fields[label][:number(ownerSize)],
		Note:   fields[label][number(ownerSize):],
		Since:  time.UnixMicro(number(since)),
	}}
	if held {
		listed.Token = number(token)
	}
	return listed, nil
}

// Purge deletes every key of the namespace from the server.
func (n *Node) Purge(ctx context.Context, l Layout) error {
	if l.prefix == "" {
		return driver.ErrPurgeAll
	}
	return n.scan(ctx, l, func(names []string) error {
		_, err := n.client.Pipelined(ctx, func(pipe goredis.Pipeliner) error {
			for _, name := range names { // one by one, as they may be in different slots
				pipe.Del(ctx, name)
			}
			return nil
		})
		return err
	})
}

func (n *Node) scan(ctx context.Context, l Layout, visit func(names []string) error) error {
	for cursor := uint64(0); ; {
		names, next, err := n.client.Scan(ctx, cursor, l.prefix+"*", pageSize).Result()
		if err == nil {
			err = visit(names)
		}
		if cursor = next; err != nil || cursor == 0 {
			return Explain(err)
		}
	}
}
