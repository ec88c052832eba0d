package broadcast

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/base/limits"
	"github.com/leatmq/leat/internal/redis/redisconn"
	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/internal/testutil/wait"
)

func startHub(t *testing.T, server *redistest.Redis, classicPatterns ...string) *Hub {
	conn, err := redisconn.Open(t.Context(), redisconn.Options{URL: server.URL()})
	require.NoError(t, err)
	done := make(chan error)
	go func() { done <- conn.Run(t.Context()) }()
	t.Cleanup(func() {
		assert.NoError(t, <-done)
		assert.NoError(t, conn.Close())
	})
	return New(conn, Options{Namespace: "leat", Classic: classicPatterns})
}

func mustSubscribe(t *testing.T, hub *Hub, channels ...string) *Subscription {
	subscriber, err := hub.Subscribe(t.Context(), &leatv1.SubscribeRequest{Channels: channels})
	require.NoError(t, err)
	t.Cleanup(subscriber.Close)
	return subscriber
}

func mustPublish(t *testing.T, hub *Hub, channel string, payloads ...[]byte) {
	request := &leatv1.PublishRequest{Channel: channel}
	for _, payload := range payloads {
		request.Messages = append(request.Messages, &leatv1.Message{Data: payload})
	}
	response, err := hub.Publish(t.Context(), request)
	require.NoError(t, err)
	require.Len(t, response.GetResults(), len(payloads))
}

func readFrame(t *testing.T, subscriber *Subscription, maxMessages int) (*leatv1.SubscribeResponse, error) {
	ctx, cancel := context.WithTimeout(t.Context(), wait.Timeout)
	defer cancel()
	return subscriber.Next(ctx, maxMessages)
}

func mustReadFrame(t *testing.T, subscriber *Subscription, maxMessages int) *leatv1.SubscribeResponse {
	t.Helper()
	response, err := readFrame(t, subscriber, maxMessages)
	require.NoError(t, err)
	require.LessOrEqual(t, len(response.GetDeliveries()), maxMessages)
	if len(response.GetDeliveries()) > 1 {
		require.LessOrEqual(t, response.SizeVT(), maxFrameBytes)
	}
	return response
}

// requireReceived compares the next events with expected: "CHANNEL DATA" for a delivery, and "gap MISSED" for a gap.
func requireReceived(t *testing.T, subscriber *Subscription, expected ...string) {
	t.Helper()
	var actual []string
	for len(actual) < len(expected) {
		response := mustReadFrame(t, subscriber, len(expected)-len(actual))
		if response.GetNotice() == leatv1.Notice_NOTICE_GAP {
			actual = append(actual, fmt.Sprint("gap ", response.GetMissed()))
		}
		for _, delivery := range response.GetDeliveries() {
			actual = append(actual, delivery.GetChannel()+" "+string(delivery.GetData()))
		}
	}
	require.True(t, slices.Equal(expected, actual), "expected %.100q, got %.100q", expected, actual)
}

func TestSubscribeDeliversOnceInOrderForOverlappingNamesAndPatterns(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, redistest.Options{})
	hubA, hubB := startHub(t, server), startHub(t, server)
	overlapping := mustSubscribe(t, hubB, "news.eu", "news.*", "*", "news.eu")
	usOnly := mustSubscribe(t, hubA, "*.us")
	var payloads [][]byte
	var expected []string
	for i := range 2500 {
		payloads = append(payloads, []byte(strconv.Itoa(i)))
		expected = append(expected, fmt.Sprint("news.eu ", i))
	}
	mustPublish(t, hubA, "news.eu", payloads...)
	mustPublish(t, hubA, "news.us", nil)
	requireReceived(t, overlapping, append(expected, "news.us ")...)
	requireReceived(t, usOnly, "news.us ")
}

func TestHubInteroperatesWithExternalRedisClients(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, redistest.Options{})
	hub := startHub(t, server)
	subscriber := mustSubscribe(t, hub, "news")
	external := server.Client().SSubscribe(t.Context(), "leat:news")
	defer func() { assert.NoError(t, external.Close()) }()
	_, err := external.Receive(t.Context())
	require.NoError(t, err)

	mustPublish(t, hub, "news", []byte("plain"))
	received, err := external.ReceiveMessage(t.Context())
	require.NoError(t, err)
	require.Equal(t, "plain", received.Payload)

	encoded, _ := encodeEnvelope("other", []*leatv1.Message{{}, {}})
	mustPublish(t, hub, "news", encoded)
	const magicOnly = envelopeMagic + "not an envelope"
	for _, payload := range []any{
		"hello", magicOnly, make([]byte, limits.MaxMessageBytes+1), "a", make([]byte, 5<<20), "b",
	} {
		require.NoError(t, server.Client().SPublish(t.Context(), "leat:news", payload).Err())
	}
	requireReceived(t, subscriber,
		"news plain", "news "+string(encoded), "news hello", "news "+magicOnly, "gap 1", "news a", "gap 1", "news b")
}

func TestSubscribeAsTextAffectsNeitherOtherSubscribersNorBinaryPayloads(t *testing.T) {
	t.Parallel()
	hub := startHub(t, redistest.Start(t, redistest.Options{}))
	dataSubscriber := mustSubscribe(t, hub, "c")
	textSubscriber, err := hub.Subscribe(t.Context(), &leatv1.SubscribeRequest{Channels: []string{"c"}, AsText: true})
	require.NoError(t, err)
	t.Cleanup(textSubscriber.Close)
	mustPublish(t, hub, "c", []byte("é"), []byte{0xff})

	deliveries := mustReadFrame(t, textSubscriber, 2).GetDeliveries()
	require.Equal(t, "é", deliveries[0].GetText())
	require.Nil(t, deliveries[0].GetData())
	require.Empty(t, deliveries[1].GetText())
	require.Equal(t, []byte{0xff}, deliveries[1].GetData())
	requireReceived(t, dataSubscriber, "c é", "c \xff")
}

func TestSubscribeDeliversClassicPublishOnceForOverlappingPatterns(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, redistest.Options{})
	classicPatterns := []string{"old.*", "old.a", "*.a", "old.*"}
	hubA, hubB := startHub(t, server, classicPatterns...), startHub(t, server, classicPatterns...)
	byName := mustSubscribe(t, hubA, "old.a", "unlisted")
	byPattern := mustSubscribe(t, hubB, "old.a", "*")
	for i, channel := range []string{"old.a", "unlisted", "old.\xff", "x.a", "old.a"} {
		require.NoError(t, server.Client().Publish(t.Context(), channel, i).Err())
	}
	require.NoError(t, server.Client().Publish(t.Context(), "old.a", make([]byte, 4<<20)).Err())
	mustPublish(t, hubA, "old.a", []byte("end"))
	requireReceived(t, byName, "old.a 0", "old.a 4", "gap 1", "old.a end")
	requireReceived(t, byPattern, "old.a 0", "old.\uFFFD 2", "x.a 3", "old.a 4", "gap 1", "old.a end")
}

func TestNextReportsCountOfOldestMessagesDroppedForSlowSubscriber(t *testing.T) {
	t.Parallel()
	hub := startHub(t, redistest.Start(t, redistest.Options{}))
	slow, fast := mustSubscribe(t, hub, "c"), mustSubscribe(t, hub, "c")
	const messageCount = 400
	newPayload := func(i int) []byte { return fmt.Appendf(nil, "%-60000d", i) }
	for i := 0; i < messageCount; i += 2 {
		mustPublish(t, hub, "c", newPayload(i), newPayload(i+1))
		requireReceived(t, fast, "c "+string(newPayload(i)), "c "+string(newPayload(i+1)))
		if i == 0 {
			requireReceived(t, slow, "c "+string(newPayload(0)))
		}
	}
	gap := mustReadFrame(t, slow, 1)
	require.Equal(t, leatv1.Notice_NOTICE_GAP, gap.GetNotice())
	require.Positive(t, gap.GetMissed())
	for i := 1 + int(gap.GetMissed()); i < messageCount; i++ {
		requireReceived(t, slow, "c "+string(newPayload(i)))
	}
}

func TestHubBoundsTotalMemoryOfSlowSubscribers(t *testing.T) {
	t.Parallel()
	hub := startHub(t, redistest.Start(t, redistest.Options{}))
	fast := mustSubscribe(t, hub, "*")
	payload := bytes.Repeat([]byte("x"), 50_000)
	slowSubscribers := make([]*Subscription, 1000)
	for i := range slowSubscribers {
		slowSubscribers[i] = mustSubscribe(t, hub, strconv.Itoa(i))
		mustPublish(t, hub, strconv.Itoa(i), payload, payload, payload)
		for range 3 {
			require.Len(t, mustReadFrame(t, fast, math.MaxInt).GetDeliveries(), 1)
		}
		require.LessOrEqual(t, hub.queuedBytes.Load(), int64(maxHubBytes+1<<20))
	}
	requireReceived(t, slowSubscribers[0], "gap 3")
	fast.Close()
	for _, subscriber := range slowSubscribers {
		subscriber.Close()
	}
	require.Zero(t, hub.queuedBytes.Load())
	require.Empty(t, hub.sources)
}

func killPubSubConnections(t *testing.T, server *redistest.Redis) {
	require.NoError(t, server.Client().Do(t.Context(), "client", "kill", "type", "pubsub").Err())
}

func TestNextReportsGapAtPositionOfLostConnection(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, redistest.Options{})
	hub := startHub(t, server)
	idle, active := mustSubscribe(t, hub, "c"), mustSubscribe(t, hub, "c")
	mustPublish(t, hub, "c", []byte("before"))
	requireReceived(t, active, "c before")
	killPubSubConnections(t, server)
	requireReceived(t, active, "gap 0")
	mustPublish(t, hub, "c", []byte("after"))
	requireReceived(t, idle, "c before", "gap 0", "c after")
}

func TestNextReturnsPermanentErrorAfterChannelPermissionIsRevoked(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, redistest.Options{})
	hub := startHub(t, server)
	idle, active := mustSubscribe(t, hub, "revoked"), mustSubscribe(t, hub, "revoked")
	unaffected := mustSubscribe(t, hub, "allowed")
	mustPublish(t, hub, "revoked", []byte("before"))
	requireReceived(t, active, "revoked before")

	aclRules := []any{"acl", "setuser", "default", "resetchannels", "&leat:allowed", "&leat:#mirror*"}
	require.NoError(t, server.Client().Do(t.Context(), aclRules...).Err())
	_, err := readFrame(t, active, 1)
	require.ErrorIs(t, err, apierror.Internal)

	requireReceived(t, idle, "revoked before")
	_, err = readFrame(t, idle, 1)
	require.ErrorIs(t, err, apierror.Internal)
	requireReceived(t, unaffected, "gap 0")
	mustPublish(t, hub, "allowed", []byte("after"))
	requireReceived(t, unaffected, "allowed after")
}
