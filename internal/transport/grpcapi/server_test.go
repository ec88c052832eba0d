package grpcapi_test

import (
	"context"
	"fmt"
	"go/build"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/wait"
	"github.com/leatmq/leat/leattest"
	"github.com/leatmq/leat/server"
)

var validPublishRequest = &leatv1.PublishRequest{Topic: "orders", Messages: []*leatv1.Message{{Text: "hello"}}}

func newTimeoutContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), wait.Timeout)
	t.Cleanup(cancel)
	return ctx
}

// openCall sends the headers of a call, but no request.
func openCall(ctx context.Context, t *testing.T, broker *leattest.Broker, fullMethodName string) grpc.ClientStream {
	stream, err := broker.Conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true}, fullMethodName)
	require.NoError(t, err)
	return stream
}

func TestServerAcceptsGzipRequests(t *testing.T) {
	t.Parallel()
	_, err := leattest.Start(t).Publish(t.Context(), validPublishRequest, grpc.UseCompressor("gzip"))
	require.NoError(t, err)

	// An OTLP exporter registers the same compressor, so the call alone would also pass without the import.
	thisPackage, err := build.ImportDir(".", 0)
	require.NoError(t, err)
	require.Contains(t, thisPackage.Imports, "google.golang.org/grpc/encoding/gzip")
}

func TestServerReportsActualItemCountOfOversizedRequest(t *testing.T) {
	t.Parallel()
	const itemCount = 25_000
	broker := leattest.Start(t)
	items := slices.Repeat([]string{"x"}, itemCount)
	messages := slices.Repeat([]*leatv1.Message{{}}, itemCount)
	attributes := map[string]string{}
	for i := range itemCount {
		attributes[fmt.Sprint(i)] = ""
	}
	withAttributes := []*leatv1.Message{{}, {Attributes: attributes}}
	const brokerService, adminService = "/leat.v1.BrokerService/", "/leat.v1.AdminService/"
	for _, c := range []struct {
		method  string
		request any
		field   string
		limit   int
	}{
		{brokerService + "Publish", &leatv1.PublishRequest{Messages: messages}, "messages", 10_000},
		{brokerService + "Publish", &leatv1.PublishRequest{Messages: withAttributes}, `messages\[1].attributes`, 64},
		{brokerService + "Ack", &leatv1.AckRequest{AckTokens: items}, "ack_tokens", 10_000},
		{brokerService + "Nack", &leatv1.NackRequest{AckTokens: items}, "ack_tokens", 10_000},
		{brokerService + "Extend", &leatv1.ExtendRequest{AckTokens: items}, "ack_tokens", 10_000},
		{brokerService + "Cancel", &leatv1.CancelRequest{Ids: items}, "ids", 10_000},
		{brokerService + "Cancel", &leatv1.CancelRequest{Keys: items}, "keys", 10_000},
		{brokerService + "Subscribe", &leatv1.SubscribeRequest{Channels: items}, "channels", 1000},
		{adminService + "RedriveDeadLetters", &leatv1.RedriveDeadLettersRequest{Ids: items}, "ids", 10_000},
		{adminService + "DeleteDeadLetters", &leatv1.DeleteDeadLettersRequest{Ids: items}, "ids", 10_000},
	} {
		actual := status.Convert(broker.Conn.Invoke(t.Context(), c.method, c.request, new(emptypb.Empty)))
		assert.Equal(t, codes.InvalidArgument, actual.Code(), c.method)
		assert.Regexp(t, fmt.Sprintf(`^%s must have at most %d \w+, got 25000\b`, c.field, c.limit), actual.Message())
		require.Len(t, actual.Details(), 1)
		assert.Equal(t, "ERROR_REASON_PAST_LIMIT", actual.Details()[0].(*errdetails.ErrorInfo).GetReason())
	}
}

func TestPublishIsNotBlockedByStalledOrRejectedRequests(t *testing.T) {
	t.Parallel()
	const callCount = 8 // twice the number of read permits
	broker, ctx := leattest.Start(t), newTimeoutContext(t)
	oversizedRequest := &leatv1.PublishRequest{Messages: slices.Repeat([]*leatv1.Message{{}}, 10_001)}
	for range callCount {
		openCall(ctx, t, broker, leatv1.BrokerService_Publish_FullMethodName)
		_, err := broker.Publish(ctx, oversizedRequest)
		require.Equal(t, codes.InvalidArgument, status.Code(err))
	}
	for range callCount {
		_, err := broker.Publish(ctx, validPublishRequest)
		require.NoError(t, err)
	}
}

func TestServerRejectsUnauthenticatedCallBeforeReadingRequest(t *testing.T) {
	t.Parallel()
	broker := leattest.Start(t, func(config *server.Config) {
		config.Security.Tokens = []server.Token{{Name: "root", Secret: "0123456789abcdef"}}
		config.Security.Rules = []server.Rule{{Callers: []string{"*"}, Admin: []string{"*"}}}
	})
	for _, method := range []string{
		leatv1.BrokerService_Publish_FullMethodName,
		leatv1.BrokerService_Ack_FullMethodName,
		leatv1.BrokerService_Subscribe_FullMethodName,
		leatv1.AdminService_ConfigureTopic_FullMethodName,
	} {
		err := openCall(newTimeoutContext(t), t, broker, method).RecvMsg(new(emptypb.Empty))
		assert.Equal(t, codes.Unauthenticated, status.Code(err), method)
	}
}
