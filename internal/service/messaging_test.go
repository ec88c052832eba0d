package service_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/brokertest"
	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/leattest"
	"github.com/leatmq/leat/server"
)

func TestPublishDoesNotChargeRejectedRequestsToRateLimit(t *testing.T) {
	t.Parallel()
	broker := leattest.Start(t, func(config *server.Config) {
		config.Security.Limits.PublishRate = 1
		config.AutoCreate = false
		config.Topics = []server.Topic{{Name: "orders"}}
	})
	batch := slices.Repeat([]*leatv1.Message{{}}, 1000)
	publish := func(topic string, messages []*leatv1.Message) codes.Code {
		_, err := broker.Publish(t.Context(), &leatv1.PublishRequest{Topic: topic, Messages: messages})
		return status.Code(err)
	}
	require.Equal(t, codes.InvalidArgument, publish("invalid name", batch))
	require.Equal(t, codes.InvalidArgument, publish("orders", slices.Concat(batch, []*leatv1.Message{{Priority: 9}})))
	require.Equal(t, codes.InvalidArgument, publish("orders", slices.Repeat(batch, 25)))
	require.Equal(t, codes.NotFound, publish("missing", batch))
	require.Equal(t, codes.OK, publish("orders", batch))
	require.Equal(t, codes.ResourceExhausted, publish("orders", batch))
}

func TestPublishWithTraceParentKeepsRawChannelPayload(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t, redistest.Options{})
	broker := brokertest.Start(t, redis.URL())
	subscription := redis.Client().SSubscribe(t.Context(), "leat:news")
	defer subscription.Close()
	_, err := subscription.Receive(t.Context())
	require.NoError(t, err)

	ctx := metadata.AppendToOutgoingContext(t.Context(),
		"traceparent", "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01")
	_, err = broker.Publish(ctx, &leatv1.PublishRequest{Channel: "news", Messages: []*leatv1.Message{{Text: "hello"}}})
	require.NoError(t, err)
	message, err := subscription.ReceiveMessage(t.Context())
	require.NoError(t, err)
	require.Equal(t, "hello", message.Payload)
}

func TestPullCountsAgainstMaxStreamsOnlyIfItWaits(t *testing.T) {
	t.Parallel()
	broker := leattest.Start(t, func(config *server.Config) { config.Security.Limits.MaxStreams = 1 })
	pull := func(wait *durationpb.Duration) codes.Code {
		_, err := broker.Pull(t.Context(), &leatv1.PullRequest{Topic: "orders", Group: "billing", Wait: wait})
		return status.Code(err)
	}
	require.Equal(t, codes.OK, pull(durationpb.New(time.Millisecond)))

	stream, err := broker.Subscribe(t.Context(), &leatv1.SubscribeRequest{Channels: []string{"news"}})
	require.NoError(t, err)
	_, err = stream.Recv()
	require.NoError(t, err)
	require.Equal(t, codes.ResourceExhausted, pull(durationpb.New(time.Millisecond)))
	require.Equal(t, codes.ResourceExhausted, pull(nil))
	require.Equal(t, codes.OK, pull(durationpb.New(0)))
}
