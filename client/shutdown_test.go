package client_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/client"
	"github.com/leatmq/leat/internal/testutil/wait"
	"github.com/leatmq/leat/leattest"
)

func TestSubscribeShutdownFinishesRunningHandlerAndReleasesBuffer(t *testing.T) {
	t.Parallel()
	addr := leattest.Start(t).Addr
	released := make(chan struct{}, 1)
	c := connectClient(t, addr, interceptRPC("Nack", func(invoke func() error, _ any) error {
		select {
		case released <- struct{}{}:
		default:
		}
		return invoke()
	}))
	observer := connectClient(t, addr)
	publishPayloads(t, c, formatRange(0, 30)...)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	require.NoError(t, c.Subscribe(ctx, topic, group, func(handlerCtx context.Context, _ *client.Message) error {
		assert.True(t, wait.Poll(wait.Timeout, func() bool { return getGroupStats(t, observer).GetInFlight() == 10 }))
		cancel()
		<-released // the shutdown is in progress
		return handlerCtx.Err()
	}, client.MaxInFlight(10)))
	require.EqualValues(t, 1, getGroupStats(t, observer).GetAcked())
	requireFirstAttempts(t, observer, 29)
}

func TestSubscribeShutdownCountsAttemptOnlyForRealFailure(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		getResult       func(subscribeCtx context.Context) error
		expectedAttempt int
	}{
		"context error": {func(ctx context.Context) error { return fmt.Errorf("query: %w", ctx.Err()) }, 1},
		"context cause": {context.Cause, 1},
		"other error":   {func(context.Context) error { return errors.New("invalid order") }, 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := connectClient(t, leattest.Start(t).Addr)
			publishPayloads(t, c, "job")
			ctx, cancel := context.WithCancelCause(t.Context())
			defer cancel(nil)
			require.NoError(t, c.Subscribe(ctx, topic, group, func(context.Context, *client.Message) error {
				cancel(errors.New("terminated"))
				return test.getResult(ctx)
			}))
			require.NoError(t, c.Subscribe(t.Context(), topic, group, func(_ context.Context, m *client.Message) error {
				assert.Equal(t, test.expectedAttempt, m.Attempt)
				return nil
			}, client.MaxMessages(1)))
		})
	}
}

func TestCloseCancelsHandlersAfterShutdownTimeoutWithoutCountingAttempt(t *testing.T) {
	t.Parallel()
	addr := leattest.Start(t).Addr
	c := connectClient(t, addr)
	publishPayloads(t, c, "job")
	started := make(chan struct{}, 1)
	subscription := startSubscription(t, c, func(ctx context.Context, _ *client.Message) error {
		started <- struct{}{}
		<-ctx.Done()
		return errors.New("signal: killed")
	}, client.ShutdownTimeout(10*time.Millisecond))
	receiveValue(t, started)
	require.NoError(t, c.Close())
	require.NoError(t, subscription.stop())
	requireFirstAttempts(t, connectClient(t, addr), 1)
	require.ErrorIs(t, c.Subscribe(t.Context(), topic, group, nil), client.ErrClosed)
}

func TestIdleTimeoutExcludesHandlerTime(t *testing.T) {
	t.Parallel()
	c := connectClient(t, leattest.Start(t).Addr)
	publishPayloads(t, c, "slow", "next")
	const idleTimeout = 2 * time.Second
	require.NoError(t, c.Subscribe(t.Context(), topic, group, func(_ context.Context, m *client.Message) error {
		if string(m.Data) == "slow" {
			time.Sleep(idleTimeout + time.Second) // the handler's duration is the input of this test
		}
		return nil
	}, client.IdleTimeout(idleTimeout)))
	require.EqualValues(t, 2, getGroupStats(t, c).GetAcked())
}
