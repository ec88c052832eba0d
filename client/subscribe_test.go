package client_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/leatmq/leat/client"
	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/wait"
	"github.com/leatmq/leat/leattest"
)

func TestSubscribeSettlesMessageByHandlerResult(t *testing.T) {
	t.Parallel()
	c := connectClient(t, leattest.Start(t).Addr)
	_, err := c.Admin().ConfigureGroup(t.Context(), &leatv1.ConfigureGroupRequest{
		Topic: topic, Group: group,
		Config: &leatv1.GroupConfig{MaxAttempts: new(int32(2)), MinBackoff: durationpb.New(time.Millisecond)},
	})
	require.NoError(t, err)
	publishPayloads(t, c, "ack", "fail", "panic", "reject", "delay", "release")

	const retryDelay = 300 * time.Millisecond
	attempts := map[string][]int{}
	var delayedAt time.Time
	subscription := startSubscription(t, c, func(_ context.Context, m *client.Message) error {
		action := string(m.Data)
		attempts[action] = append(attempts[action], m.Attempt)
		isFirstDelivery := len(attempts[action]) == 1
		switch {
		case action == "fail":
			return errors.New("not \xff text " + strings.Repeat("é", 5<<20))
		case action == "panic":
			panic("index out of range")
		case action == "reject":
			return fmt.Errorf("checking: %w", client.Reject(errors.New("no such customer")))
		case action == "release" && isFirstDelivery:
			return client.Release()
		case action == "delay" && isFirstDelivery:
			delayedAt = time.Now()
			return client.RetryAfter(retryDelay, nil)
		case action == "delay":
			assert.GreaterOrEqual(t, time.Since(delayedAt), retryDelay-time.Millisecond)
		}
		return nil
	})
	wait.Until(t, "all messages are settled", func() bool {
		stats := getGroupStats(t, c)
		return stats.GetAcked() == 3 && stats.GetDead() == 3
	})
	require.NoError(t, subscription.stop())

	require.Equal(t, map[string][]int{
		"ack": {1}, "fail": {1, 2}, "panic": {1, 2}, "reject": {1}, "delay": {1, 2}, "release": {1, 1},
	}, attempts)
	expectedReasons := map[string]string{
		"fail":   "^not \uFFFD text é",
		"panic":  "^panic: index out of range",
		"reject": "^checking: no such customer",
	}
	request := &leatv1.ListDeadLettersRequest{Topic: topic, Group: group}
	for deadLetter, err := range c.Admin().DeadLetters(t.Context(), request) {
		require.NoError(t, err)
		require.Regexp(t, expectedReasons[string(deadLetter.GetDelivery().GetData())], deadLetter.GetReason())
	}
}

func TestSubscribeKeepsKeyOrderWithConcurrencyAndRetries(t *testing.T) {
	t.Parallel()
	c := connectClient(t, leattest.Start(t).Addr)
	const keyCount, messagesPerKey = 20, 100
	for i := range keyCount * messagesPerKey {
		message := newMessage(i / keyCount)
		message.Key = strconv.Itoa(i % keyCount)
		c.PublishAsync(t.Context(), topic, message)
	}
	var mu sync.Mutex
	payloadsByKey := map[string][]string{}
	subscription := startSubscription(t, c, func(_ context.Context, m *client.Message) error {
		runtime.Gosched()
		if m.Attempt == 1 && strings.HasSuffix(string(m.Data), "7") {
			return client.RetryAfter(0, nil)
		}
		mu.Lock()
		defer mu.Unlock()
		payloadsByKey[m.Key] = append(payloadsByKey[m.Key], string(m.Data))
		return nil
	}, client.Concurrency(8))
	waitForAckedCount(t, c, keyCount*messagesPerKey)
	require.NoError(t, subscription.stop())
	for key, payloads := range payloadsByKey {
		require.Equal(t, formatRange(0, messagesPerKey), payloads, "key %s", key)
	}
}

func TestSubscribeLeasesOneMessagePerSlowHandler(t *testing.T) {
	t.Parallel()
	c := connectClient(t, leattest.Start(t).Addr)
	publishPayloads(t, c, formatRange(0, 50)...)
	var runningCount atomic.Int64
	startSubscription(t, c, func(context.Context, *client.Message) error {
		runningCount.Add(1)
		<-t.Context().Done()
		return nil
	}, client.Concurrency(10))
	wait.UntilEqual(t, 10, runningCount.Load)
	require.EqualValues(t, 10, getGroupStats(t, c).GetInFlight())
}

func TestSubscribeBatchesAcks(t *testing.T) {
	t.Parallel()
	const messageCount = 1000
	var ackRPCCount, handledCount atomic.Int64
	c := connectClient(t, leattest.Start(t).Addr, interceptRPC("Ack", func(invoke func() error, _ any) error {
		ackRPCCount.Add(1)
		wait.Poll(wait.Timeout, func() bool { return handledCount.Load() == messageCount })
		return invoke()
	}))
	publishPayloads(t, c, formatRange(0, messageCount)...)
	require.NoError(t, c.Subscribe(t.Context(), topic, group, func(context.Context, *client.Message) error {
		handledCount.Add(1)
		return nil
	}, client.MaxInFlight(messageCount), client.MaxMessages(messageCount)))
	require.EqualValues(t, messageCount, getGroupStats(t, c).GetAcked())
	require.LessOrEqual(t, ackRPCCount.Load(), int64(3))
}

func TestSubscribeBatchLimitsBatchSize(t *testing.T) {
	t.Parallel()
	c := connectClient(t, leattest.Start(t).Addr)
	publishPayloads(t, c, formatRange(0, 200)...)
	var payloads []string
	maxBatchSize := 0
	handleBatch := func(_ context.Context, batch []*client.Message) error {
		maxBatchSize = max(maxBatchSize, len(batch))
		for _, m := range batch {
			payloads = append(payloads, string(m.Data))
		}
		return nil
	}
	err := c.SubscribeBatch(t.Context(), topic, group, 7, handleBatch, client.MaxInFlight(100), client.MaxMessages(150))
	require.NoError(t, err)
	require.Equal(t, 7, maxBatchSize)
	require.Equal(t, formatRange(0, 150), payloads)
	require.EqualValues(t, 150, getGroupStats(t, c).GetAcked())
}

func TestSubscribeCountsNoAttemptWhileHandlerExceedsAckTimeout(t *testing.T) {
	t.Parallel()
	c := connectClient(t, leattest.Start(t).Addr)
	publishPayloads(t, c, "long", "buffered")
	const ackTimeout = 3 * time.Second
	var handled []string
	subscription := startSubscription(t, c, func(ctx context.Context, m *client.Message) error {
		handled = append(handled, fmt.Sprintf("%s attempt %d", m.Data, m.Attempt))
		if len(handled) == 1 {
			time.Sleep(2 * ackTimeout) // the handler's duration is the input of this test
		}
		return ctx.Err()
	}, client.AckTimeout(ackTimeout), client.MaxInFlight(5))
	waitForAckedCount(t, c, 2)
	require.NoError(t, subscription.stop())
	require.Equal(t, []string{"long attempt 1", "buffered attempt 1"}, handled)
}

func TestSubscribeCancelsHandlerOfLostDelivery(t *testing.T) {
	t.Parallel()
	for _, fault := range []string{"seek", "connection loss", "Extend failure"} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			dialer, closeConns := newBreakableDialer()
			failExtend := interceptRPC("Extend", func(invoke func() error, _ any) error {
				if fault == "Extend failure" {
					return errors.New("injected failure")
				}
				return invoke()
			})
			c := connectClient(t, leattest.Start(t).Addr, dialer, failExtend)
			publishPayloads(t, c, "job")
			started := make(chan struct{})
			cancelCause := make(chan error, 1)
			var isRedelivery atomic.Bool
			startSubscription(t, c, func(ctx context.Context, _ *client.Message) error {
				if !isRedelivery.Swap(true) {
					close(started)
					<-ctx.Done()
					cancelCause <- context.Cause(ctx)
				}
				return ctx.Err()
			}, client.AckTimeout(2*time.Second), client.ShutdownTimeout(time.Millisecond))
			receiveValue(t, started)
			switch fault {
			case "seek":
				request := &leatv1.SeekGroupRequest{Topic: topic, Group: group, Start: leatv1.Start_START_EARLIEST}
				_, err := c.Admin().SeekGroup(t.Context(), request)
				require.NoError(t, err)
			case "connection loss":
				closeConns()
			}
			require.ErrorIs(t, receiveValue(t, cancelCause), client.ErrDeliveryLost)
			waitForAckedCount(t, c, 1) // by the same worker, with a new context
		})
	}
}

func TestSubscribeReturnsPermanentErrors(t *testing.T) {
	t.Parallel()
	c := connectClient(t, leattest.Start(t).Addr)
	require.ErrorIs(t, c.Subscribe(t.Context(), "invalid name", group, nil, client.Concurrency(4)), client.ErrInvalid)
	require.ErrorIs(t, c.Subscribe(t.Context(), topic, "", nil), client.ErrInvalid)
	require.ErrorIs(t, c.Subscribe(t.Context(), topic, group, nil, client.Concurrency(0)), client.ErrInvalid)
	deleteTopicOnReady := client.OnReady(func() {
		_, err := c.Admin().DeleteTopic(t.Context(), &leatv1.DeleteTopicRequest{Topic: topic})
		assert.NoError(t, err)
	})
	require.ErrorIs(t, c.Subscribe(t.Context(), topic, group, nil, deleteTopicOnReady), client.ErrNotFound)
}
