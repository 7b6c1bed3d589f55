package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"

	"github.com/interlock-go/interlock/driver"
)

const (
	// itemsPerTxn fits two operations an item, and the floor's, in etcd's default
	// max-txn-ops of 128. The largest items fill a third of its 1.5 MiB request.
	itemsPerTxn = 60
	txnsPerCall = 8

	flowWindow = 4 << 20
)

// A conn is the etcd client, and what every call through it shares.
type conn struct {
	*clientv3.Client // nil until dial, unless borrowed
	borrowed         bool
	network          driver.Network
	patience         time.Duration // with one member, before another is asked too
}

// dial makes the client, unless there is one. It waits only to log in.
func (c *conn) dial(ctx context.Context) error {
	if c.Client != nil {
		return nil
	}
	// clientv3 logs in under the context that is also the client's lifetime.
	life, abort := context.WithCancel(context.Background())
	detach := context.AfterFunc(ctx, abort)
	client, err := clientv3.New(clientv3.Config{
		Context:              life,
		Endpoints:            c.network.Addrs,
		Username:             c.network.User,
		Password:             c.network.Password,
		TLS:                  c.network.TLS,
		Logger:               zap.NewNop(),
		MaxUnaryRetries:      uint(len(c.network.Addrs) + 1), // each member, and a new login
		DialKeepAliveTime:    10 * time.Second,               // the least that gRPC allows
		DialKeepAliveTimeout: 5 * time.Second,
		DialOptions: []grpc.DialOption{
			grpc.WithChainUnaryInterceptor(failFast),
			// Fixed windows spare each call the ping with which gRPC would size them.
			grpc.WithStaticStreamWindowSize(flowWindow),
			grpc.WithStaticConnWindowSize(flowWindow),
			grpc.WithConnectParams(grpc.ConnectParams{
				// The default starts at a second, which turns a short outage into a lost lease.
				Backoff:           backoff.Config{BaseDelay: 10 * time.Millisecond, Multiplier: 2, Jitter: 0.2, MaxDelay: c.patience},
				MinConnectTimeout: 5 * time.Second,
			}),
		},
	})
	if !detach() {
		if err == nil {
			_ = client.Close() // its context has ended
		}
		return fmt.Errorf("log in: %w", ctx.Err())
	}
	c.Client = client
	return explain(err)
}

// failFast makes a call say why no member is connected, where clientv3 would
// wait out the deadline and then report only that.
func failFast(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	return invoke(ctx, method, req, reply, cc, append(opts, grpc.WaitForReady(false))...)
}

// hurryReconnect cuts short the backoff of a borrowed client that has lost every member.
func (c *conn) hurryReconnect(ctx context.Context) error {
	for cc := c.ActiveConnection(); c.borrowed && cc.GetState() == connectivity.TransientFailure; {
		cc.ResetConnectBackoff()
		pause, cancel := context.WithTimeout(ctx, c.patience)
		cc.WaitForStateChange(pause, connectivity.TransientFailure)
		cancel()
		if ctx.Err() != nil {
			return fmt.Errorf("no etcd member is reachable: %w", ctx.Err())
		}
	}
	return nil
}

func (c *conn) close() error {
	if c.borrowed || c.Client == nil {
		return nil
	}
	return c.Close()
}

// A reply is the answer to a Txn.
type reply struct {
	*clientv3.TxnResponse
	sent     time.Time
	repeated bool // a copy of the request may have been applied before, or may be later
}

// txn runs then if all of conditions hold, and otherwise the rest.
func (c *conn) txn(ctx context.Context, conditions []clientv3.Cmp, then []clientv3.Op, otherwise ...clientv3.Op) (reply, error) {
	sent := time.Now()
	resp, repeated, err := hedge(ctx, c, func(ctx context.Context) (*clientv3.TxnResponse, error) {
		return c.Txn(ctx).If(conditions...).Then(then...).Else(otherwise...).Commit()
	})
	return reply{resp, sent, repeated}, err
}

// do runs ops at one revision.
func (c *conn) do(ctx context.Context, ops ...clientv3.Op) (reply, error) {
	return c.txn(ctx, nil, ops)
}

// hedge returns the first answer to call. The client spreads calls over the
// members, and takes many seconds to drop one that has gone silent, so a slow or
// refused call is sent again, with the earlier ones left running.
func hedge[T any](ctx context.Context, c *conn, call func(context.Context) (T, error)) (value T, repeated bool, err error) {
	members := len(c.Endpoints())
	if members == 1 {
		value, err = call(ctx)
		return value, false, explain(err)
	}
	type answer struct {
		value T
		err   error
	}
	var calls sync.WaitGroup
	defer calls.Wait()
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer cancel()
	most := members + 2
	answers := make(chan answer, most)
	slow := time.NewTimer(c.patience)
	defer slow.Stop()
	for sent, failed := 0, 0; ; {
		if sent < most && ctx.Err() == nil || sent == 0 {
			sent++
			calls.Go(func() {
				value, err := call(ctx)
				answers <- answer{value, err}
			})
			slow.Reset(time.Duration(sent) * c.patience) // ever later, in case the cause is load
		}
		select {
		case <-slow.C:
		case a := <-answers:
			if failed++; !isUnavailable(a.err) || failed == sent && (sent == most || ctx.Err() != nil) {
				return a.value, sent > 1, explain(a.err)
			}
		}
	}
}

func isUnavailable(err error) bool {
	if refusal, ok := errors.AsType[rpctypes.EtcdError](rpctypes.Error(err)); ok {
		return refusal.Code() == codes.Unavailable
	}
	return status.Code(err) == codes.Unavailable
}

// inTxns calls send, concurrently, on pieces of items that each fit one Txn.
func inTxns[T any](items []T, send func([]T)) {
	if len(items) <= itemsPerTxn {
		if len(items) > 0 {
			send(items)
		}
		return
	}
	var group errgroup.Group
	group.SetLimit(txnsPerCall)
	for piece := range slices.Chunk(items, itemsPerTxn) {
		group.Go(func() error { send(piece); return nil })
	}
	_ = group.Wait() // send reports its own errors
}

// explain sorts an error for the engine, and adds the fix where there is one.
func explain(err error) error {
	switch err = rpctypes.Error(err); {
	case err == nil:
		return nil
	case errors.Is(err, rpctypes.ErrUserEmpty):
		return fmt.Errorf("%w: %w; this cluster needs a login", driver.ErrDenied, err)
	case errors.Is(err, rpctypes.ErrAuthFailed), errors.Is(err, rpctypes.ErrPermissionDenied), isTLSRefusal(err):
		return fmt.Errorf("%w: %w", driver.ErrDenied, err)
	case errors.Is(err, rpctypes.ErrNoSpace):
		return fmt.Errorf("%w; compact, defragment, run etcdctl alarm disarm, and set auto-compaction-retention", err)
	case errors.Is(err, rpctypes.ErrTooManyOps):
		return fmt.Errorf("%w: %w; set max-txn-ops to at least its default of 128", driver.ErrUnsupported, err)
	default:
		return err
	}
}

// isTLSRefusal goes by the text, which is all that gRPC keeps of a failed handshake.
func isTLSRefusal(err error) bool {
	text := err.Error()
	return strings.Contains(text, "tls: failed to verify certificate") || strings.Contains(text, "remote error: tls:")
}
