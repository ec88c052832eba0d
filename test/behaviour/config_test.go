package behaviour

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/server"
)

func requireProtoEqual(t *testing.T, expected, actual proto.Message) {
	t.Helper()
	require.True(t, proto.Equal(expected, actual), "expected %v\nactual %v", expected, actual)
}

func TestConfigResponsesContainDefaults(t *testing.T) {
	tp := newTopic(t)
	config := tp.createGroup().describe().GetConfig()
	require.Equal(t, 5*time.Minute, config.GetAckTimeout().AsDuration())
	require.EqualValues(t, 10, config.GetMaxAttempts())
	require.Equal(t, time.Second, config.GetMinBackoff().AsDuration())
	require.Equal(t, 5*time.Minute, config.GetMaxBackoff().AsDuration())
	require.Empty(t, config.GetFilter())
	require.False(t, config.GetIgnoreKeys())

	partitions, expectedMaxBytes := 1, 1024*mib
	if getTopology() == redistest.Cluster {
		partitions = len(sharedCluster.redis.Primaries())
		expectedMaxBytes = partitions * 256 * mib
	}
	actual := tp.describe().GetConfig()
	require.EqualValues(t, partitions, actual.GetPartitions())
	require.EqualValues(t, expectedMaxBytes, actual.GetMaxBytes())
	require.Equal(t, pb.Layout_LAYOUT_PACKED, actual.GetLayout())
	require.Equal(t, pb.WhenFull_WHEN_FULL_REFUSE, actual.GetWhenFull())
	require.Equal(t, 2*time.Minute, actual.GetDedupWindow().AsDuration())
	require.Equal(t, "data", actual.GetPayloadField())
	require.Zero(t, actual.GetMaxMessages())
	require.Nil(t, actual.GetHistory())
}

func TestConfigureChangesOnlySetFields(t *testing.T) {
	retention := &pb.TopicConfig{History: durationpb.New(1500 * time.Millisecond)}
	tp := newTopic(t).configure(plain.newConfig(), withMaxMessages(7), retention)
	topicConfig := tp.describe().GetConfig()
	topicConfig.History, topicConfig.MaxMessages = durationpb.New(longDelay), new(int64(0))
	requireProtoEqual(t, topicConfig,
		tp.configure(&pb.TopicConfig{History: durationpb.New(longDelay)}, withMaxMessages(0)).describe().GetConfig())
	requireProtoEqual(t, topicConfig, tp.configure(topicConfig).configure().describe().GetConfig())

	g := tp.createGroup(withMaxAttempts(3), withFilter(europeFilter),
		withAckTimeout(1500*time.Millisecond))
	groupConfig := g.describe().GetConfig()
	groupConfig.AckTimeout = durationpb.New(longDelay)
	requireProtoEqual(t, groupConfig,
		g.configure(withAckTimeout(longDelay)).describe().GetConfig())
	requireProtoEqual(t, groupConfig, g.configure(groupConfig).configure().describe().GetConfig())
}

func TestConfigureGroupMergesConcurrentChanges(t *testing.T) {
	tp := newTopic(t)
	changes := []*pb.GroupConfig{
		withMaxAttempts(3),
		withFilter(europeFilter),
		{AckTimeout: durationpb.New(longDelay)},
		{IgnoreKeys: new(true)},
	}
	runConcurrently(t, len(changes), func(i int) (*pb.ConfigureGroupResponse, error) {
		return tryRPC(t, tp.nextBroker().ConfigureGroup,
			&pb.ConfigureGroupRequest{Topic: tp.name, Group: "raced", Config: changes[i]})
	})
	requireProtoEqual(t, tp.createGroup(changes...).describe().GetConfig(),
		tp.newGroupHandle("raced").describe().GetConfig())
}

func TestConfigureTopicRejectsImmutableSettings(t *testing.T) {
	tp := newTopic(t).configure(packed.newConfig())
	before := tp.describe().GetConfig()
	for field, change := range map[string]*pb.TopicConfig{
		"partitions":    {Partitions: new(int32(2))},
		"layout":        {Layout: pb.Layout_LAYOUT_PLAIN.Enum()},
		"payload_field": {PayloadField: new("body")},
		"stream_key":    {StreamKey: new(newUniqueName("legacy"))},
	} {
		change.MaxMessages = new(int64(1))
		require.Contains(t,
			requireRPCError(t, fixedSetting, tp.nextBroker().ConfigureTopic,
				&pb.ConfigureTopicRequest{Topic: tp.name, Config: change}),
			field)
	}
	requireProtoEqual(t, before, tp.describe().GetConfig())
}

func TestConfigChangePropagatesToEveryBroker(t *testing.T) {
	tp := newTopic(t).configure(packed.newConfig())
	g := tp.createGroup()
	streams := []*stream{g.subscribeWithWindow(1), g.subscribeWithWindow(1)}
	tp.publishInBatches(1, newNumberedMessages(2))
	inFlight := mapSlice(streams, func(s *stream) *pb.Delivery { return s.receive(1)[0] })

	g.configure(withMaxAttempts(1), withFilter(europeFilter))
	tp.configure(withMaxMessages(2))
	tp.waitForConfigPropagation()
	for range tp.cluster.brokers {
		requireRPCError(t, topicFull, tp.nextBroker().Publish, tp.newPublishRequest(newMessage("one too many")))
	}
	for _, d := range inFlight {
		g.nack(retry, d)
	}
	g.waitForCounts(groupCounts{dead: 2})
	tp.publish(newMessage("filtered out"), newMessage("filtered out"))
	g.waitForCounts(groupCounts{dead: 2})
}

func TestAutoCreateDisabledReturnsNotFound(t *testing.T) {
	t.Parallel()
	tp := startCluster(t, sharedCluster.redis, func(c *server.Config) { c.AutoCreate = false }).newTopicHandle(t)
	requireReadsRejected := func(expected expectedStatus) {
		t.Helper()
		requireRPCError(t, expected, tp.nextBroker().Pull, &pb.PullRequest{Topic: tp.name, Group: "workers"})
		startSubscribe(t, tp.nextBroker(),
			&pb.SubscribeRequest{Topic: tp.name, Group: "workers"}).requireEndStatus(expected)
	}
	requireRPCError(t, topicNotFound, tp.nextBroker().Publish, tp.newPublishRequest(newMessage("early")))
	requireReadsRejected(topicNotFound)
	tp.requireAbsent()

	tp.configure().publishInBatches(1, newNumberedMessages(2))
	requireReadsRejected(groupNotFound)
	g := tp.newGroupHandle("workers").configure()
	g.consume(1)
	g.consume(1)
}

func TestTopicAndGroupCountLimitsAreEnforced(t *testing.T) {
	t.Parallel()
	s := startCluster(t, sharedCluster.redis, func(c *server.Config) { c.MaxTopics, c.MaxGroups = 2, 2 })
	first, second, third := s.newTopicHandle(t).configure(), s.newTopicHandle(t).configure(), s.newTopicHandle(t)
	requireRPCError(t, tooMany, third.nextBroker().Publish, third.newPublishRequest(newMessage("rejected")))
	requireRPCError(t, tooMany, third.nextBroker().ConfigureTopic, &pb.ConfigureTopicRequest{Topic: third.name})
	third.requireAbsent()
	second.delete()
	third.publish(newMessage("accepted"))

	first.createGroup()
	g := first.createGroup()
	requireRPCError(t, tooMany, first.nextBroker().Pull, &pb.PullRequest{Topic: first.name, Group: "third"})
	require.Len(t, first.listGroups(), 2)
	g.configure(withMaxAttempts(2)).delete()
	first.createGroup()
}
