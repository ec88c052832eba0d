package client_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/leatmq/leat/client"
	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/brokertest"
	"github.com/leatmq/leat/leattest"
	"github.com/leatmq/leat/server"
)

// publishBarrier counts Publish RPCs, and blocks them until unblock is called.
type publishBarrier struct {
	unblock  func()
	rpcCount atomic.Int64
}

func connectWithPublishBarrier(t *testing.T, opts ...client.Option) (*client.Client, *publishBarrier) {
	t.Helper()
	unblocked := make(chan struct{})
	barrier := &publishBarrier{unblock: sync.OnceFunc(func() { close(unblocked) })}
	blockPublish := interceptRPC("Publish", func(invoke func() error, _ any) error {
		barrier.rpcCount.Add(1)
		<-unblocked
		return invoke()
	})
	c := connectClient(t, leattest.Start(t).Addr, append(opts, blockPublish)...)
	t.Cleanup(barrier.unblock)
	return c, barrier
}

func TestPublishAsyncBatchesMessagesInOrder(t *testing.T) {
	t.Parallel()
	c, barrier := connectWithPublishBarrier(t)
	expectedPayloads := formatRange(0, 30_000)
	var receipts []client.Receipt
	var reusedBuffer []byte
	for _, payload := range expectedPayloads {
		reusedBuffer = append(reusedBuffer[:0], payload...)
		receipts = append(receipts, c.PublishAsync(t.Context(), topic, client.Message{Data: reusedBuffer}))
	}
	barrier.unblock()
	require.NoError(t, c.Flush(t.Context()))
	require.LessOrEqual(t, barrier.rpcCount.Load(), int64(10))

	index := 0
	request := &leatv1.ListMessagesRequest{Topic: topic, PageSize: 1000}
	for delivery, err := range c.Admin().Messages(t.Context(), request) {
		require.NoError(t, err)
		result, err := receipts[index].Wait(t.Context())
		require.NoError(t, err)
		require.Equal(t, expectedPayloads[index], string(delivery.GetData()))
		require.Equal(t, client.Result{ID: delivery.GetId()}, result)
		index++
	}
	require.Len(t, expectedPayloads, index)
}

func TestPublishReturnsOwnIDToEachConcurrentCaller(t *testing.T) {
	t.Parallel()
	c := connectClient(t, leattest.Start(t).Addr)
	const publisherCount, messagesPerPublisher = 50, 20
	var payloadsByID sync.Map
	var publishers sync.WaitGroup
	for i := range publisherCount {
		publishers.Go(func() {
			for _, payload := range formatRange(i*messagesPerPublisher, (i+1)*messagesPerPublisher) {
				result, err := c.Publish(t.Context(), topic, newMessage(payload))
				assert.NoError(t, err)
				payloadsByID.Store(result.ID, payload)
			}
		})
	}
	publishers.Wait()
	receivedCount := 0
	for m, err := range c.Follow(t.Context(), topic, client.MaxMessages(publisherCount*messagesPerPublisher)) {
		require.NoError(t, err)
		expectedPayload, _ := payloadsByID.Load(m.ID)
		require.Equal(t, expectedPayload, string(m.Data))
		receivedCount++
	}
	require.Equal(t, publisherCount*messagesPerPublisher, receivedCount)
}

func TestPublishAsyncFailsOnlyInvalidMessagesOfBatch(t *testing.T) {
	t.Parallel()
	c, barrier := connectWithPublishBarrier(t)
	invalidMessages := map[int]client.Message{
		3:  {Key: strings.Repeat("k", 1025)},
		4:  {Delay: -time.Second},
		40: {Data: make([]byte, 1<<20+1)},
		41: {Key: "\xff"},
		99: {Attributes: map[string]string{"": "empty name"}},
	}
	var expectedPayloads []string
	var receipts []client.Receipt
	for i := range 100 {
		message, isInvalid := invalidMessages[i]
		if !isInvalid {
			message = newMessage(i)
			expectedPayloads = append(expectedPayloads, strconv.Itoa(i))
		}
		receipts = append(receipts, c.PublishAsync(t.Context(), topic, message))
	}
	barrier.unblock()
	for i, receipt := range receipts {
		result, err := receipt.Wait(t.Context())
		if _, isInvalid := invalidMessages[i]; isInvalid {
			require.ErrorIs(t, err, client.ErrInvalid)
			continue
		}
		require.NoError(t, err)
		response, err := c.Admin().GetMessage(t.Context(), &leatv1.GetMessageRequest{Topic: topic, Id: result.ID})
		require.NoError(t, err)
		require.Equal(t, strconv.Itoa(i), string(response.GetMessage().GetData()))
	}
	require.ErrorIs(t, c.Flush(t.Context()), client.ErrInvalid)
	require.NoError(t, c.Flush(t.Context()))
	require.Equal(t, expectedPayloads, listStoredPayloads(t, c))
}

func TestPublishBatchIsAtomicAndDeduplicates(t *testing.T) {
	t.Parallel()
	c := connectClient(t, leattest.Start(t).Addr)
	_, err := c.PublishBatch(t.Context(), topic, []client.Message{newMessage("not stored"), {TTL: -1}})
	require.ErrorIs(t, err, client.ErrInvalid)

	idempotent := client.Message{Data: []byte("once"), IdempotencyKey: "1"}
	results, err := c.PublishBatch(t.Context(), topic, []client.Message{idempotent, newMessage("other"), idempotent})
	require.NoError(t, err)
	require.False(t, results[0].Duplicate)
	require.Equal(t, client.Result{ID: results[0].ID, Duplicate: true}, results[2])
	require.Equal(t, []string{"once", "other"}, listStoredPayloads(t, c))
}

func TestPublishAsyncKeepsBatchesWithinRequestSizeLimit(t *testing.T) {
	t.Parallel()
	c, barrier := connectWithPublishBarrier(t, client.WithPublishBuffer(64<<20))
	const messageCount = 20
	for range messageCount {
		c.PublishAsync(t.Context(), topic, client.Message{Data: make([]byte, 1<<20)})
	}
	barrier.unblock()
	require.NoError(t, c.Flush(t.Context()))
	storedCount := len(listStoredPayloads(t, c)) // require.Len would print the payloads
	require.Equal(t, messageCount, storedCount)
}

func TestPublishStoresMessageOnceAfterLostResponse(t *testing.T) {
	t.Parallel()
	var rpcCount atomic.Int64
	c := connectClient(t, leattest.Start(t).Addr, interceptRPC("Publish", func(invoke func() error, _ any) error {
		if err := invoke(); err != nil || rpcCount.Add(1)%3 == 0 {
			return err
		}
		return status.Error(codes.Unavailable, "the response was lost")
	}))
	result, err := c.Publish(t.Context(), topic, newMessage(0))
	require.NoError(t, err)
	require.False(t, result.Duplicate)
	publishPayloads(t, c, formatRange(1, 500)...)
	require.Equal(t, formatRange(0, 500), listStoredPayloads(t, c))
}

func TestPublishAsyncBlocksWhileBufferIsFull(t *testing.T) {
	t.Parallel()
	c, barrier := connectWithPublishBarrier(t, client.WithPublishBuffer(10_000))
	message := client.Message{Data: make([]byte, 1000)}
	for range 10 {
		c.PublishAsync(t.Context(), topic, message)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	timedOutReceipt := c.PublishAsync(ctx, topic, message)
	require.Error(t, ctx.Err(), "PublishAsync did not block")
	barrier.unblock()
	_, err := timedOutReceipt.Wait(t.Context())
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.ErrorIs(t, c.Flush(t.Context()), context.DeadlineExceeded)
	for range 100 {
		c.PublishAsync(t.Context(), topic, message)
	}
	require.NoError(t, c.Flush(t.Context()))
	require.Len(t, listStoredPayloads(t, c), 110)
}

func TestPublishRetriesThroughRestartUnlessAbandoned(t *testing.T) {
	t.Parallel()
	broker := brokertest.StartProcess(t)
	c := connectClient(t, broker.Addr)
	publishPayloads(t, c, "before")
	broker.Kill()

	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := c.Publish(ctx, topic, newMessage("abandoned"))
	require.ErrorIs(t, err, context.DeadlineExceeded)
	withShortTimeout := connectClient(t, broker.Addr, client.WithRetryTimeout(100*time.Millisecond))
	_, err = withShortTimeout.Publish(t.Context(), topic, newMessage("timed out"))
	require.ErrorIs(t, err, client.ErrUnavailable)
	c.PublishAsync(t.Context(), topic, newMessage("during"))

	broker.Restart()
	require.NoError(t, c.Close())
	require.Equal(t, []string{"before", "during"}, listStoredPayloads(t, connectClient(t, broker.Addr)))
	_, err = c.Publish(t.Context(), topic, newMessage("after"))
	require.ErrorIs(t, err, client.ErrClosed)
}

func TestPublishRetriesAfterRateLimit(t *testing.T) {
	t.Parallel()
	addr := leattest.Start(t, func(config *server.Config) {
		config.Security = server.Security{
			Tokens: []server.Token{{Name: "shop", Secret: shopToken}},
			Rules: []server.Rule{
				{Callers: []string{"token:shop"}, Admin: []string{"*"}, Limits: server.Limits{PublishRate: 500}},
			},
		}
	}).Addr
	c := connectClient(t, addr, client.WithToken(shopToken))
	publishPayloads(t, c, formatRange(0, 1000)...)
	publishPayloads(t, c, formatRange(1000, 1100)...)
	require.Len(t, listStoredPayloads(t, c), 1100)
}

func TestErrorMatchesSentinelErrorsAndStatus(t *testing.T) {
	t.Parallel()
	c := connectClient(t, leattest.Start(t).Addr)
	require.NoError(t, configureTopic(t, c, &leatv1.TopicConfig{MaxMessages: new(int64(1))}))
	publishPayloads(t, c, "within max_messages")
	_, err := c.Publish(t.Context(), topic, newMessage("exceeds max_messages"))
	require.ErrorIs(t, err, client.ErrFull)
	require.Equal(t, codes.ResourceExhausted, status.Code(err))
	rpcErr, ok := errors.AsType[*client.Error](err)
	require.True(t, ok)
	require.Equal(t, leatv1.ErrorReason_ERROR_REASON_TOPIC_FULL, rpcErr.Reason)

	_, err = c.Admin().GetTopic(t.Context(), &leatv1.GetTopicRequest{Topic: "other"})
	require.ErrorIs(t, err, client.ErrNotFound)
	require.ErrorIs(t, configureTopic(t, c, &leatv1.TopicConfig{Partitions: new(int32(2))}), client.ErrConflict)
}

func TestPublishAsyncSplitsBatchThatExceedsTopicCapacity(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		key                 string
		partitionCount      int32
		whenFull            leatv1.WhenFull
		expectedStoredCount int
	}{
		{"", 1, leatv1.WhenFull_WHEN_FULL_REFUSE, 40},
		{"key", 1, leatv1.WhenFull_WHEN_FULL_REFUSE, 40},
		{"key", 1, leatv1.WhenFull_WHEN_FULL_DROP_OLDEST, 300},
		{"", 2, leatv1.WhenFull_WHEN_FULL_DROP_OLDEST, 300},
	} {
		t.Run(fmt.Sprintf("key=%s,partitions=%d,%v", test.key, test.partitionCount, test.whenFull), func(t *testing.T) {
			c, barrier := connectWithPublishBarrier(t)
			require.NoError(t, configureTopic(t, c, &leatv1.TopicConfig{
				MaxMessages: new(int64(40)), Partitions: &test.partitionCount, WhenFull: &test.whenFull,
			}))
			var receipts []client.Receipt
			for range 300 {
				receipts = append(receipts, c.PublishAsync(t.Context(), topic, client.Message{Key: test.key}))
			}
			barrier.unblock()
			for i, receipt := range receipts {
				_, err := receipt.Wait(t.Context())
				if i < test.expectedStoredCount {
					require.NoError(t, err)
				} else {
					require.ErrorIs(t, err, client.ErrFull)
				}
			}
			response, err := c.Admin().GetTopic(t.Context(), &leatv1.GetTopicRequest{Topic: topic})
			require.NoError(t, err)
			require.EqualValues(t, test.expectedStoredCount, response.GetTopic().GetStats().GetPublished())
			require.LessOrEqual(t, barrier.rpcCount.Load(), int64(50))
		})
	}
}

func TestPublishPropagatesTraceContextToHandler(t *testing.T) {
	t.Parallel()
	c := connectClient(t, leattest.Start(t).Addr)
	span := trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}, TraceFlags: trace.FlagsSampled,
	})
	attributes := map[string]string{"region": "eu"}
	_, err := c.Publish(trace.ContextWithSpanContext(t.Context(), span), topic, client.Message{Attributes: attributes})
	require.NoError(t, err)
	require.Equal(t, map[string]string{"region": "eu"}, attributes, "Publish modified the caller's map")
	publishPayloads(t, c, "untraced")

	var parents []trace.SpanContext
	require.NoError(t, c.Subscribe(t.Context(), topic, group, func(ctx context.Context, _ *client.Message) error {
		parents = append(parents, trace.SpanContextFromContext(ctx))
		return nil
	}, client.MaxMessages(2)))
	require.True(t, parents[0].Equal(span.WithRemote(true)), "parent span: %v", parents[0])
	require.False(t, parents[1].IsValid())
}

func TestBroadcastAddsNoTraceContextToRawMessage(t *testing.T) {
	t.Parallel()
	c := connectClient(t, leattest.Start(t).Addr)
	span := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}})
	broadcastOnReady := client.OnReady(func() {
		ctx := trace.ContextWithSpanContext(t.Context(), span)
		withAttributes := client.Message{Attributes: map[string]string{"region": "eu"}}
		require.NoError(t, c.Broadcast(ctx, "news", newMessage("raw"), client.Message{Key: "k"}, withAttributes))
	})
	var hasTraceParent []bool
	for m, err := range c.Listen(t.Context(), []string{"news"}, broadcastOnReady, client.MaxMessages(3)) {
		require.NoError(t, err)
		hasTraceParent = append(hasTraceParent, m.Attributes["traceparent"] != "")
	}
	require.Equal(t, []bool{false, true, true}, hasTraceParent)
}
