package behaviour

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/leatmq/leat/gen/leat/v1"
)

const threeYears = 3 * 365 * 24 * time.Hour

var longKey = strings.Repeat("k", kib+1)

// invalidMutation is a change that makes a valid request invalid.
type invalidMutation[Request proto.Message] struct {
	field    string // the field that the error message must name
	expected expectedStatus
	change   Request
}

// requireMutationsRejected merges each mutation into a copy of valid, and requires send to return its status.
func requireMutationsRejected[Request proto.Message](
	t *testing.T,
	send func(*testing.T, Request) error,
	valid Request,
	mutations []invalidMutation[Request],
) {
	t.Helper()
	for _, m := range mutations {
		t.Run(fmt.Sprint(valid.ProtoReflect().Descriptor().Name(), " ", m.field), func(t *testing.T) {
			request := proto.CloneOf(valid)
			proto.Merge(request, m.change)
			errorMessage := m.expected.requireMatch(t, send(t, request))
			require.Contains(t, errorMessage, m.field)
			require.NotContains(t, errorMessage, "secret", "no error quotes a payload")
		})
	}
}

func newUnarySender[Request, Response any](method unaryRPC[Request, Response]) func(*testing.T, Request) error {
	return func(t *testing.T, request Request) error {
		_, err := tryRPC(t, method, request)
		return err
	}
}

func newAttributes(n int) map[string]string {
	attributes := map[string]string{}
	for i := range n {
		attributes[fmt.Sprint("a", i)] = "secret"
	}
	return attributes
}

func TestPublishRejectsInvalidRequestAndStoresNothing(t *testing.T) {
	tp := newTopic(t)
	newRequest := tp.newPublishRequest
	requireMutationsRejected(t, newUnarySender(tp.nextBroker().Publish), newRequest(newMessage("secret")),
		[]invalidMutation[*pb.PublishRequest]{
			{"channel", invalidField, &pb.PublishRequest{Channel: "news"}},
			{"idempotency_key", pastLimit, &pb.PublishRequest{IdempotencyKey: longKey}},
			{"messages", pastLimit, newRequest(newNumberedMessages(10_000)...)},
			{"text", invalidField, newRequest(&pb.Message{Text: "secret", Data: []byte("secret")})},
			{"messages[1]", pastLimit, newRequest(newMessage(strings.Repeat("secret", mib/6+1)))},
			{"messages[1]", pastLimit, newRequest(&pb.Message{Data: make([]byte, mib), Key: "k"})},
			{
				"messages[1]",
				pastLimit,
				newRequest(&pb.Message{Attributes: map[string]string{"a": strings.Repeat("x", mib)}}),
			},
			{"key", pastLimit, newRequest(newKeyedMessage(longKey, ""))},
			{"idempotency_key", pastLimit, newRequest(newIdempotentMessage("", longKey))},
			{"attributes", pastLimit, newRequest(&pb.Message{Attributes: newAttributes(65)})},
			{"attributes", invalidField, newRequest(&pb.Message{Attributes: map[string]string{"": "secret"}})},
			{"delay", invalidField, newRequest(newDelayedMessage(-time.Second, "", ""))},
			{"delay", invalidField, newRequest(&pb.Message{Delay: &durationpb.Duration{Seconds: 1, Nanos: -1}})},
			{"delay", pastLimit, newRequest(newDelayedMessage(threeYears, "", ""))},
			{
				"deliver_time",
				invalidField,
				newRequest(&pb.Message{Delay: durationpb.New(shortDelay), DeliverTime: timestamppb.Now()}),
			},
			{"deliver_time", invalidField, newRequest(&pb.Message{DeliverTime: &timestamppb.Timestamp{Nanos: -1}})},
			{
				"deliver_time",
				pastLimit,
				newRequest(&pb.Message{DeliverTime: timestamppb.New(time.Now().Add(threeYears))}),
			},
			{"ttl", invalidField, newRequest(newMessageWithTTL(-time.Second, "", ""))},
			{"priority", invalidField, newRequest(&pb.Message{Priority: 9})},
		})
	require.Contains(t, requireRPCError(t, invalidField, tp.nextBroker().Publish, newRequest()), "messages")
	require.Contains(t,
		requireRPCError(t, invalidField, tp.nextBroker().Publish, &pb.PublishRequest{Messages: newNumberedMessages(1)}),
		"topic")
	// gRPC rejects a request larger than 16 MiB before the broker sees it, so the status has no reason.
	_, err := tryRPC(t, tp.nextBroker().Publish,
		newRequest(slices.Repeat([]*pb.Message{{Data: make([]byte, mib)}}, 16)...))
	require.Equal(t, codes.ResourceExhausted, status.Code(err))
	tp.requireAbsent()
}

func TestPublishAcceptsMessageAtEveryLimit(t *testing.T) {
	runOnBothLayouts(t, func(t *testing.T, tp *topic) {
		full := &pb.Message{Key: longKey[1:], IdempotencyKey: longKey[1:], Attributes: newAttributes(64)}
		published := tp.publish(append(slices.Repeat([]*pb.Message{{Data: make([]byte, mib)}}, 15), full)...)
		require.ElementsMatch(t, published, getIDs(tp.createGroup().consume(16)))
	})
}

func TestSubscribeAndPullRejectInvalidRequests(t *testing.T) {
	tp := newTopic(t)
	subscribe := func(t *testing.T, request *pb.SubscribeRequest) error {
		_, err := startSubscribe(t, tp.nextBroker(), request).waitForEnd()
		return err
	}
	requireMutationsRejected(t, subscribe, &pb.SubscribeRequest{Topic: tp.name, Group: "g"},
		[]invalidMutation[*pb.SubscribeRequest]{
			{"channels", invalidField, &pb.SubscribeRequest{Channels: []string{"news"}}},
			{"start", invalidField, &pb.SubscribeRequest{Start: 9}},
			{"start_time", invalidField, &pb.SubscribeRequest{Start: latest, StartTime: timestamppb.Now()}},
			{"start_cursor", invalidField, &pb.SubscribeRequest{StartCursor: "cursor"}},
			{"subscriber_name", pastLimit, &pb.SubscribeRequest{SubscriberName: strings.Repeat("n", 201)}},
			{"max_in_flight", invalidField, &pb.SubscribeRequest{MaxInFlight: -1}},
			{"max_in_flight", pastLimit, &pb.SubscribeRequest{MaxInFlight: 10_001}},
			{"min_in_flight", invalidField, &pb.SubscribeRequest{MaxInFlight: 1, MinInFlight: 1}},
			{"min_in_flight", pastLimit, &pb.SubscribeRequest{MinInFlight: 10_001}},
			{"ack_timeout", invalidField, &pb.SubscribeRequest{AckTimeout: durationpb.New(-time.Second)}},
			{"ack_timeout", invalidField, &pb.SubscribeRequest{AckTimeout: durationpb.New(longDelay), AutoAck: true}},
			{"max_messages", invalidField, &pb.SubscribeRequest{MaxMessages: -1}},
			{"idle_timeout", invalidField, &pb.SubscribeRequest{IdleTimeout: durationpb.New(-time.Second)}},
		})
	requireMutationsRejected(t, subscribe, &pb.SubscribeRequest{Topic: tp.name},
		[]invalidMutation[*pb.SubscribeRequest]{
			{"subscriber_name", invalidField, &pb.SubscribeRequest{SubscriberName: "worker"}},
			{"max_in_flight", invalidField, &pb.SubscribeRequest{MaxInFlight: 1}},
			{"ack_timeout", invalidField, &pb.SubscribeRequest{AckTimeout: durationpb.New(longDelay)}},
			{"auto_ack", invalidField, &pb.SubscribeRequest{AutoAck: true}},
			{"start_cursor", invalidField, &pb.SubscribeRequest{Start: latest, StartCursor: "cursor"}},
		})
	requireMutationsRejected(t, newUnarySender(tp.nextBroker().Pull), &pb.PullRequest{Topic: tp.name, Group: "g"},
		[]invalidMutation[*pb.PullRequest]{
			{"max_messages", invalidField, &pb.PullRequest{MaxMessages: -1}},
			{"max_messages", pastLimit, &pb.PullRequest{MaxMessages: 10_001}},
			{"wait", invalidField, &pb.PullRequest{Wait: durationpb.New(-time.Second)}},
			{"ack_timeout", invalidField, &pb.PullRequest{AckTimeout: durationpb.New(-time.Second)}},
		})
	tp.requireAbsent()
}

func TestSettleAndCancelRejectInvalidRequests(t *testing.T) {
	tp := newTopic(t)
	g, inFlight := tp.newGroupInEveryState()
	b, before, valid := tp.nextBroker(), g.getCounts(), getTokens(inFlight[1])
	requireMutationsRejected(t, newUnarySender(b.Ack), &pb.AckRequest{Topic: tp.name, Group: g.name},
		[]invalidMutation[*pb.AckRequest]{
			{"ack_tokens", invalidField, &pb.AckRequest{}},
			{"ack_tokens", pastLimit, &pb.AckRequest{AckTokens: slices.Repeat(valid, 10_001)}},
		})
	requireMutationsRejected(t, newUnarySender(b.Nack),
		&pb.NackRequest{Topic: tp.name, Group: g.name, AckTokens: valid},
		[]invalidMutation[*pb.NackRequest]{
			{"action", invalidField, &pb.NackRequest{Action: 9}},
			{"delay", invalidField, &pb.NackRequest{Delay: durationpb.New(-time.Second)}},
			{"delay", pastLimit, &pb.NackRequest{Delay: durationpb.New(threeYears)}},
			{"delay", invalidField, &pb.NackRequest{Action: release, Delay: durationpb.New(shortDelay)}},
			{"delay", invalidField, &pb.NackRequest{Action: reject, Delay: durationpb.New(shortDelay)}},
		})
	requireMutationsRejected(t, newUnarySender(b.Extend),
		&pb.ExtendRequest{Topic: tp.name, Group: g.name, AckTokens: valid},
		[]invalidMutation[*pb.ExtendRequest]{
			{"duration", invalidField, &pb.ExtendRequest{Duration: durationpb.New(-time.Second)}},
			{"duration", pastLimit, &pb.ExtendRequest{Duration: durationpb.New(threeYears)}},
		})
	requireMutationsRejected(t, newUnarySender(b.Cancel), &pb.CancelRequest{Topic: tp.name},
		[]invalidMutation[*pb.CancelRequest]{
			{"ids", invalidField, &pb.CancelRequest{}},
			{"keys", invalidField, &pb.CancelRequest{Keys: []string{"key0", ""}}},
			{"keys", pastLimit, &pb.CancelRequest{Keys: slices.Repeat([]string{"key0"}, 10_001)}},
		})
	require.Equal(t, before, g.getCounts())
	require.EqualValues(t, 1, tp.getScheduledCount())
}

func TestAdminRPCsRejectInvalidRequests(t *testing.T) {
	tp := newTopic(t)
	g, _ := tp.newGroupInEveryState()
	b, before, dead := tp.nextBroker(), g.getCounts(), getIDs(g.listDeadDeliveries())
	requireMutationsRejected(t, newUnarySender(b.SeekGroup), &pb.SeekGroupRequest{Topic: tp.name, Group: g.name},
		[]invalidMutation[*pb.SeekGroupRequest]{
			{"start", invalidField, &pb.SeekGroupRequest{}},
			{"start", invalidField, &pb.SeekGroupRequest{Start: 9}},
			{"start_time", invalidField, &pb.SeekGroupRequest{Start: latest, StartTime: timestamppb.Now()}},
		})
	for _, ids := range [][]string{nil, dead} {
		requireRPCError(t, invalidField, b.RedriveDeadLetters,
			&pb.RedriveDeadLettersRequest{Topic: tp.name, Group: g.name, Ids: ids, All: ids != nil})
		requireRPCError(t, invalidField, b.DeleteDeadLetters,
			&pb.DeleteDeadLettersRequest{Topic: tp.name, Group: g.name, Ids: ids, All: ids != nil})
	}
	requireMutationsRejected(t, newUnarySender(b.ListMessages), &pb.ListMessagesRequest{Topic: tp.name},
		[]invalidMutation[*pb.ListMessagesRequest]{
			{"page_size", invalidField, &pb.ListMessagesRequest{PageSize: -1}},
			{"page_token", invalidCursor, &pb.ListMessagesRequest{PageToken: "?"}},
		})
	requireRPCError(t, invalidCursor, b.ListTopics, &pb.ListTopicsRequest{PageToken: "?"})
	requireRPCError(t, invalidCursor, b.ListGroups, &pb.ListGroupsRequest{Topic: tp.name, PageToken: "?"})
	requireRPCError(t, invalidCursor, b.ListUnsettled,
		&pb.ListUnsettledRequest{Topic: tp.name, Group: g.name, PageToken: "?"})
	requireRPCError(t, invalidCursor, b.ListDeadLetters,
		&pb.ListDeadLettersRequest{Topic: tp.name, Group: g.name, PageToken: "?"})
	require.Equal(t, before, g.getCounts())
}

func TestConfigureRejectsInvalidSettings(t *testing.T) {
	tp := newTopic(t)
	configureTopic := func(t *testing.T, config *pb.TopicConfig) error {
		return newUnarySender(tp.nextBroker().ConfigureTopic)(t,
			&pb.ConfigureTopicRequest{Topic: tp.name, Config: config})
	}
	requireMutationsRejected(t, configureTopic, &pb.TopicConfig{}, []invalidMutation[*pb.TopicConfig]{
		{"partitions", invalidField, &pb.TopicConfig{Partitions: new(int32(0))}},
		{"partitions", pastLimit, &pb.TopicConfig{Partitions: new(int32(257))}},
		{"layout", invalidField, &pb.TopicConfig{Layout: new(pb.Layout(9))}},
		{"when_full", invalidField, &pb.TopicConfig{WhenFull: new(pb.WhenFull(9))}},
		{"max_bytes", invalidField, withMaxBytes(-1)},
		{"max_messages", invalidField, withMaxMessages(-1)},
		{"history", invalidField, &pb.TopicConfig{History: durationpb.New(-time.Second)}},
		{"dedup_window", invalidField, &pb.TopicConfig{DedupWindow: durationpb.New(-time.Second)}},
		{"payload_field", invalidField, &pb.TopicConfig{PayloadField: new("leat:key")}},
		{"stream_key", invalidField, &pb.TopicConfig{StreamKey: new("legacy"), Partitions: new(int32(2))}},
		{"stream_key", invalidField, &pb.TopicConfig{StreamKey: new("legacy"), Layout: pb.Layout_LAYOUT_PACKED.Enum()}},
		{"source_list_push", invalidField, &pb.TopicConfig{SourceList: new("jobs")}},
	})
	configureGroup := func(t *testing.T, config *pb.GroupConfig) error {
		return newUnarySender(tp.nextBroker().ConfigureGroup)(t,
			&pb.ConfigureGroupRequest{Topic: tp.name, Group: "g", Config: config})
	}
	requireMutationsRejected(t, configureGroup, &pb.GroupConfig{}, []invalidMutation[*pb.GroupConfig]{
		{"ack_timeout", invalidField, withAckTimeout(-time.Second)},
		{"max_attempts", invalidField, withMaxAttempts(0)},
		{"max_attempts", invalidField, withMaxAttempts(-2)},
		{"min_backoff", invalidField, &pb.GroupConfig{MinBackoff: durationpb.New(-time.Second)}},
		{
			"max_backoff",
			invalidField,
			&pb.GroupConfig{MinBackoff: durationpb.New(longDelay), MaxBackoff: durationpb.New(shortDelay)},
		},
		{"filter", invalidFilter, withFilter("key ==")},
	})
	tp.requireAbsent()
}
