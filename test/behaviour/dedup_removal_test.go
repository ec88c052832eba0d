package behaviour

import (
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/leatmq/leat/gen/leat/v1"
)

func newTimer(key, idempotencyKey string) *pb.Message {
	return &pb.Message{Key: key, IdempotencyKey: idempotencyKey, Text: "timer", Delay: durationpb.New(longDelay)}
}

// runOnRemovals runs test on every topic variant, for each RPC that removes the delayed message with the given id and
// the key "order".
func runOnRemovals(t *testing.T, test func(t *testing.T, tp *topic, remove func(id string))) {
	t.Helper()
	t.Parallel()
	for name, remove := range map[string]func(tp *topic, id string){
		"Cancel by id": func(tp *topic, id string) {
			require.Equal(tp.t, []string{id}, tp.cancel([]string{id}, nil))
		},
		"Cancel by key": func(tp *topic, id string) {
			require.Equal(tp.t, []string{id}, tp.cancel(nil, []string{"order"}))
		},
		"PurgeTopic": func(tp *topic, _ string) { require.EqualValues(tp.t, 1, tp.purge()) },
	} {
		t.Run(name, func(t *testing.T) {
			runOnAllVariants(t, func(t *testing.T, tp *topic) { test(t, tp, func(id string) { remove(tp, id) }) })
		})
	}
}

func TestCancelAndPurgeFreeMessageIdempotencyKey(t *testing.T) {
	runOnRemovals(t, func(t *testing.T, tp *topic, remove func(id string)) {
		timer := newTimer("order", "timeout")
		id := tp.publish(timer)[0]
		for range 2 {
			remove(id)
			result := tp.publishForResults(timer)[0]
			require.False(t, result.GetDuplicate())
			require.NotEqual(t, id, result.GetId())
			id = result.GetId()
			require.Equal(t, []string{id}, tp.publish(timer), "the new message owns the key")
			require.EqualValues(t, 1, tp.getScheduledCount())
		}
	})
}

func TestCancelAndPurgeKeepRequestIdempotencyKey(t *testing.T) {
	runOnRemovals(t, func(t *testing.T, tp *topic, remove func(id string)) {
		for _, messageKey := range []string{"", "timeout"} {
			timer, requestKey := newTimer("order", messageKey), newUniqueName("request")
			id := tp.publishWithRequestKey(requestKey, timer)[0].GetId()
			remove(id)
			retried := tp.publishWithRequestKey(requestKey, timer)[0]
			require.True(t, retried.GetDuplicate())
			require.Equal(t, id, retried.GetId())
			require.Zero(t, tp.getScheduledCount())

			result := tp.publishWithRequestKey(newUniqueName("request"), timer)[0]
			require.False(t, result.GetDuplicate(), "a new request with message idempotency_key %q", messageKey)
			remove(result.GetId())
		}
	})
}

func TestCancelFreesOnlyKeysOfCancelledMessages(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		messages := []*pb.Message{
			newTimer("order", "a"),
			newTimer("order", "b"),
			newTimer("", "a"),
			newTimer("", "b"),
			newIdempotentMessage("order", "not delayed"),
		}
		published := tp.publish(messages...)
		require.Len(t, tp.cancel([]string{published[0], published[2], published[4]}, nil), 2)
		require.Equal(t, []bool{false, true, false, true, true}, getDuplicateFlags(tp.publishForResults(messages...)))
	})
}

func TestCancelKeepsIdempotencyKeyThatNewerMessageOwns(t *testing.T) {
	t.Parallel()
	tp := dedicatedCluster.newTopicHandle(t).configure(&pb.TopicConfig{DedupWindow: durationpb.New(sufficientTTL)})
	timer := newTimer("order", "timeout")
	older := tp.publish(timer)
	tp.waitForDuration(sufficientTTL + clockResolution)
	newer := tp.publish(timer)
	require.NotEqual(t, older, newer)
	require.Equal(t, older, tp.cancel(older, nil))
	require.Equal(t, newer, tp.publish(timer))
}

func TestPurgeTopicFreesIdempotencyKeysOfMessagesInEveryState(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		g := tp.createGroup()
		messages := newNumberedMessages(4, func(_ int, m *pb.Message) { m.IdempotencyKey = m.GetText() })
		tp.publish(messages...)
		inFlight := g.pull(3)
		g.nack(reject, inFlight[0])
		g.retryAfter(longDelay, inFlight[1])

		tp.purge()
		results := tp.publishForResults(messages...)
		require.NotContains(t, getDuplicateFlags(results), true)
		require.ElementsMatch(t, getResultIDs(results), getIDs(g.consume(4)))
	})
}
