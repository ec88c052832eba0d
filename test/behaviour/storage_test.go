package behaviour

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/brokertest"
	"github.com/leatmq/leat/internal/testutil/wait"
)

// These tests depend on the Redis storage layout, to reach code paths that the API does not distinguish.

func TestEntryRangeSettlesMessagesIndependently(t *testing.T) {
	runOnBothLayouts(t, func(t *testing.T, tp *topic) {
		g := tp.createGroup()
		published := tp.publishInBatches(1, newNumberedMessages(12))
		received := g.pull(12)
		require.Equal(t, published, getIDs(received))
		require.NotEmpty(t, tp.cluster.listKeys(t, "*"+tp.name+"*|spans"), "the entries are not tracked as a range")

		g.ack(received[0], received[3], received[4], received[11])
		g.retryAfter(time.Hour, received[5])
		g.nack(pb.NackAction_NACK_ACTION_REJECT, received[6])
		g.nack(pb.NackAction_NACK_ACTION_RELEASE, received[2], received[8])
		g.waitForCounts(groupCounts{ready: 2, inFlight: 4, retrying: 1, dead: 1})

		unsettled := mapSlice(g.listUnsettled(), (*pb.Unsettled).GetDelivery)
		expected := []*pb.Delivery{received[1], received[5], received[7], received[9], received[10]}
		require.Equal(t, getIDs(expected), getIDs(unsettled))
		require.Equal(t, getPayloads(expected), getPayloads(unsettled))
		require.Equal(t, []string{getPayload(received[6])}, getPayloads(g.listDeadDeliveries()))
		for i, state := range map[int]pb.MessageState{
			4: pb.MessageState_MESSAGE_STATE_DONE,
			5: pb.MessageState_MESSAGE_STATE_RETRYING,
			6: pb.MessageState_MESSAGE_STATE_DEAD,
			7: pb.MessageState_MESSAGE_STATE_IN_FLIGHT,
			8: pb.MessageState_MESSAGE_STATE_READY,
		} {
			require.Equal(t, state, g.getMessageStatus(published[i]).GetState(), "message %d", i)
		}

		redelivered := g.pull(2)
		require.Equal(t, []string{getPayload(received[2]), getPayload(received[8])}, getPayloads(redelivered))
		g.ack(append(redelivered, received[1], received[5], received[7], received[9], received[10])...)
		g.waitForCounts(groupCounts{dead: 1})
		require.Empty(t, tp.cluster.listKeys(t, "*"+tp.name+"*|spans"))
	})
}

func TestEntryRangeSurvivesExternalDeleteOfOneEntry(t *testing.T) {
	runOnBothLayouts(t, func(t *testing.T, tp *topic) {
		g := tp.createGroup()
		tp.publishInBatches(1, newNumberedMessages(6))
		received := g.pull(6)
		redis := tp.cluster.redis.Client()
		entries, err := redis.XRange(t.Context(), tp.getLogKey(), "-", "+").Result()
		require.NoError(t, err)
		require.NoError(t, redis.XDel(t.Context(), tp.getLogKey(), entries[3].ID).Err())
		g.nack(pb.NackAction_NACK_ACTION_RELEASE, received...)

		var redelivered []*pb.Delivery
		wait.UntilEqual(t, groupCounts{}, func() groupCounts {
			pulled := g.pullWithRequest(&pb.PullRequest{MaxMessages: 10, Wait: durationpb.New(0)})
			if redelivered = append(redelivered, pulled...); len(pulled) > 0 {
				g.ack(pulled...)
			}
			return g.getCounts()
		})
		// A broker that has cached the deleted message may deliver it.
		require.Subset(t, getPayloads(redelivered), getPayloads(append(received[:3:3], received[4:]...)))
		require.Subset(t, getPayloads(received), getPayloads(redelivered))
	})
}

func TestRecentEntriesAreDeliveredOnceInOrder(t *testing.T) {
	tp := newTopic(t)
	tp.cluster = &testCluster{redis: sharedCluster.redis, namespace: newUniqueName("namespace")}
	onlyBroker := tp.cluster.startBroker(t)
	tp.cluster.brokers = [2]*brokertest.Broker{onlyBroker, onlyBroker}
	first, second := tp.configure(packed.newConfig()).createGroup(), tp.createGroup()
	streams := map[*group]*stream{first: first.subscribeWithWindow(10000), second: second.subscribeWithWindow(10000)}
	padPayload := func(_ int, m *pb.Message) { m.Text += strings.Repeat(".", 1000) }

	var published []string
	received := map[*group][]*pb.Delivery{}
	for round := 0; round < 20 || len(tp.cluster.listKeys(t, "*"+tp.name+"|recent")) == 0; round++ {
		require.Less(t, round, 10000, "no entry was added to the recent list")
		published = append(published, tp.publish(newNumberedMessages(10, padPayload)...)...)
		published = append(published, tp.publish(newNumberedMessages(round%3+1)...)...)
		published = append(published, tp.publish(newNumberedMessages(10, padPayload)...)...)
		for g, s := range streams {
			delivered := s.receive(len(published) - len(received[g]))
			received[g] = append(received[g], delivered...)
			g.ack(delivered...)
		}
	}
	for g := range streams {
		require.Equal(t, published, getIDs(received[g]))
		g.waitForCounts(groupCounts{})
	}

	first.seek(earliest)
	require.Equal(t, published, getIDs(streams[first].receiveSkippingGaps(len(published))))
}

func TestPublishRejectsNewerPartitionFormatWithoutWriting(t *testing.T) {
	tp := newTopic(t).configure(packed.newConfig())
	tp.publish(newMessage("one"))
	redis, key := tp.cluster.redis.Client(), strings.TrimSuffix(tp.getLogKey(), "log")+"state"
	currentFormat, err := redis.GetRange(t.Context(), key, 0, 0).Result()
	require.NoError(t, err)
	nextFormat := string([]byte{currentFormat[0] + 1})
	require.NoError(t, redis.SetRange(t.Context(), key, 0, nextFormat).Err())
	_, err = tryRPC(t, tp.nextBroker().Publish, tp.newPublishRequest(newMessage("two")))
	require.ErrorContains(t, err, "newer format")

	require.NoError(t, redis.SetRange(t.Context(), key, 0, currentFormat).Err())
	require.Equal(t, []string{"one"}, getPayloads(tp.listMessages(&pb.ListMessagesRequest{})))
}
