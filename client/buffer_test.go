package client_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/client"
	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/wait"
	"github.com/leatmq/leat/leattest"
)

const blockingPayload = "blocking"

// blockingHandler records payloads, and blocks on blockingPayload until unblock is called. It checks
// that every delivery is a first attempt.
type blockingHandler struct {
	handle   client.Handler
	unblock  context.CancelFunc
	blocked  chan struct{}
	payloads []string // may be read once the subscription has ended
}

func newBlockingHandler(t *testing.T) *blockingHandler {
	t.Helper()
	blockCtx, unblock := context.WithCancel(t.Context())
	h := &blockingHandler{unblock: unblock, blocked: make(chan struct{}, 1)}
	h.handle = func(_ context.Context, m *client.Message) error {
		assert.Equal(t, 1, m.Attempt, "attempt of message %s", m.Data)
		h.payloads = append(h.payloads, string(m.Data))
		if string(m.Data) == blockingPayload {
			h.blocked <- struct{}{}
			<-blockCtx.Done()
		}
		return nil
	}
	return h
}

// publishBlockingBatch publishes blockingPayload, followed by payloads, in one request.
func publishBlockingBatch(t *testing.T, c *client.Client, payloads []string) {
	t.Helper()
	messages := []client.Message{newMessage(blockingPayload)}
	for _, payload := range payloads {
		messages = append(messages, newMessage(payload))
	}
	_, err := c.PublishBatch(t.Context(), topic, messages)
	require.NoError(t, err)
}

func countRPCs(methodName string, count *atomic.Int64) client.Option {
	return interceptRPC(methodName, func(invoke func() error, _ any) error {
		defer count.Add(1)
		return invoke()
	})
}

func TestSubscribeReleasesBufferToIdleSubscriberInKeyOrder(t *testing.T) {
	t.Parallel()
	for name, maxInFlight := range map[string]int32{"adaptive window": 0, "MaxInFlight": 100} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := connectClient(t, leattest.Start(t).Addr)
			const warmUpCount, keyCount, messagesPerKey = 200, 3, 2
			handler := newBlockingHandler(t)
			startSubscription(t, c, handler.handle, client.MaxInFlight(maxInFlight))
			publishPayloads(t, c, formatRange(0, warmUpCount)...)
			waitForAckedCount(t, c, warmUpCount)

			messages := []client.Message{newMessage(blockingPayload)}
			for i := range keyCount * messagesPerKey {
				message := newMessage(i / keyCount)
				message.Key = strconv.Itoa(i % keyCount)
				messages = append(messages, message)
			}
			_, err := c.PublishBatch(t.Context(), topic, messages)
			require.NoError(t, err)
			receiveValue(t, handler.blocked)

			payloadsByKey := map[string][]string{}
			idleSubscription := startSubscription(t, c, func(_ context.Context, m *client.Message) error {
				assert.Equal(t, 1, m.Attempt)
				payloadsByKey[m.Key] = append(payloadsByKey[m.Key], string(m.Data))
				return nil
			})
			waitForAckedCount(t, c, warmUpCount+keyCount*messagesPerKey)
			require.NoError(t, idleSubscription.stop())
			require.Equal(t, map[string][]string{"0": {"0", "1"}, "1": {"0", "1"}, "2": {"0", "1"}}, payloadsByKey)
		})
	}
}

func TestSubscribeWithAdaptiveWindowReleasesBufferOnce(t *testing.T) {
	t.Parallel()
	var nackCount, extendCount atomic.Int64
	c := connectClient(t, leattest.Start(t).Addr, countRPCs("Nack", &nackCount), countRPCs("Extend", &extendCount))
	handler := newBlockingHandler(t)
	subscription := startSubscription(t, c, handler.handle, client.AckTimeout(5*time.Second))
	publishPayloads(t, c, formatRange(0, 200)...)
	waitForAckedCount(t, c, 200)
	publishBlockingBatch(t, c, formatRange(200, 313))
	receiveValue(t, handler.blocked)
	waitForInFlightCount(t, c, 1)

	// The extensions of the running delivery, one a second, mark the passage of MaxBufferTime.
	expectedExtendCount := extendCount.Load() + 1
	wait.Until(t, "the lease is extended", func() bool { return extendCount.Load() >= expectedExtendCount })
	expectedNackCount := nackCount.Load()
	wait.Until(t, "the lease is extended again", func() bool { return extendCount.Load() >= expectedExtendCount+3 })
	require.Equal(t, expectedNackCount, nackCount.Load())
	require.EqualValues(t, 1, getGroupStats(t, c).GetInFlight())

	handler.unblock()
	waitForAckedCount(t, c, 314)
	require.NoError(t, subscription.stop())
	require.Equal(t, formatRange(200, 313), handler.payloads[201:])
}

func TestSubscribeWithMaxInFlightReleasesAtMostOncePerMaxBufferTime(t *testing.T) {
	t.Parallel()
	var nackCount atomic.Int64
	c := connectClient(t, leattest.Start(t).Addr, countRPCs("Nack", &nackCount))
	publishBlockingBatch(t, c, formatRange(0, 30))
	handler := newBlockingHandler(t)
	startedAt := time.Now()
	subscription := startSubscription(t, c, handler.handle, client.MaxInFlight(10))
	wait.Until(t, "the buffer is released twice", func() bool { return nackCount.Load() >= 2 })
	require.GreaterOrEqual(t, time.Since(startedAt), 2*client.MaxBufferTime)

	handler.unblock()
	waitForAckedCount(t, c, 31)
	require.NoError(t, subscription.stop())
	require.Equal(t, formatRange(0, 30), handler.payloads[1:])
}

func TestMaxMessagesExcludesReleasedDeliveries(t *testing.T) {
	t.Parallel()
	var nackCount atomic.Int64
	c := connectClient(t, leattest.Start(t).Addr, countRPCs("Nack", &nackCount))
	publishBlockingBatch(t, c, formatRange(0, 30))
	handler := newBlockingHandler(t)
	subscription := startSubscription(t, c, handler.handle, client.MaxInFlight(100), client.MaxMessages(10))
	wait.UntilEqual(t, 1, nackCount.Load)
	require.EqualValues(t, 1, getGroupStats(t, c).GetInFlight())

	handler.unblock()
	require.NoError(t, subscription.waitForResult(t))
	require.Equal(t, formatRange(0, 9), handler.payloads[1:])
	require.EqualValues(t, 10, getGroupStats(t, c).GetAcked())
}

func invalidateDeliveries(t *testing.T, c *client.Client, operation string) {
	t.Helper()
	var err error
	switch operation {
	case "PurgeTopic":
		_, err = c.Admin().PurgeTopic(t.Context(), &leatv1.PurgeTopicRequest{Topic: topic})
	case "SeekGroup":
		request := &leatv1.SeekGroupRequest{Topic: topic, Group: group, Start: leatv1.Start_START_LATEST}
		_, err = c.Admin().SeekGroup(t.Context(), request)
	case "DeleteGroup":
		_, err = c.Admin().DeleteGroup(t.Context(), &leatv1.DeleteGroupRequest{Topic: topic, Group: group})
	case "DeleteTopic":
		_, err = c.Admin().DeleteTopic(t.Context(), &leatv1.DeleteTopicRequest{Topic: topic})
	}
	require.NoError(t, err)
}

func TestSubscribeDoesNotStartInvalidatedDeliveries(t *testing.T) {
	t.Parallel()
	for _, operation := range []string{"PurgeTopic", "SeekGroup", "DeleteGroup", "DeleteTopic"} {
		// With a limit of 2 the stream has already ended, so it cannot report a deletion.
		for name, maxMessages := range map[string]int64{"open stream": 0, "ended stream": 2} {
			t.Run(operation+"/"+name, func(t *testing.T) {
				t.Parallel()
				c := connectClient(t, leattest.Start(t).Addr)
				publishBlockingBatch(t, c, formatRange(0, 9))
				handler := newBlockingHandler(t)
				subscription := startSubscription(t, c, handler.handle,
					client.MaxInFlight(100), client.MaxMessages(maxMessages))
				receiveValue(t, handler.blocked)
				invalidateDeliveries(t, c, operation)
				time.Sleep(client.ValidationTTL) // the documented bound; no event marks its end
				handler.unblock()

				if strings.HasPrefix(operation, "Delete") {
					require.ErrorIs(t, subscription.waitForResult(t), client.ErrNotFound)
					require.Equal(t, []string{blockingPayload}, handler.payloads)
					return
				}
				publishPayloads(t, c, "marker")
				waitForAckedCount(t, c, 1)
				require.NoError(t, subscription.stop())
				require.Equal(t, []string{blockingPayload, "marker"}, handler.payloads)
			})
		}
	}
}

func TestSubscribeValidatesBufferWithoutFalsePositives(t *testing.T) {
	t.Parallel()
	var extendCount atomic.Int64
	checkExtend := interceptRPC("Extend", func(invoke func() error, response any) error {
		extendCount.Add(1)
		time.Sleep(10 * time.Millisecond) // network latency, during which the handler finishes the message
		err := invoke()
		assert.Empty(t, response.(*leatv1.ExtendResponse).GetStaleTokens())
		return err
	})
	c := connectClient(t, leattest.Start(t).Addr, checkExtend)
	publishPayloads(t, c, formatRange(0, 300)...)
	require.NoError(t, c.Subscribe(t.Context(), topic, group, func(context.Context, *client.Message) error {
		time.Sleep(time.Millisecond) // makes the buffered deliveries older than ValidationTTL
		return nil
	}, client.MaxInFlight(300), client.MaxMessages(300), client.AckTimeout(time.Hour)))
	require.Positive(t, extendCount.Load())
	require.EqualValues(t, 300, getGroupStats(t, c).GetAcked())
}

func TestSubscribeReleasesBufferThatCannotBeValidated(t *testing.T) {
	t.Parallel()
	var nackCount atomic.Int64
	failExtend := interceptRPC("Extend", func(func() error, any) error { return errors.New("injected failure") })
	c := connectClient(t, leattest.Start(t).Addr, failExtend, countRPCs("Nack", &nackCount))
	publishBlockingBatch(t, c, formatRange(0, 9))
	handler := newBlockingHandler(t)
	subscription := startSubscription(t, c, handler.handle, client.MaxInFlight(100))
	receiveValue(t, handler.blocked)
	time.Sleep(client.ValidationTTL)
	handler.unblock()
	waitForAckedCount(t, c, 10)
	require.NoError(t, subscription.stop())
	require.Positive(t, nackCount.Load())
	require.Equal(t, formatRange(0, 9), handler.payloads[1:])
}
