package redisnode

import (
	"context"
	"slices"

	goredis "github.com/redis/go-redis/v9"
)

// A Node is one Redis server. Its methods honour a context's deadline, but not
// its cancellation: see [Interruptible].
type Node struct {
	client *goredis.Client
	owned  bool
}

// Addr is the server's address as the client knows it.
func (n *Node) Addr() string { return n.client.Options().Addr }

// Close closes the Node's connections, unless they are borrowed.
func (n *Node) Close() error {
	if !n.owned {
		return nil
	}
	return n.client.Close()
}

// Delete removes a Redis key.
func (n *Node) Delete(ctx context.Context, key string) error { return n.client.Del(ctx, key).Err() }

// Run makes the calls, in order and in one round trip, and fills in their
// outcomes. Grants to entries that they queue will go to inbox. The commands in
// after follow on the same connection.
func (n *Node) Run(ctx context.Context, inbox string, calls []*Call, after ...goredis.Cmder) {
	cmds := make([]goredis.Cmder, len(calls), len(calls)+len(after))
	for i, c := range calls {
		cmds[i] = goredis.NewIntSliceCmd(ctx, c.command(inbox, false)...)
	}
	n.send(ctx, append(cmds, after...))
	if first := slices.IndexFunc(cmds, lacksScript); first >= 0 {
		// Later releases are repeated too, so that each still follows its acquire.
		// Nothing else is: a second answer could differ from the one that is kept.
		var again []goredis.Cmder
		sent := map[*script]bool{}
		for i, c := range calls[first:] {
			missed := lacksScript(cmds[first+i])
			if !missed && c.script != releaseScript {
				continue
			}
			cmd := goredis.NewIntSliceCmd(ctx, c.command(inbox, !sent[c.script])...)
			again, sent[c.script] = append(again, cmd), true
			if missed {
				cmds[first+i] = cmd
			}
		}
		n.send(ctx, append(again, after...))
	}
	for i, c := range calls {
		if c.reply, c.Err = cmds[i].(*goredis.IntSliceCmd).Result(); c.Err != nil {
			c.Err = Explain(c.Err)
		}
	}
}

func lacksScript(cmd goredis.Cmder) bool {
	return cmd.Err() != nil && goredis.HasErrorPrefix(cmd.Err(), "NOSCRIPT")
}

// send leaves each command's error in the command.
func (n *Node) send(ctx context.Context, cmds []goredis.Cmder) {
	if len(cmds) == 1 {
		_ = n.client.Process(ctx, cmds[0])
		return
	}
	pipe := n.client.Pipeline()
	_ = pipe.BatchProcess(ctx, cmds...) // this only queues them
	_, err := pipe.Exec(ctx)
	if err != nil && !slices.ContainsFunc(cmds, func(cmd goredis.Cmder) bool { return cmd.Err() != nil }) {
		for _, cmd := range cmds { // none was sent
			cmd.SetErr(err)
		}
	}
}
