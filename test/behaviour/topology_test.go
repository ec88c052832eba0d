package behaviour

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	pb "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/redistest"
)

func TestClusterSupportsEveryStateChange(t *testing.T) {
	t.Parallel()
	s := sharedCluster
	if getTopology() != redistest.Cluster {
		s = startCluster(t, redistest.Start(t, redistest.Options{Topology: redistest.Cluster}))
	}
	tp := s.newTopicHandle(t)
	g, _ := tp.newGroupInEveryState()
	primaryAddrs := map[string]bool{}
	for _, key := range s.listKeys(t, "*:"+tp.name+"|log*") {
		primaryAddrs[s.redis.PrimaryOf(key).Addr()] = true
	}
	require.Len(t, primaryAddrs, len(s.redis.Primaries()), "every primary has a partition")

	require.Len(t, tp.cancel(nil, []string{"key0"}), 1)
	require.EqualValues(t, 1, g.redrive())
	g.seek(latest)
	published := tp.publish(
		append(newNumberedMessages(30, withKeyCount(10)), newDelayedMessage(shortDelay, "", "later"))...)
	g.pullWithShortTimeout()
	require.ElementsMatch(t, published, getIDs(g.consume(31)))
	tp.follow(&pb.SubscribeRequest{}).receive(36)
	require.EqualValues(t, 36, tp.purge())
	tp.delete()
	tp.requireAbsent()

	streamTopic := s.newTopicHandle(t)
	stream := streamTopic.newExternalStream()
	stream.add("data", "external")
	streamTopic.configure(stream.newTopicConfig()).createGroup().requireNextDelivery("external", 1)
	listTopic := s.newTopicHandle(t)
	list := listTopic.newSourceList(pushLeft)
	list.push("drained")
	listTopic.configure(list.newTopicConfig()).createGroup().requireNextDelivery("drained", 1)
}

func TestRedisConnectionCountIsIndependentOfStreamsAndTopics(t *testing.T) {
	t.Parallel()
	const topics = 150
	s := startClusterWithOwnRedis(t)
	for range topics {
		tp := s.newTopicHandle(t)
		worker, follower := tp.createGroup().subscribeWithWindow(1), tp.follow(&pb.SubscribeRequest{})
		tp.publish(newMessage("job"))
		worker.receive(1)
		follower.receive(1)
	}
	for _, node := range s.redis.Primaries() {
		clients, err := node.Client().ClientList(t.Context()).Result()
		require.NoError(t, err)
		require.Less(t, strings.Count(clients, "\n"), topics/2)
	}
}
