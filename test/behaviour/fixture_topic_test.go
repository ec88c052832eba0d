package behaviour

import (
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	pb "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/brokertest"
)

// topicVariant is a layout and a partition count. The API contract is the same for every variant.
type topicVariant struct {
	name       string
	layout     pb.Layout
	partitions int32
}

var (
	packed         = topicVariant{"packed", pb.Layout_LAYOUT_PACKED, 1}
	plain          = topicVariant{"plain", pb.Layout_LAYOUT_PLAIN, 1}
	partitioned    = topicVariant{"partitioned", pb.Layout_LAYOUT_PACKED, 4}
	layoutVariants = []topicVariant{packed, plain}
	allVariants    = []topicVariant{packed, plain, partitioned}
)

func (s topicVariant) newConfig() *pb.TopicConfig {
	return &pb.TopicConfig{Layout: &s.layout, Partitions: &s.partitions}
}

// runOnAllVariants runs test in parallel on a new topic of each variant, with the additional settings.
func runOnAllVariants(t *testing.T, test func(*testing.T, *topic), settings ...*pb.TopicConfig) {
	t.Helper()
	sharedCluster.runOnVariants(t, allVariants, test, settings...)
}

// runOnBothLayouts is runOnAllVariants for tests that require a single partition.
func runOnBothLayouts(t *testing.T, test func(*testing.T, *topic), settings ...*pb.TopicConfig) {
	t.Helper()
	sharedCluster.runOnVariants(t, layoutVariants, test, settings...)
}

func (s *testCluster) runOnVariants(
	t *testing.T,
	variants []topicVariant,
	test func(*testing.T, *topic),
	settings ...*pb.TopicConfig,
) {
	t.Helper()
	t.Parallel()
	for _, variant := range variants {
		t.Run(variant.name, func(t *testing.T) {
			t.Parallel()
			test(t, s.newTopicHandle(t).configure(append([]*pb.TopicConfig{variant.newConfig()}, settings...)...))
		})
	}
}

// newTopic marks the test as parallel and returns a handle for a topic that does not exist yet.
func newTopic(t *testing.T) *topic {
	t.Parallel()
	return sharedCluster.newTopicHandle(t)
}

// topic is a handle for the RPCs of one topic. Its methods fail the test on an error.
type topic struct {
	t         testingT
	cluster   *testCluster
	name      string
	callCount atomic.Int64
}

func (s *testCluster) newTopicHandle(t testingT) *topic {
	return &topic{t: t, cluster: s, name: newUniqueName("topic")}
}

// nextBroker returns the cluster's two brokers round-robin.
func (tp *topic) nextBroker() *brokertest.Broker { return tp.cluster.brokers[tp.callCount.Add(1)%2] }

// configure merges settings and applies them in one ConfigureTopic call.
func (tp *topic) configure(settings ...*pb.TopicConfig) *topic {
	tp.t.Helper()
	config := &pb.TopicConfig{}
	for _, s := range settings {
		proto.Merge(config, s)
	}
	mustCallRPC(tp.t, tp.nextBroker().ConfigureTopic, &pb.ConfigureTopicRequest{Topic: tp.name, Config: config})
	return tp
}

func (tp *topic) newPublishRequest(messages ...*pb.Message) *pb.PublishRequest {
	return &pb.PublishRequest{Topic: tp.name, Messages: messages}
}

func (tp *topic) publishForResults(messages ...*pb.Message) []*pb.PublishResult {
	tp.t.Helper()
	results := mustCallRPC(tp.t, tp.nextBroker().Publish, tp.newPublishRequest(messages...)).GetResults()
	require.Len(tp.t, results, len(messages))
	return results
}

// publish sends messages in one request and returns their ids.
func (tp *topic) publish(messages ...*pb.Message) []string {
	tp.t.Helper()
	return mapSlice(tp.publishForResults(messages...), (*pb.PublishResult).GetId)
}

// publishInBatches sends one request for every size messages, so that they are stored in many entries.
func (tp *topic) publishInBatches(size int, messages []*pb.Message) (ids []string) {
	tp.t.Helper()
	for batch := range slices.Chunk(messages, size) {
		ids = append(ids, tp.publish(batch...)...)
	}
	return ids
}

func (tp *topic) cancel(ids, keys []string) []string {
	tp.t.Helper()
	return mustCallRPC(tp.t, tp.nextBroker().Cancel,
		&pb.CancelRequest{Topic: tp.name, Ids: ids, Keys: keys}).GetCancelledIds()
}

func (tp *topic) purge() int64 {
	tp.t.Helper()
	return mustCallRPC(tp.t, tp.nextBroker().PurgeTopic, &pb.PurgeTopicRequest{Topic: tp.name}).GetCount()
}

func (tp *topic) delete() {
	tp.t.Helper()
	mustCallRPC(tp.t, tp.nextBroker().DeleteTopic, &pb.DeleteTopicRequest{Topic: tp.name})
}

func (tp *topic) describe() *pb.Topic {
	tp.t.Helper()
	return mustCallRPC(tp.t, tp.nextBroker().GetTopic, &pb.GetTopicRequest{Topic: tp.name}).GetTopic()
}

func (tp *topic) getStoredCount() int64 { return tp.describe().GetStats().GetMessages() }

func (tp *topic) getScheduledCount() int64 { return tp.describe().GetStats().GetScheduled() }

func (tp *topic) getStoredBytes() int64 { return tp.describe().GetStats().GetStoredBytes() }

func (tp *topic) requireAbsent() {
	tp.t.Helper()
	requireRPCError(tp.t, topicNotFound, tp.nextBroker().GetTopic, &pb.GetTopicRequest{Topic: tp.name})
	require.Empty(tp.t, tp.listKeys())
}

func (tp *topic) getMessage(id string) *pb.GetMessageResponse {
	tp.t.Helper()
	return mustCallRPC(tp.t, tp.nextBroker().GetMessage, &pb.GetMessageRequest{Topic: tp.name, Id: id})
}

// listMessages returns the messages of every ListMessages page.
func (tp *topic) listMessages(request *pb.ListMessagesRequest) []*pb.Delivery {
	tp.t.Helper()
	return collectPages(func(token string) ([]*pb.Delivery, string) {
		request.Topic, request.PageToken = tp.name, token
		page := mustCallRPC(tp.t, tp.nextBroker().ListMessages, request)
		return page.GetMessages(), page.GetNextPageToken()
	})
}

func (tp *topic) listGroups() []*pb.Group {
	tp.t.Helper()
	return collectPages(func(token string) ([]*pb.Group, string) {
		page := mustCallRPC(tp.t, tp.nextBroker().ListGroups,
			&pb.ListGroupsRequest{Topic: tp.name, PageSize: 2, PageToken: token})
		return page.GetGroups(), page.GetNextPageToken()
	})
}

func (tp *topic) listKeys() []string { return tp.cluster.listKeys(tp.t, "*"+tp.name+"*") }

// getLogKey returns the Redis stream key of a topic that uses one partition and one priority.
func (tp *topic) getLogKey() string {
	tp.t.Helper()
	var nonEmptyKeys []string
	for _, key := range tp.cluster.listKeys(tp.t, "*:"+tp.name+"|log*") {
		if tp.cluster.redis.Client().XLen(tp.t.Context(), key).Val() > 0 {
			nonEmptyKeys = append(nonEmptyKeys, key)
		}
	}
	require.Len(tp.t, nonEmptyKeys, 1)
	return nonEmptyKeys[0]
}
