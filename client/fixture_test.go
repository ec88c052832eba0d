package client_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"path"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	"github.com/leatmq/leat/client"
	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/wait"
)

// Each test has its own broker, so all tests use the same names.
const (
	topic = "orders"
	group = "billing"
)

func connectClient(t *testing.T, addr string, opts ...client.Option) *client.Client {
	t.Helper()
	withLogger := client.WithLogger(slog.New(slog.NewTextHandler(t.Output(), nil)))
	c, err := client.Connect(addr, append([]client.Option{withLogger}, opts...)...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func ackMessage(context.Context, *client.Message) error { return nil }

func newMessage(payload any) client.Message { return client.Message{Data: fmt.Append(nil, payload)} }

// formatRange returns the integers of [start, end) as strings.
func formatRange(start, end int) (payloads []string) {
	for i := start; i < end; i++ {
		payloads = append(payloads, strconv.Itoa(i))
	}
	return payloads
}

func publishPayloads(t *testing.T, c *client.Client, payloads ...string) {
	t.Helper()
	for _, payload := range payloads {
		c.PublishAsync(t.Context(), topic, newMessage(payload))
	}
	require.NoError(t, c.Flush(t.Context()))
}

func listStoredPayloads(t *testing.T, c *client.Client) (payloads []string) {
	t.Helper()
	request := &leatv1.ListMessagesRequest{Topic: topic, PageSize: 1000}
	for delivery, err := range c.Admin().Messages(t.Context(), request) {
		require.NoError(t, err)
		payloads = append(payloads, string(delivery.GetData()))
	}
	return payloads
}

func configureTopic(t *testing.T, c *client.Client, config *leatv1.TopicConfig) error {
	t.Helper()
	_, err := c.Admin().ConfigureTopic(t.Context(), &leatv1.ConfigureTopicRequest{Topic: topic, Config: config})
	return err
}

// getGroupStats returns nil if the group does not exist yet or the broker is unavailable.
func getGroupStats(t *testing.T, c *client.Client) *leatv1.GroupStats {
	t.Helper()
	response, _ := c.Admin().GetGroup(t.Context(), &leatv1.GetGroupRequest{Topic: topic, Group: group})
	return response.GetGroup().GetStats()
}

func waitForAckedCount(t *testing.T, c *client.Client, expected int) {
	t.Helper()
	wait.UntilEqual(t, expected, func() int { return int(getGroupStats(t, c).GetAcked()) }, "acked count")
}

func waitForInFlightCount(t *testing.T, c *client.Client, expected int) {
	t.Helper()
	wait.UntilEqual(t, expected, func() int { return int(getGroupStats(t, c).GetInFlight()) }, "in-flight count")
}

// requireFirstAttempts consumes count messages, and checks that none has a failed attempt.
func requireFirstAttempts(t *testing.T, c *client.Client, count int64) {
	t.Helper()
	require.NoError(t, c.Subscribe(t.Context(), topic, group, func(_ context.Context, m *client.Message) error {
		assert.Equal(t, 1, m.Attempt, "attempt of message %s", m.Data)
		return nil
	}, client.MaxMessages(count)))
}

// runningSubscription is a Subscribe call in another goroutine.
type runningSubscription struct {
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

func startSubscription(
	t *testing.T, c *client.Client, handler client.Handler, opts ...client.ReadOption,
) *runningSubscription {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	s := &runningSubscription{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(s.done)
		s.err = c.Subscribe(ctx, topic, group, handler, opts...)
	}()
	t.Cleanup(func() { _ = s.stop() })
	return s
}

// stop cancels the subscription, and returns the result of Subscribe.
func (s *runningSubscription) stop() error {
	s.cancel()
	<-s.done
	return s.err
}

// waitForResult returns the result of Subscribe without cancelling it.
func (s *runningSubscription) waitForResult(t *testing.T) error {
	t.Helper()
	receiveValue(t, s.done)
	return s.err
}

func receiveValue[T any](t *testing.T, channel <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-channel:
	case <-time.After(wait.Timeout):
		t.Fatalf("nothing was received within %v", wait.Timeout)
	}
	return value
}

// interceptRPC calls intercept instead of each unary RPC named methodName, such as "Publish". invoke
// makes the RPC, and fills response.
func interceptRPC(methodName string, intercept func(invoke func() error, response any) error) client.Option {
	return client.WithDialOptions(grpc.WithChainUnaryInterceptor(func(
		ctx context.Context, method string, request, response any,
		conn *grpc.ClientConn, invoker grpc.UnaryInvoker, opts ...grpc.CallOption,
	) error {
		invoke := func() error { return invoker(ctx, method, request, response, conn, opts...) }
		if path.Base(method) != methodName {
			return invoke()
		}
		return intercept(invoke, response)
	}))
}

// newBreakableDialer returns a dialer option, and a function that closes the connections it dialed.
func newBreakableDialer() (option client.Option, closeConns func()) {
	var mu sync.Mutex
	var conns []net.Conn
	dial := func(ctx context.Context, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		if err == nil {
			mu.Lock()
			defer mu.Unlock()
			conns = append(conns, conn)
		}
		return conn, err
	}
	return client.WithDialOptions(grpc.WithContextDialer(dial)), func() {
		mu.Lock()
		defer mu.Unlock()
		for _, conn := range conns {
			_ = conn.Close()
		}
	}
}
