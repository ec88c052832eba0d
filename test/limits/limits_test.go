//go:build linux && long

package limits

import (
	"context"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

// The values are literals, not the broker's constants, because they are part of its public contract.
const twoYearsInSeconds = 2 * 366 * 24 * 3600

// extreme is about the largest value that fits in a request, or in its field.
var limits = []struct {
	name           string
	limit, extreme int
	sendRequest    func(c testClient, size int) error
}{
	{"bytes in a payload", mib, 15 * mib, func(c testClient, size int) error {
		return c.publish(newIncompressibleMessages(1, size)...)
	}},
	{"bytes in a broadcast", mib, 15 * mib, func(c testClient, size int) error {
		request := &leatv1.PublishRequest{Channel: c.topic, Messages: newIncompressibleMessages(1, size)}
		return discardResponse(c.Publish(c.ctx, request))
	}},
	{"bytes in an attribute", mib, 15 * mib, func(c testClient, size int) error {
		return c.publish(&leatv1.Message{Attributes: map[string]string{"a": repeatLetter(size - 1)}})
	}},
	{"attributes", 64, 1_300_000, func(c testClient, size int) error {
		message := &leatv1.Message{Attributes: make(map[string]string, size)}
		for _, name := range generateNames(size) {
			message.Attributes[name] = ""
		}
		return c.publish(message)
	}},
	{"bytes in a key", kib, 15 * mib, func(c testClient, size int) error {
		return c.publish(&leatv1.Message{Key: repeatLetter(size)})
	}},
	{"bytes in an idempotency key", kib, 15 * mib, func(c testClient, size int) error {
		return c.publish(&leatv1.Message{IdempotencyKey: repeatLetter(size)})
	}},
	{"messages in a request", 10_000, 8_000_000, func(c testClient, size int) error {
		return c.publish(slices.Repeat([]*leatv1.Message{{}}, size)...)
	}},
	{"seconds of delay", twoYearsInSeconds, 300_000_000_000, func(c testClient, size int) error {
		return c.publish(&leatv1.Message{Delay: &durationpb.Duration{Seconds: int64(size)}})
	}},
	{"bytes in a name", 200, 15 * mib, func(c testClient, size int) error {
		c.topic = repeatLetter(size)
		return c.publish(&leatv1.Message{})
	}},
	{"deliveries in flight", 10_000, math.MaxInt32, func(c testClient, size int) error {
		return c.subscribe(&leatv1.SubscribeRequest{Topic: c.topic, Group: "g", MaxInFlight: int32(size)})
	}},
	{"bytes in a subscriber's name", 200, 15 * mib, func(c testClient, size int) error {
		return c.subscribe(&leatv1.SubscribeRequest{Topic: c.topic, Group: "g", SubscriberName: repeatLetter(size)})
	}},
	{"channels of a stream", 1000, 2_000_000, func(c testClient, size int) error {
		return c.subscribe(&leatv1.SubscribeRequest{Channels: generateNames(size)})
	}},
	{"messages in a Pull", 10_000, math.MaxInt32, func(c testClient, size int) error {
		request := &leatv1.PullRequest{Topic: c.topic, Group: "g", MaxMessages: int32(size), Wait: durationpb.New(0)}
		return discardResponse(c.Pull(c.ctx, request))
	}},
	{"tokens in an Ack", 10_000, 100_000, func(c testClient, size int) error {
		request := &leatv1.AckRequest{Topic: c.topic, Group: "g", AckTokens: c.repeatToken(size)}
		return discardResponse(c.Ack(c.ctx, request))
	}},
	{"tokens in a Nack", 10_000, 100_000, func(c testClient, size int) error {
		request := &leatv1.NackRequest{Topic: c.topic, Group: "g", AckTokens: c.repeatToken(size)}
		return discardResponse(c.Nack(c.ctx, request))
	}},
	{"tokens in an Extend", 10_000, 100_000, func(c testClient, size int) error {
		request := &leatv1.ExtendRequest{Topic: c.topic, Group: "g", AckTokens: c.repeatToken(size)}
		return discardResponse(c.Extend(c.ctx, request))
	}},
	{"keys in a Cancel", 10_000, 5_000_000, func(c testClient, size int) error {
		request := &leatv1.CancelRequest{Topic: c.topic, Keys: slices.Repeat([]string{"k"}, size)}
		return discardResponse(c.Cancel(c.ctx, request))
	}},
	{"partitions", 256, math.MaxInt32, func(c testClient, size int) error {
		config := &leatv1.TopicConfig{Partitions: new(int32(size))}
		request := &leatv1.ConfigureTopicRequest{Topic: c.topic + ".new", Config: config}
		return discardResponse(c.ConfigureTopic(c.ctx, request))
	}},
	{"bytes in a filter", 4 * kib, 15 * mib, func(c testClient, size int) error {
		filter := `key == "` + repeatLetter(size-len(`key == ""`)) + `"`
		config := &leatv1.GroupConfig{Filter: &filter}
		request := &leatv1.ConfigureGroupRequest{Topic: c.topic, Group: "g", Config: config}
		return discardResponse(c.ConfigureGroup(c.ctx, request))
	}},
}

func TestLimitsAcceptMaximumAndRejectLargerValues(t *testing.T) {
	broker := startBroker(t)
	for _, tt := range limits {
		t.Run(tt.name, func(t *testing.T) {
			c := newTestClient(t, broker)
			initialCount := c.countStoredMessages()
			c.requireCode(codes.InvalidArgument, tt.sendRequest(c, tt.limit+1))
			c.requireCode(codes.InvalidArgument, tt.sendRequest(c, tt.extreme))
			require.Equal(t, initialCount, c.countStoredMessages(), "a rejected request stored messages")
			c.requireCode(codes.OK, tt.sendRequest(c, tt.limit))
		})
	}
}

func TestPublishLimitsRequestTo16MiB(t *testing.T) {
	c := newTestClient(t, startBroker(t))
	request := &leatv1.PublishRequest{Topic: c.topic, Messages: newIncompressibleMessages(16, mib)}
	last := request.Messages[15]
	last.Data = last.Data[:mib-(proto.Size(request)-16*mib)]
	c.requireCode(codes.OK, c.publish(request.Messages...))
	initialCount := c.countStoredMessages()

	last.Data = append(last.Data, 0)
	c.requireCode(codes.ResourceExhausted, c.publish(request.Messages...))
	c.requireCode(codes.ResourceExhausted, c.publish(slices.Repeat(request.Messages, 16)...))
	require.Equal(t, initialCount, c.countStoredMessages(), "a rejected request stored messages")
}

func TestListMessagesLimitsPageTo1000Messages(t *testing.T) {
	c := newTestClient(t, startBroker(t))
	require.NoError(t, c.publish(newIncompressibleMessages(2000, 1)...))
	for _, size := range []int32{1000, 1001, math.MaxInt32} {
		page, err := c.ListMessages(c.ctx, &leatv1.ListMessagesRequest{Topic: c.topic, PageSize: size})
		require.NoError(t, err)
		require.Len(t, page.GetMessages(), 1000, "page_size %d", size)
	}
}

func TestConfigureGroupLimitsTopicTo1000Groups(t *testing.T) {
	c := newTestClient(t, startBroker(t))
	for i, name := range generateNames(2000) {
		request := &leatv1.ConfigureGroupRequest{Topic: "many-groups", Group: name}
		err := discardResponse(c.ConfigureGroup(c.ctx, request))
		c.requireCode(getExpectedCode(i < 1000), err)
	}
}

// The default of 100,000 topics would take minutes to reach.
func TestPublishCreatesAtMostMaxTopics(t *testing.T) {
	c := newTestClient(t, startBroker(t, "--max-topics", "100"))
	const existingTopicCount = 2 // probeTopic and the client's topic
	for i, name := range generateNames(2000) {
		c.topic = name
		c.requireCode(getExpectedCode(existingTopicCount+i < 100), c.publish(&leatv1.Message{}))
	}
}

func getExpectedCode(withinLimit bool) codes.Code {
	if withinLimit {
		return codes.OK
	}
	return codes.ResourceExhausted
}

// testClient has a dedicated topic, and the ack token of one in-flight delivery in its group g.
type testClient struct {
	*limitedBroker
	t     *testing.T
	ctx   context.Context
	topic string
	token string
}

func newTestClient(t *testing.T, broker *limitedBroker) testClient {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	c := testClient{limitedBroker: broker, t: t, ctx: ctx, topic: strings.ReplaceAll(t.Name(), "'", "")}
	require.NoError(t, c.publish(&leatv1.Message{}))
	response, err := c.Pull(ctx, &leatv1.PullRequest{Topic: c.topic, Group: "g", Wait: durationpb.New(time.Minute)})
	require.NoError(t, err)
	c.token = response.GetDeliveries()[0].GetAckToken()
	return c
}

func (c testClient) publish(messages ...*leatv1.Message) error {
	return discardResponse(c.Publish(c.ctx, &leatv1.PublishRequest{Topic: c.topic, Messages: messages}))
}

func (c testClient) subscribe(request *leatv1.SubscribeRequest) error {
	stream, err := c.Subscribe(c.ctx, request)
	if err != nil {
		return err
	}
	return discardResponse(stream.Recv())
}

func (c testClient) repeatToken(count int) []string { return slices.Repeat([]string{c.token}, count) }

func (c testClient) countStoredMessages() int64 {
	response, err := c.GetTopic(c.ctx, &leatv1.GetTopicRequest{Topic: c.topic})
	require.NoError(c.t, err)
	return response.GetTopic().GetStats().GetMessages() + response.GetTopic().GetStats().GetScheduled()
}

// requireCode also verifies that the error message does not echo oversized input.
func (c testClient) requireCode(expected codes.Code, err error) {
	c.t.Helper()
	actual := status.Convert(err)
	require.Equal(c.t, expected, actual.Code(), "%.300s", actual.Message())
	require.LessOrEqual(c.t, len(actual.Message()), kib, "%.300s", actual.Message())
}

func repeatLetter(size int) string { return strings.Repeat("a", size) }
