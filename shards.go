package interlock

import (
	"crypto/sha256"
	"encoding/binary"
)

// MaxShards is the most locks in a Shards.
const MaxShards = 1 << 20

// Shards maps any number of items onto a fixed number of lock keys. Items that
// share a shard wait for each other, so take several with [LockAll].
//
// Every client must use the same count: with another, an item may get another key.
type Shards struct {
	key   string
	count int
}

// NewShards returns 1 to MaxShards shards, whose keys begin with key.
func NewShards(key string, count int) (*Shards, error) {
	if err := checkKey(key); err != nil {
		return nil, err
	}
	if err := checkSize("the number of shards", count, MaxShards); err != nil {
		return nil, err
	}
	return &Shards{key, count}, nil
}

// Index returns item's shard: the first eight bytes of its SHA-256, big-endian,
// modulo the count. That will never change.
func (s *Shards) Index(item string) int {
	sum := sha256.Sum256([]byte(item))
	return int(binary.BigEndian.Uint64(sum[:]) % uint64(s.count))
}

// Key returns the key to lock for item.
func (s *Shards) Key(item string) string { return deriveNth(s.key, "shard", s.Index(item)) }

// Keys returns the key of every shard, by index.
func (s *Shards) Keys() []string {
	keys := make([]string, s.count)
	for i := range keys {
		keys[i] = deriveNth(s.key, "shard", i)
	}
	return keys
}
