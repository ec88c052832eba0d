// Package client is the Go client of leat. Call Connect, then Publish and Subscribe.
//
// The broker implements leases, retries and ordering. This package adds to the generated stub
// publish batching, idempotent retries, ack batching, lease extension and reconnection.
//
// It may import the generated code and gRPC, and no server package.
package client

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"google.golang.org/grpc/health/grpc_health_v1"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

// DefaultAddr is the broker's default listen address.
const DefaultAddr = "127.0.0.1:7450"

// Client connects to a broker, or to any of several brokers that share a Redis. It is safe for
// concurrent use, and a program needs only one.
type Client struct {
	conns     *connManager
	broker    leatv1.BrokerServiceClient
	publisher *publisher
	logger    *slog.Logger

	retryTimeout     time.Duration
	heartbeatTimeout time.Duration

	mu            sync.Mutex      // orders Close and the start of a subscription
	ctx           context.Context // cancelled by Close
	cancel        context.CancelCauseFunc
	subscriptions sync.WaitGroup
}

// Connect returns a client for the broker at addr: "host:port", "unix:///path/to/socket", or a
// comma-separated list of these, which are tried in order. It does no I/O, so the broker may start
// later; Ping checks that a broker is ready.
func Connect(addr string, opts ...Option) (*Client, error) {
	config, err := newOptions(opts)
	if err != nil {
		return nil, err
	}
	conns, err := newConnManager(addr, config)
	if err != nil {
		return nil, err
	}
	c := &Client{
		conns:            conns,
		broker:           leatv1.NewBrokerServiceClient(conns),
		publisher:        newPublisher(conns, config),
		logger:           config.logger,
		retryTimeout:     config.retryTimeout,
		heartbeatTimeout: config.heartbeatTimeout,
	}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	return c, nil
}

// Ping returns nil if a broker is reachable and ready to serve.
func (c *Client) Ping(ctx context.Context) error {
	health, err := grpc_health_v1.NewHealthClient(c.conns).Check(ctx, &grpc_health_v1.HealthCheckRequest{})
	if err != nil {
		return err
	}
	if health.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
		return fmt.Errorf("%w: health status is %v: it is draining, or cannot reach Redis or its JWKS",
			ErrUnavailable, health.GetStatus())
	}
	return nil
}

// Close shuts down every subscription as if its context were cancelled, waits for the buffered
// publishes, and disconnects. It returns the same error as Flush. It waits for running handlers,
// so a handler must not call it.
func (c *Client) Close() error {
	c.mu.Lock()
	c.cancel(ErrClosed)
	c.mu.Unlock()
	c.subscriptions.Wait()
	err := c.publisher.close()
	c.conns.close()
	return err
}

// withCancelOnClose returns a child of ctx that Close cancels with the cause ErrClosed.
func (c *Client) withCancelOnClose(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	if c.ctx.Err() != nil {
		cancel(ErrClosed)
	}
	unregister := context.AfterFunc(c.ctx, func() { cancel(ErrClosed) })
	return ctx, func(cause error) {
		unregister()
		cancel(cause)
	}
}

// CancelKeys removes the delayed messages that have one of keys and are not yet due, and returns
// their ids. The IdempotencyKey of a removed message can be used again.
func (c *Client) CancelKeys(ctx context.Context, topic string, keys ...string) ([]string, error) {
	response, err := c.broker.Cancel(ctx, &leatv1.CancelRequest{Topic: topic, Keys: keys})
	return response.GetCancelledIds(), err
}

// CancelIDs is like CancelKeys, but selects the delayed messages by id.
func (c *Client) CancelIDs(ctx context.Context, topic string, ids ...string) ([]string, error) {
	response, err := c.broker.Cancel(ctx, &leatv1.CancelRequest{Topic: topic, Ids: ids})
	return response.GetCancelledIds(), err
}
