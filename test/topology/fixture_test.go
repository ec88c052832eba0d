package topology

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/brokertest"
	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/internal/testutil/wait"
)

// gapText is the text that stands for a NOTICE_GAP.
const gapText = "(gap)"

var failoverTopologies = []redistest.Topology{redistest.Cluster, redistest.Sentinel}

// mustCallRPC makes one call and requires that it succeeds.
func mustCallRPC[Request, Response any](
	t *testing.T, method func(context.Context, Request, ...grpc.CallOption) (Response, error), request Request,
) Response {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), wait.Timeout)
	defer cancel()
	response, err := method(ctx, request)
	require.NoError(t, err, "%T{%.200v}", request, request)
	return response
}

func requireCode(t *testing.T, err error, expected codes.Code) {
	t.Helper()
	require.Equal(t, expected, status.Code(err), "error: %v", err)
}

func runOnTopologies(t *testing.T, topologies []redistest.Topology, test func(*testing.T, redistest.Topology)) {
	for _, topology := range topologies {
		t.Run(string(topology), func(t *testing.T) {
			t.Parallel()
			test(t, topology)
		})
	}
}

func newMessages(texts ...string) (messages []*leatv1.Message) {
	for _, text := range texts {
		messages = append(messages, &leatv1.Message{Text: text})
	}
	return messages
}

func newTopicRequest(topic string, texts ...string) *leatv1.PublishRequest {
	return &leatv1.PublishRequest{Topic: topic, Messages: newMessages(texts...)}
}

func newChannelRequest(channel string, texts ...string) *leatv1.PublishRequest {
	return &leatv1.PublishRequest{Channel: channel, Messages: newMessages(texts...)}
}

// retryUntilConfirmed repeats a publish while it fails with UNAVAILABLE.
func retryUntilConfirmed(t *testing.T, broker *brokertest.Broker, request *leatv1.PublishRequest) {
	t.Helper()
	wait.Until(t, "the publish is confirmed", func() bool {
		_, err := broker.Publish(t.Context(), request)
		if err != nil {
			requireCode(t, err, codes.Unavailable)
		}
		return err == nil
	})
}

// stream is a Subscribe call that has received NOTICE_READY.
type stream struct {
	t       *testing.T
	frames  grpc.ServerStreamingClient[leatv1.SubscribeResponse]
	pending []*leatv1.Delivery
	close   context.CancelFunc
}

func subscribe(t *testing.T, broker leatv1.BrokerServiceClient, request *leatv1.SubscribeRequest) *stream {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	frames, err := broker.Subscribe(ctx, request)
	require.NoError(t, err)
	firstFrame, err := frames.Recv()
	require.NoError(t, err)
	require.Equal(t, leatv1.Notice_NOTICE_READY, firstFrame.GetNotice())
	return &stream{t: t, frames: frames, close: cancel}
}

func subscribeToChannels(t *testing.T, broker leatv1.BrokerServiceClient, channels ...string) *stream {
	t.Helper()
	return subscribe(t, broker, &leatv1.SubscribeRequest{Channels: channels})
}

// receiveDelivery returns the next delivery, or nil for a gap.
func (s *stream) receiveDelivery() *leatv1.Delivery {
	s.t.Helper()
	for len(s.pending) == 0 {
		frame, err := s.frames.Recv()
		require.NoError(s.t, err)
		if frame.GetNotice() == leatv1.Notice_NOTICE_GAP {
			return nil
		}
		s.pending = frame.GetDeliveries()
	}
	delivery := s.pending[0]
	s.pending = s.pending[1:]
	return delivery
}

// receiveText returns the payload of the next delivery, or gapText.
func (s *stream) receiveText() string {
	s.t.Helper()
	if delivery := s.receiveDelivery(); delivery != nil {
		return string(delivery.GetData())
	}
	return gapText
}

func (s *stream) requireTexts(expectedTexts ...string) {
	s.t.Helper()
	for i, expected := range expectedTexts {
		// require.Equal would print a diff of payloads of 1 MiB.
		actual := s.receiveText()
		require.True(s.t, actual == expected, "item %d: expected %.80q, got %.80q", i, expected, actual)
	}
}

// receiveUntil receives up to the expected text. Only gaps and allowedTexts may precede it.
func (s *stream) receiveUntil(expected string, allowedTexts ...string) {
	s.t.Helper()
	for actual := s.receiveText(); actual != expected; actual = s.receiveText() {
		require.Contains(s.t, append(allowedTexts, gapText), actual, "while waiting for %q", expected)
	}
}

// getNextNode returns the node after current in nodes, wrapping around.
func getNextNode(current *redistest.Node, nodes []*redistest.Node) *redistest.Node {
	return nodes[(slices.Index(nodes, current)+1)%len(nodes)]
}
