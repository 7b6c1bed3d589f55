// Package redisnode is what the Redis and Redlock backends share: the layout of
// keys, the scripts, and the conversation with one server.
package redisnode

import (
	"strconv"
	"strings"
	"sync"

	"github.com/interlock-go/interlock/internal/keyname"
)

// Slots is the number of slots in a Redis Cluster.
const Slots = 16384

// A Layout names a namespace's Redis keys. An escaped key has no braces and
// every other name does, so the two never meet. Stored data depends on these
// names, so they never change.
type Layout struct {
	prefix  string
	cluster bool
}

// NewLayout returns the layout of a namespace. A cluster has a floor in each
// slot, since a script can reach only one.
func NewLayout(namespace string, cluster bool) Layout {
	if namespace != "" {
		namespace += ":"
	}
	return Layout{prefix: namespace, cluster: cluster}
}

// Lock is the string key that other clients lock too.
func (l Layout) Lock(key string) string { return l.prefix + keyname.Escape(key) }

// Register is the key of a register other than the floor.
func (l Layout) Register(name string) string { return l.prefix + "{}register:" + keyname.Escape(name) }

// Floors are the keys that together make up the floor.
func (l Layout) Floors() []string {
	if !l.cluster {
		return []string{l.floor("")}
	}
	floors := make([]string, Slots)
	for slot, tag := range slotTags() {
		floors[slot] = l.floor(tag)
	}
	return floors
}

// Slot is the Cluster slot of key's lock.
func (l Layout) Slot(key string) int { return slotOf(l.Lock(key)) }

func (l Layout) floor(tag string) string { return l.prefix + "{" + tag + "}floor" }

func (l Layout) floorOf(key string) string {
	if l.cluster {
		return l.floor(slotTags()[l.Slot(key)])
	}
	return l.floor("")
}

// queue must agree with queue_of in entries.lua, and acquire.lua.
func (l Layout) queue(key string) []string {
	lock := l.Lock(key)
	base := lock + "{" + lock + "}"
	return []string{base + "entries", base + "line", base + "lives"}
}

// keyOf reverses Lock.
func (l Layout) keyOf(name string) (key string, isLock bool) {
	key, isLock = keyname.Unescape(strings.TrimPrefix(name, l.prefix))
	return key, isLock && key != ""
}

// slotTags has, for each slot, the least number that hashes to it.
var slotTags = sync.OnceValue(func() []string {
	tags := make([]string, Slots)
	for n, missing := 0, Slots; missing > 0; n++ {
		tag := strconv.Itoa(n)
		if slot := slotOf(tag); tags[slot] == "" {
			tags[slot] = tag
			missing--
		}
	}
	return tags
})

// slotOf is Redis Cluster's hash, CRC-16/XMODEM, of a name with no braces.
func slotOf(name string) int {
	var crc uint16
	for i := range len(name) {
		x := crc>>8 ^ uint16(name[i])
		x ^= x >> 4
		crc = crc<<8 ^ x<<12 ^ x<<5 ^ x
	}
	return int(crc % Slots)
}
