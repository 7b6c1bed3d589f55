package interlock_test

import (
	"slices"
	"testing"

	"github.com/interlock-go/interlock"
)

func (w *world) shards(key string, count int) *interlock.Shards {
	shards, err := interlock.NewShards(key, count)
	w.expect(err)
	return shards
}

func TestShardsNeverMove(t *testing.T) {
	w := newWorld(t)
	for _, golden := range []struct {
		item  string
		count int
		key   string
	}{
		{"", 16, "users~~shard.4"},
		{"alice", 1, "users~~shard.0"},
		{"alice", 16, "users~~shard.15"},
		{"bob", 16, "users~~shard.10"},
		{"order:42", 1000, "users~~shard.999"},
		{"żółw", 1048576, "users~~shard.278671"},
	} {
		if key := w.shards("users", golden.count).Key(golden.item); key != golden.key {
			t.Errorf("%q among %d has the key %q, want %q", golden.item, golden.count, key, golden.key)
		}
	}
	if keys := w.shards("users", 2).Keys(); !slices.Equal(keys, []string{"users~~shard.0", "users~~shard.1"}) {
		t.Errorf("the keys are %q", keys)
	}
}
