package client_test

import (
	"errors"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/client"
	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/leattest"
)

func TestFollowResumesAfterConnectionLoss(t *testing.T) {
	t.Parallel()
	addr := leattest.Start(t).Addr
	dialer, closeConns := newBreakableDialer()
	follower := connectClient(t, addr, dialer)
	publisher := connectClient(t, addr)
	publishPayloads(t, publisher, "before the start position")

	var payloads, cursors []string
	disconnectAndPublish := func() {
		closeConns()
		publishPayloads(t, publisher, formatRange(len(payloads), len(payloads)+10)...)
	}
	// The first disconnect precedes all messages, so the follower has only the cursor of NOTICE_READY.
	opts := []client.ReadOption{client.FromLatest(), client.MaxMessages(35), client.OnReady(disconnectAndPublish)}
	for m, err := range follower.Follow(t.Context(), topic, opts...) {
		require.NoError(t, err)
		payloads = append(payloads, string(m.Data))
		cursors = append(cursors, m.Cursor)
		if len(payloads)%10 == 0 {
			disconnectAndPublish()
		}
	}
	require.Equal(t, formatRange(0, 35), payloads)

	for i, cursor := range cursors {
		for m, err := range publisher.Follow(t.Context(), topic, client.FromCursor(cursor)) {
			require.NoError(t, err)
			resumeIndex, err := strconv.Atoi(string(m.Data))
			require.NoError(t, err)
			require.LessOrEqual(t, resumeIndex, i+1, "the cursor of message %d skips a message", i)
			if isLastInFrame := i%10 == 9; isLastInFrame {
				require.Equal(t, i+1, resumeIndex)
			}
			break
		}
	}
	response, err := publisher.Admin().ListGroups(t.Context(), &leatv1.ListGroupsRequest{Topic: topic})
	require.NoError(t, err)
	require.Empty(t, response.GetGroups())
}

func TestFollowYieldsOneErrorForInvalidTopic(t *testing.T) {
	t.Parallel()
	c := connectClient(t, leattest.Start(t).Addr)
	var errs []error
	for _, err := range c.Follow(t.Context(), "invalid name") {
		errs = append(errs, err)
	}
	require.Len(t, errs, 1)
	require.ErrorIs(t, errs[0], client.ErrInvalid)
}

func TestListenReportsGapAfterReconnect(t *testing.T) {
	t.Parallel()
	addr := leattest.Start(t).Addr
	dialer, closeConns := newBreakableDialer()
	listener := connectClient(t, addr, dialer)
	publisher := connectClient(t, addr)
	broadcastPayload := func(payload string) {
		require.NoError(t, publisher.Broadcast(t.Context(), "news.eu", newMessage(payload)))
	}
	var closer sync.WaitGroup
	defer closer.Wait()
	var events []string
	broadcastOnReady := client.OnReady(func() { broadcastPayload("before") })
	for m, err := range listener.Listen(t.Context(), []string{"news.*"}, broadcastOnReady) {
		switch {
		case errors.Is(err, client.ErrGap):
			events = append(events, "gap")
			broadcastPayload("after")
		case err != nil:
			require.ErrorIs(t, err, client.ErrClosed)
			events = append(events, "closed")
		case len(events) == 0:
			events = append(events, m.Channel+" "+string(m.Data))
			closeConns()
		default:
			events = append(events, m.Channel+" "+string(m.Data))
			closer.Go(func() { _ = listener.Close() })
		}
	}
	require.Equal(t, []string{"news.eu before", "gap", "news.eu after", "closed"}, events)
}
