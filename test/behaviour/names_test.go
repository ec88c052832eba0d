package behaviour

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	pb "github.com/leatmq/leat/gen/leat/v1"
)

func TestNamesDoNotCollideInStorage(t *testing.T) {
	t.Parallel()
	s := startCluster(t, sharedCluster.redis)
	longest := strings.Repeat("n", 200)
	pairs := [][2]string{
		{"a", "b:c"},
		{"a:b", "c"},
		{"a", "b/c"},
		{"a/b", "c"},
		{"a", "b.c"},
		{"a.b", "c"},
		{"ab", "c"},
		{"a", "bc"},
		{
			"A",
			"bc",
		},
		{"a", "BC"},
		{"a", "log"},
		{"a:log", "a"},
		{"a:0", "0"},
		{"0", "a:0"},
		{"topics", "groups"},
		{"format", "meta"},
		{
			":",
			":",
		},
		{"::", "-"},
		{".", ".."},
		{"\u00e9", "g"},
		{"e\u0301", "g"},
		{"注文", "請求"},
		{"हिन्दी", "٣"},
		{longest, longest},
		{longest[1:], longest},
	}
	groups := mapSlice(pairs,
		func(pair [2]string) *group { return (&topic{t: t, cluster: s, name: pair[0]}).newGroupHandle(pair[1]) })
	published := map[string]bool{}
	for _, g := range groups {
		if !published[g.topic.name] {
			published[g.topic.name] = true
			g.topic.publish(&pb.Message{Key: "k", IdempotencyKey: "same", Text: g.topic.name})
		}
		g.nack(reject, g.requireNextDelivery(g.topic.name, 1))
	}
	for _, g := range groups {
		require.Equal(t, []string{g.topic.name}, getPayloads(g.listDeadDeliveries()))
		g.delete()
	}
	for name := range published {
		tp := &topic{t: t, cluster: s, name: name}
		require.Equal(t, []string{name}, getPayloads(tp.listMessages(&pb.ListMessagesRequest{})))
		tp.delete()
	}
}

func TestNamespacesOnOneRedisAreIsolated(t *testing.T) {
	first := newTopic(t)
	second := &topic{t: t, cluster: startCluster(t, sharedCluster.redis), name: first.name}
	first.publish(newIdempotentMessage("k", "same"))
	second.requireAbsent()
	require.False(t, second.publishForResults(newIdempotentMessage("k", "same"))[0].GetDuplicate())
	old := first.newGroupHandle("workers").pull(1)
	second.newGroupHandle("workers").pull(1)
	_, _ = tryRPC(t, second.nextBroker().Ack,
		&pb.AckRequest{Topic: second.name, Group: "workers", AckTokens: getTokens(old...)})
	first.delete()
	require.Equal(t, groupCounts{inFlight: 1}, second.newGroupHandle("workers").getCounts())
}

func TestNameValidationAppliesToEveryRPC(t *testing.T) {
	tp := newTopic(t)
	b := tp.nextBroker()
	for _, invalid := range []string{
		"a b", "a|b", "{a}", "a*", "a\x00", "a\n", "🙂", strings.Repeat("n", 201), strings.Repeat("é", 101),
	} {
		require.Contains(t,
			requireRPCError(t, invalidName, b.Publish,
				&pb.PublishRequest{Topic: invalid, Messages: newNumberedMessages(1)}),
			"topic")
		requireRPCError(t, invalidName, b.Cancel, &pb.CancelRequest{Topic: invalid, Keys: []string{"k"}})
		requireRPCError(t, invalidName, b.GetTopic, &pb.GetTopicRequest{Topic: invalid})
		requireRPCError(t, invalidName, b.ConfigureTopic, &pb.ConfigureTopicRequest{Topic: invalid})
		requireRPCError(t, invalidName, b.PurgeTopic, &pb.PurgeTopicRequest{Topic: invalid})
		requireRPCError(t, invalidName, b.DeleteTopic, &pb.DeleteTopicRequest{Topic: invalid})
		requireRPCError(t, invalidName, b.ListGroups, &pb.ListGroupsRequest{Topic: invalid})
		requireRPCError(t, invalidName, b.ListMessages, &pb.ListMessagesRequest{Topic: invalid})
		for _, pair := range [][2]string{{invalid, "g"}, {tp.name, invalid}} {
			name, group := pair[0], pair[1]
			startSubscribe(t, b, &pb.SubscribeRequest{Topic: name, Group: group}).requireEndStatus(invalidName)
			requireRPCError(t, invalidName, b.Pull, &pb.PullRequest{Topic: name, Group: group})
			requireRPCError(t, invalidName, b.Ack,
				&pb.AckRequest{Topic: name, Group: group, AckTokens: []string{"token"}})
			requireRPCError(t, invalidName, b.GetGroup, &pb.GetGroupRequest{Topic: name, Group: group})
			requireRPCError(t, invalidName, b.ConfigureGroup, &pb.ConfigureGroupRequest{Topic: name, Group: group})
			requireRPCError(t, invalidName, b.DeleteGroup, &pb.DeleteGroupRequest{Topic: name, Group: group})
			requireRPCError(t, invalidName, b.SeekGroup, &pb.SeekGroupRequest{Topic: name, Group: group, Start: latest})
			requireRPCError(t, invalidName, b.ListUnsettled, &pb.ListUnsettledRequest{Topic: name, Group: group})
			requireRPCError(t, invalidName, b.ListDeadLetters, &pb.ListDeadLettersRequest{Topic: name, Group: group})
		}
	}
	tp.requireAbsent()
}
