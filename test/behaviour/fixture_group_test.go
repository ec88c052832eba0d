package behaviour

import (
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/leatmq/leat/gen/leat/v1"
)

const (
	retry   = pb.NackAction_NACK_ACTION_RETRY
	release = pb.NackAction_NACK_ACTION_RELEASE
	reject  = pb.NackAction_NACK_ACTION_REJECT

	earliest = pb.Start_START_EARLIEST
	latest   = pb.Start_START_LATEST

	nackReason = "the handler failed"
)

var minimalBackoff = withBackoff(time.Millisecond)

func withBackoff(backoff time.Duration) *pb.GroupConfig {
	return &pb.GroupConfig{MinBackoff: durationpb.New(backoff), MaxBackoff: durationpb.New(backoff)}
}

func withAckTimeout(timeout time.Duration) *pb.GroupConfig {
	return &pb.GroupConfig{AckTimeout: durationpb.New(timeout)}
}

func withMaxAttempts(n int32) *pb.GroupConfig { return &pb.GroupConfig{MaxAttempts: &n} }

func withFilter(expression string) *pb.GroupConfig { return &pb.GroupConfig{Filter: &expression} }

// group is a handle for the RPCs of one consumer group. Its methods fail the test on an error.
type group struct {
	t     testingT
	topic *topic
	name  string
}

// newGroupHandle returns a handle without creating the group.
func (tp *topic) newGroupHandle(name string) *group { return &group{t: tp.t, topic: tp, name: name} }

// createGroup creates a group with a unique name and the merged settings.
func (tp *topic) createGroup(settings ...*pb.GroupConfig) *group {
	tp.t.Helper()
	return tp.newGroupHandle(newUniqueName("group")).configure(settings...)
}

func (g *group) configure(settings ...*pb.GroupConfig) *group {
	g.t.Helper()
	config := &pb.GroupConfig{}
	for _, s := range settings {
		proto.Merge(config, s)
	}
	mustCallRPC(g.t, g.topic.nextBroker().ConfigureGroup,
		&pb.ConfigureGroupRequest{Topic: g.topic.name, Group: g.name, Config: config})
	return g
}

func (g *group) pullWithRequest(request *pb.PullRequest) []*pb.Delivery {
	g.t.Helper()
	request.Topic, request.Group = g.topic.name, g.name
	return mustCallRPC(g.t, g.topic.nextBroker().Pull, request).GetDeliveries()
}

// pullUpTo waits for at least 1 and at most limit deliveries.
func (g *group) pullUpTo(limit int) []*pb.Delivery {
	g.t.Helper()
	received := g.pullWithRequest(&pb.PullRequest{MaxMessages: int32(limit), Wait: durationpb.New(waitTimeout)})
	require.NotEmpty(g.t, received, "nothing was delivered: %v", lazyStats{g})
	require.LessOrEqual(g.t, len(received), limit)
	return received
}

// pull waits for exactly n deliveries and leaves them in flight.
func (g *group) pull(n int) (received []*pb.Delivery) {
	g.t.Helper()
	for len(received) < n {
		received = append(received, g.pullUpTo(n-len(received))...)
	}
	return received
}

// requireNextDelivery pulls one delivery and requires the given payload and attempt.
func (g *group) requireNextDelivery(payload string, attempt int32) *pb.Delivery {
	g.t.Helper()
	d := g.pull(1)[0]
	require.Equal(g.t, payload, getPayload(d))
	require.Equal(g.t, attempt, d.GetAttempt(), "attempt of %q", payload)
	return d
}

// pullWithShortTimeout pulls one delivery with an ack_timeout of shortDelay.
func (g *group) pullWithShortTimeout() *pb.Delivery {
	g.t.Helper()
	received := g.pullWithRequest(
		&pb.PullRequest{Wait: durationpb.New(waitTimeout), AckTimeout: durationpb.New(shortDelay)})
	require.Len(g.t, received, 1)
	return received[0]
}

// consume pulls and acknowledges exactly n deliveries.
func (g *group) consume(n int) (received []*pb.Delivery) {
	g.t.Helper()
	for len(received) < n {
		some := g.pullUpTo(min(n-len(received), 10_000))
		g.ack(some...)
		received = append(received, some...)
	}
	return received
}

// requireNoDelivery requires that the group has no deliverable message and no retry that is about to become due.
// A Pull with a zero wait fetches from every partition before it returns.
func (g *group) requireNoDelivery() {
	g.t.Helper()
	if g.getCounts().retrying > 0 {
		for _, message := range g.listUnsettled() {
			if message.GetState() == pb.MessageState_MESSAGE_STATE_RETRYING {
				require.Greater(g.t, time.Until(message.GetDueTime().AsTime()), longDelay/2, "%v", message)
			}
		}
	}
	for range g.topic.cluster.brokers {
		require.Empty(g.t, getPayloads(g.pullWithRequest(&pb.PullRequest{MaxMessages: 10, Wait: durationpb.New(0)})))
	}
}

// forceFetch makes each broker run a fetch for the group, which also serves every stream that has credit.
// It releases the message that it pulls.
func (g *group) forceFetch() {
	g.t.Helper()
	for range g.topic.cluster.brokers {
		broker := g.topic.nextBroker()
		request := &pb.PullRequest{Topic: g.topic.name, Group: g.name, Wait: durationpb.New(0)}
		if tokens := getTokens(mustCallRPC(g.t, broker.Pull, request).GetDeliveries()...); len(tokens) > 0 {
			nack := &pb.NackRequest{Topic: g.topic.name, Group: g.name, AckTokens: tokens, Action: release}
			mustCallRPC(g.t, broker.Nack, nack)
		}
	}
}

// requireNoExtraDelivery requires that, after a fetch, the group has exactly inFlightCount messages in flight and s
// has no unread frame.
func (g *group) requireNoExtraDelivery(s *stream, inFlightCount int64) {
	g.t.Helper()
	g.forceFetch()
	require.Equal(g.t, inFlightCount, g.getCounts().inFlight, "messages in flight")
	s.requireNoUnreadFrame()
}

func (g *group) ack(deliveries ...*pb.Delivery) {
	g.t.Helper()
	mustCallRPC(g.t, g.topic.nextBroker().Ack,
		&pb.AckRequest{Topic: g.topic.name, Group: g.name, AckTokens: getTokens(deliveries...)})
}

// nackWithRequest sends request for the deliveries and returns the stale tokens.
func (g *group) nackWithRequest(request *pb.NackRequest, deliveries ...*pb.Delivery) []string {
	g.t.Helper()
	request.Topic, request.Group, request.AckTokens = g.topic.name, g.name, getTokens(deliveries...)
	return mustCallRPC(g.t, g.topic.nextBroker().Nack, request).GetStaleTokens()
}

func (g *group) nack(action pb.NackAction, deliveries ...*pb.Delivery) {
	g.t.Helper()
	require.Empty(g.t, g.nackWithRequest(&pb.NackRequest{Action: action, Reason: nackReason}, deliveries...))
}

func (g *group) retryAfter(delay time.Duration, deliveries ...*pb.Delivery) {
	g.t.Helper()
	require.Empty(g.t,
		g.nackWithRequest(&pb.NackRequest{Delay: durationpb.New(delay), Reason: nackReason}, deliveries...))
}

// extendWithRequest sends request for the deliveries and returns the stale tokens.
func (g *group) extendWithRequest(request *pb.ExtendRequest, deliveries ...*pb.Delivery) []string {
	g.t.Helper()
	request.Topic, request.Group, request.AckTokens = g.topic.name, g.name, getTokens(deliveries...)
	return mustCallRPC(g.t, g.topic.nextBroker().Extend, request).GetStaleTokens()
}

// requireStaleTokens requires Nack and Extend to report the tokens of deliveries as stale.
func (g *group) requireStaleTokens(deliveries ...*pb.Delivery) {
	g.t.Helper()
	require.ElementsMatch(g.t, getTokens(deliveries...), g.extendWithRequest(&pb.ExtendRequest{}, deliveries...))
	require.ElementsMatch(g.t, getTokens(deliveries...),
		g.nackWithRequest(&pb.NackRequest{Action: reject}, deliveries...))
}

// requireInvalidatedTokens requires the tokens of deliveries to be stale, and Ack to leave the counts equal to
// before.
func (g *group) requireInvalidatedTokens(before groupCounts, deliveries ...*pb.Delivery) {
	g.t.Helper()
	g.waitForCounts(before)
	g.requireStaleTokens(deliveries...)
	g.ack(deliveries...)
	require.Equal(g.t, before, g.getCounts())
}
