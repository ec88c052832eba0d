package behaviour

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/wait"
)

func newIdempotentMessage(key, idempotencyKey string) *pb.Message {
	return &pb.Message{Key: key, IdempotencyKey: idempotencyKey, Text: key + "/" + idempotencyKey}
}

func getDuplicateFlags(results []*pb.PublishResult) []bool {
	return mapSlice(results, (*pb.PublishResult).GetDuplicate)
}

func getResultIDs(results []*pb.PublishResult) []string {
	return mapSlice(results, (*pb.PublishResult).GetId)
}

// publishWithRequestKey publishes messages in one request with the given request idempotency_key.
func (tp *topic) publishWithRequestKey(idempotencyKey string, messages ...*pb.Message) []*pb.PublishResult {
	tp.t.Helper()
	request := tp.newPublishRequest(messages...)
	request.IdempotencyKey = idempotencyKey
	return mustCallRPC(tp.t, tp.nextBroker().Publish, request).GetResults()
}

func TestDedupReturnsOriginalIDAndStoresNothing(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		first := tp.publish(newIdempotentMessage("", "a"), newIdempotentMessage("k", "a"),
			newIdempotentMessage("", "b"))
		retried := tp.publishForResults(newIdempotentMessage("", "b"), newIdempotentMessage("", "new"),
			newIdempotentMessage("k", "a"), newMessage("plain"), newIdempotentMessage("", "a"))
		require.Equal(t, []bool{true, false, true, false, true}, getDuplicateFlags(retried))
		actualIDs := getResultIDs(retried)
		require.Equal(t, first, []string{actualIDs[4], actualIDs[2], actualIDs[0]})
		g := tp.createGroup()
		require.ElementsMatch(t, append(first, actualIDs[1], actualIDs[3]), getIDs(g.consume(5)))
		g.waitForCounts(groupCounts{})
	})
}

func TestDedupRequiresSameKeyAndIdempotencyKey(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		for _, m := range []*pb.Message{
			newIdempotentMessage("a", "bc"),
			newIdempotentMessage("ab", "c"),
			newIdempotentMessage("", "abc"),
			newIdempotentMessage("b", "bc"),
			newIdempotentMessage("a", ""),
			newIdempotentMessage("a", ""),
		} {
			require.False(t, tp.publishForResults(m)[0].GetDuplicate(), m.GetText())
		}
		require.False(t,
			tp.publishWithRequestKey("abc", newMessage("a request's key is not a message's"))[0].GetDuplicate())
		require.False(t,
			sharedCluster.newTopicHandle(t).publishForResults(newIdempotentMessage("a", "bc"))[0].GetDuplicate(),
			"another topic")
	})
}

func TestDedupDetectsDuplicateWithinBatch(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		for _, expected := range [][]bool{{false, false, true, true}, {true, true, true, true}} {
			results := tp.publishForResults(newIdempotentMessage("", "a"), newIdempotentMessage("k", "b"),
				newIdempotentMessage("", "a"), newIdempotentMessage("k", "b"))
			require.Equal(t, expected, getDuplicateFlags(results))
			require.Equal(t, getResultIDs(results[:2]), getResultIDs(results[2:]))
		}
		require.EqualValues(t, 2, tp.getStoredCount())
	})
}

func TestDedupIgnoresDelayAndPriority(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		delayedMessage := &pb.Message{IdempotencyKey: "a", Delay: durationpb.New(longDelay)}
		first := tp.publish(delayedMessage)
		for _, duplicate := range []*pb.Message{
			delayedMessage,
			{IdempotencyKey: "a"},
			{IdempotencyKey: "a", Priority: high},
		} {
			require.Equal(t, first, tp.publish(duplicate))
		}
		require.EqualValues(t, 1, tp.getScheduledCount())
		require.Zero(t, tp.getStoredCount())
	})
}

func TestDedupOfRequestReturnsOriginalIDs(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		messages := append(newNumberedMessages(30, withKeyCount(7), withAllPriorities), newMessage("keyless"),
			newDelayedMessage(longDelay, "", "later"), newIdempotentMessage("", "own"))
		first := tp.publishWithRequestKey("call", messages...)
		require.NotContains(t, getDuplicateFlags(first), true)
		for range 3 {
			retried := tp.publishWithRequestKey("call", messages...)
			require.Equal(t, getResultIDs(first), getResultIDs(retried))
			require.NotContains(t, getDuplicateFlags(retried), false)
		}
		require.EqualValues(t, 32, tp.getStoredCount())
		require.EqualValues(t, 1, tp.getScheduledCount())
	})
}

func TestDedupOfRequestKeepsIDsOfDuplicateMessages(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		tp.publish(newIdempotentMessage("", "seen"))
		messages := []*pb.Message{
			newMessage("a"),
			newIdempotentMessage("", "seen"),
			newIdempotentMessage("", "twice"),
			newIdempotentMessage("", "twice"),
			newMessage("b"),
		}
		first := tp.publishWithRequestKey("call", messages...)
		require.Equal(t, []bool{false, true, false, true, false}, getDuplicateFlags(first))
		require.Equal(t, getResultIDs(first), getResultIDs(tp.publishWithRequestKey("call", messages...)))
		require.EqualValues(t, 4, tp.getStoredCount())
	})
}

func TestDedupStoresConcurrentDuplicatesOnce(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		for _, request := range []*pb.PublishRequest{
			tp.newPublishRequest(newIdempotentMessage("", "a"), newIdempotentMessage("k", "b")),
			{
				Topic:          tp.name,
				IdempotencyKey: "call",
				Messages:       []*pb.Message{newMessage("a"), newKeyedMessage("k", "b")},
			},
		} {
			responses := runConcurrently(t, 20,
				func(int) (*pb.PublishResponse, error) { return tryRPC(t, tp.nextBroker().Publish, request) })
			var flags []bool
			for _, response := range responses {
				require.Equal(t, getResultIDs(responses[0].GetResults()), getResultIDs(response.GetResults()))
				flags = append(flags, getDuplicateFlags(response.GetResults())...)
			}
			require.Len(t, slices.DeleteFunc(flags, func(duplicate bool) bool { return duplicate }), 2)
		}
		require.EqualValues(t, 4, tp.getStoredCount())
	})
}

func TestDedupKeyExpiresAfterWindow(t *testing.T) {
	runOnBothLayouts(t, func(t *testing.T, tp *topic) {
		for _, publish := range []func() []*pb.PublishResult{
			func() []*pb.PublishResult { return tp.publishForResults(newIdempotentMessage("", "a")) },
			func() []*pb.PublishResult { return tp.publishWithRequestKey("call", newMessage("a")) },
		} {
			start := time.Now()
			publish()
			wait.UntilEqual(t, false, func() bool { return publish()[0].GetDuplicate() })
			requireElapsed(t, start, shortDelay)
		}
	}, &pb.TopicConfig{DedupWindow: durationpb.New(shortDelay)})
}

func TestDedupWindowZeroDisablesDedup(t *testing.T) {
	tp := newTopic(t).configure(&pb.TopicConfig{DedupWindow: durationpb.New(0)})
	tp.publishWithRequestKey("call", newIdempotentMessage("", "a"))
	tp.publishWithRequestKey("call", newIdempotentMessage("", "a"))
	require.EqualValues(t, 2, tp.getStoredCount())
}

func TestDedupSurvivesAckAndTrim(t *testing.T) {
	tp := newTopic(t).configure(noRetention)
	g := tp.createGroup()
	first := tp.publish(newIdempotentMessage("", "a"))
	g.consume(1)
	wait.UntilEqual(t, 0, tp.getStoredCount)
	require.Equal(t, first, tp.publish(newIdempotentMessage("", "a")))
	g.requireNoDelivery()
}

func TestDedupIgnoresRejectedPublish(t *testing.T) {
	runOnBothLayouts(t, func(t *testing.T, tp *topic) {
		g := tp.createGroup()
		first := tp.publish(newIdempotentMessage("", "filler"))
		request := &pb.PublishRequest{
			Topic:          tp.name,
			IdempotencyKey: "call",
			Messages:       []*pb.Message{newIdempotentMessage("", "a")},
		}
		requireRPCError(t, topicFull, tp.nextBroker().Publish, request)
		require.Equal(t, first, tp.publish(newIdempotentMessage("", "filler")), "a duplicate needs no capacity")
		g.consume(1)
		require.False(t, mustCallRPC(t, tp.nextBroker().Publish, request).GetResults()[0].GetDuplicate())
		g.requireNextDelivery("/a", 1)
	}, withMaxMessages(1))
}
