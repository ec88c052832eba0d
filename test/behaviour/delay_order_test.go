package behaviour

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/leatmq/leat/gen/leat/v1"
)

func TestPublishDoesNotOvertakeDueMessageBehindManyDueMessages(t *testing.T) {
	dedicatedCluster.runOnVariants(t, layoutVariants, func(t *testing.T, tp *topic) {
		const backlogCount = 10_000
		defer tp.delete()
		g := tp.createGroup(withFilter(`key == "k"`))
		dueTime := timestamppb.New(tp.getRedisTime().Add(3 * time.Second))
		tp.publishInBatches(1000,
			newNumberedMessages(backlogCount, func(_ int, m *pb.Message) { m.DeliverTime = dueTime }))
		tp.publish(&pb.Message{Key: "k", Text: "due", DeliverTime: dueTime})

		tp.waitForRedisTime(dueTime.AsTime().Add(clockResolution))
		tp.publish(newKeyedMessage("k", "published later"))
		require.Equal(t, []string{"due", "published later"}, getPayloads(g.consume(2)))
	})
}

func TestPublishDoesNotOvertakeMessageThatBecameDueDuringRestart(t *testing.T) {
	t.Parallel()
	const idleTopicCount = 300
	cluster := startClusterWithOwnRedis(t)
	for range idleTopicCount {
		cluster.newTopicHandle(t).configure(packed.newConfig())
	}
	// These topics sort after the idle ones, so a scan by name reaches them last.
	laterMessages := map[string]*pb.Message{
		"no delay":             {},
		"zero delay":           {Delay: durationpb.New(0)},
		"short delay":          {Delay: durationpb.New(time.Millisecond)},
		"deliver_time in past": {DeliverTime: timestamppb.New(time.Now().Add(-longDelay))},
		"idempotency key":      {IdempotencyKey: "unique"},
	}
	groups := map[string]*group{}
	for name := range laterMessages {
		groups[name] = cluster.newTopicHandle(t).configure(partitioned.newConfig()).createGroup()
	}
	const delay = time.Second
	for _, g := range groups {
		g.topic.publish(newDelayedMessage(delay, "k", "due"))
	}
	for _, broker := range cluster.brokers {
		broker.Stop()
	}
	cluster.newTopicHandle(t).waitForDuration(delay + clockResolution)
	for i := range cluster.brokers {
		cluster.brokers[i] = cluster.startBroker(t)
	}

	for name, message := range laterMessages {
		message.Key, message.Text = "k", "published later"
		groups[name].topic.publish(message)
	}
	for name, g := range groups {
		assert.Equal(t, []string{"due", "published later"}, getPayloads(g.consume(2)), name)
	}
}
