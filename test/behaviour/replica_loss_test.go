package behaviour

import (
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/internal/testutil/wait"
)

func TestPublishWithoutKeyAvoidsPrimaryThatLostItsReplica(t *testing.T) {
	t.Parallel()
	const keylessCount = 30
	redis := redistest.Start(t, redistest.Options{Topology: redistest.Cluster, Replicas: 1})
	tp := startCluster(t, redis).newTopicHandle(t)
	g := tp.createGroup()
	keyedRequest := tp.newPublishRequest(newNumberedMessages(30, withKeyCount(30))...) // Writes to every partition.
	tp.publishWhenAccepted(keyedRequest.GetMessages()...)
	logKeys := tp.cluster.listKeys(t, "*:"+tp.name+"|log")
	require.Len(t, logKeys, len(redis.Primaries()))
	getUnreplicatedLength := func() int64 {
		length, err := redis.Client().XLen(t.Context(), logKeys[0]).Result()
		require.NoError(t, err)
		return length
	}

	redis.ReplicasOf(redis.PrimaryOf(logKeys[0]))[0].Kill()
	for _, broker := range tp.cluster.brokers {
		wait.UntilEqual(t, codes.Unavailable, func() codes.Code {
			_, err := tryRPC(t, broker.Publish, keyedRequest)
			return status.Code(err)
		}, "a publish to the primary without a replica")
	}

	lengthBefore := getUnreplicatedLength()
	published := tp.publishInBatches(1, newNumberedMessages(keylessCount))
	require.Equal(t, lengthBefore, getUnreplicatedLength(), "entries on the primary without a replica")

	// Delivery and settling continue on every partition.
	require.Subset(t, getIDs(g.consume(int(tp.getStoredCount()))), published)
	g.waitForCounts(groupCounts{})
}
