package behaviour

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/leatmq/leat/gen/leat/v1"
)

func TestPublishAndPullCreateTopicAndGroup(t *testing.T) {
	tp := newTopic(t)
	tp.publish(newMessage("hello"))
	g := tp.newGroupHandle("workers")
	g.ack(g.requireNextDelivery("hello", 1))
	g.waitForCounts(groupCounts{})
	require.EqualValues(t, 1, tp.getStoredCount())
}

func TestPublishCreatesTopicOnceUnderConcurrency(t *testing.T) {
	tp := newTopic(t)
	published := runConcurrently(t, 16, func(int) (string, error) {
		response, err := tryRPC(t, tp.nextBroker().Publish, tp.newPublishRequest(newMessage("hello")))
		if err != nil {
			return "", err
		}
		return response.GetResults()[0].GetId(), nil
	})
	require.ElementsMatch(t, published, getIDs(tp.createGroup().consume(16)))
}

func TestPublishPreservesFieldsInEveryReadPath(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		sent := &pb.Message{
			Data: []byte("\x00\xff\r\nbinary"),
			Key:  "clé|{7}\x00",
			// Some of these attribute names collide with the field names of a plain entry.
			Attributes: map[string]string{
				"trace":    "a b",
				"empty":    "",
				"data":     "mine",
				"leat:key": "mine too",
				"x:base64": "AA",
				"名":        "値",
			},
		}
		g, start := tp.createGroup(minimalBackoff), tp.createTimeBarrier()
		id := tp.publish(sent)[0]
		end := tp.createTimeBarrier()
		requireUnchanged := func(readPath string, d *pb.Delivery) *pb.Delivery {
			t.Helper()
			require.Equal(t, id, d.GetId(), readPath)
			require.Equal(t, sent.GetData(), d.GetData(), readPath)
			require.Equal(t, sent.GetKey(), d.GetKey(), readPath)
			require.Equal(t, sent.GetAttributes(), d.GetAttributes(), readPath)
			require.WithinRange(t, d.GetPublishTime().AsTime(), start, end, readPath)
			return d
		}
		requireUnchanged("followed", tp.follow(&pb.SubscribeRequest{}).receive(1)[0])
		requireUnchanged("listed", tp.listMessages(&pb.ListMessagesRequest{})[0])
		requireUnchanged("looked up", tp.getMessage(id).GetMessage())
		g.nack(release, requireUnchanged("first", g.pull(1)[0]))
		g.nack(retry, requireUnchanged("released", g.pull(1)[0]))
		retried := requireUnchanged("retried", g.pull(1)[0])
		requireUnchanged("unsettled", g.listUnsettled()[0].GetDelivery())
		g.nack(reject, retried)
		requireUnchanged("dead", g.listDeadDeliveries()[0])
		g.redrive()
		requireUnchanged("redriven", g.pull(1)[0])
	})
}

func TestPublishReturnsResultsInMessageOrder(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		messages := newNumberedMessages(300, withKeyCount(50), withAllPriorities, func(i int, m *pb.Message) {
			if i%7 == 0 {
				m.Delay = durationpb.New(time.Duration(i) * time.Millisecond)
			}
		})
		published := tp.publish(messages...)
		for _, d := range tp.createGroup().consume(len(messages)) {
			require.Equal(t, messages[slices.Index(published, d.GetId())].GetText(), getPayload(d))
		}
	})
}

func TestPublishReturnsOwnIDsToConcurrentCallers(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		responses := runConcurrently(t, 100, func(i int) (*pb.PublishResponse, error) {
			return tryRPC(t, tp.nextBroker().Publish,
				tp.newPublishRequest(newMessage(fmt.Sprint(i, "/", 0)), newMessage(fmt.Sprint(i, "/", 1))))
		})
		expected, received := map[string]string{}, map[string]string{}
		for i, response := range responses {
			for j, result := range response.GetResults() {
				expected[result.GetId()] = fmt.Sprint(i, "/", j)
			}
		}
		for _, d := range tp.createGroup().consume(200) {
			received[d.GetId()] = getPayload(d)
		}
		require.Len(t, received, 200)
		require.Equal(t, expected, received)
	})
}

func TestIDsTokensAndCursorsArePrintable(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		published := tp.publish(newMessage("now"), newDelayedMessage(longDelay, "", "later"))
		follower := tp.follow(&pb.SubscribeRequest{})
		follower.receive(1)
		for _, opaque := range append(published, tp.createGroup().pull(1)[0].GetAckToken(), follower.cursor) {
			require.Regexp(t, `^[!-~]+$`, opaque)
		}
	})
}

func TestPublishAcceptsEmptyPayload(t *testing.T) {
	runOnAllVariants(t, func(_ *testing.T, tp *topic) {
		g := tp.createGroup(minimalBackoff)
		tp.publish(&pb.Message{})
		g.nack(retry, g.requireNextDelivery("", 1))
		g.ack(g.requireNextDelivery("", 2))
	})
}

func TestAsTextFillsTextForValidUTF8(t *testing.T) {
	runOnBothLayouts(t, func(t *testing.T, tp *topic) {
		published := tp.publish(&pb.Message{Data: []byte("héllo")}, &pb.Message{Data: []byte{0xff}})
		requireText := func(readPath string, deliveries []*pb.Delivery) []*pb.Delivery {
			t.Helper()
			require.ElementsMatch(t, [][2]string{{"héllo", ""}, {"", "\xff"}},
				mapSlice(deliveries, func(d *pb.Delivery) [2]string { return [2]string{d.GetText(), getPayload(d)} }),
				readPath)
			return deliveries
		}
		g := tp.createGroup()
		requireText("subscribed",
			tp.createGroup().subscribe(&pb.SubscribeRequest{AsText: true, MaxInFlight: 2}).receive(2))
		requireText("followed", tp.follow(&pb.SubscribeRequest{AsText: true}).receive(2))
		requireText("listed", tp.listMessages(&pb.ListMessagesRequest{AsText: true}))
		requireText("looked up", mapSlice(published, func(id string) *pb.Delivery {
			return mustCallRPC(t, tp.nextBroker().GetMessage,
				&pb.GetMessageRequest{Topic: tp.name, Id: id, AsText: true}).GetMessage()
		}))
		pulled := requireText("pulled",
			append(
				g.pullWithRequest(&pb.PullRequest{AsText: true}),
				g.pullWithRequest(&pb.PullRequest{AsText: true})...))
		unsettled := mustCallRPC(t, tp.nextBroker().ListUnsettled,
			&pb.ListUnsettledRequest{Topic: tp.name, Group: g.name, AsText: true})
		requireText("unsettled", mapSlice(unsettled.GetMessages(), (*pb.Unsettled).GetDelivery))
		g.nack(reject, pulled...)
		dead := mustCallRPC(t, tp.nextBroker().ListDeadLetters,
			&pb.ListDeadLettersRequest{Topic: tp.name, Group: g.name, AsText: true})
		requireText("dead", mapSlice(dead.GetDeadLetters(), (*pb.DeadLetter).GetDelivery))
		require.ElementsMatch(t, []string{"héllo", "\xff"}, getPayloads(tp.createGroup().pull(2)), "without as_text")
	})
}

func TestRPCsAcceptMaxBatchSize(t *testing.T) {
	const n = 10_000
	tp := newTopic(t).configure(packed.newConfig())
	published := tp.publish(
		newNumberedMessages(n, withKeyCount(n), func(_ int, m *pb.Message) { m.IdempotencyKey = m.GetText() })...)
	g := tp.createGroup()
	g.nack(reject, g.pull(n)...)
	require.EqualValues(t, n, g.redrive(published...))
	redelivered := g.pull(n)
	require.Equal(t, slices.Sorted(slices.Values(published)), slices.Sorted(slices.Values(getIDs(redelivered))))
	require.Empty(t, g.extendWithRequest(&pb.ExtendRequest{}, redelivered...))
	g.ack(redelivered...)
	g.waitForCounts(groupCounts{})

	scheduled := tp.publish(slices.Repeat([]*pb.Message{newDelayedMessage(longDelay, "", "later")}, n)...)
	require.Len(t, tp.cancel(scheduled, nil), n)
}

// The stub uses gRPC's default receive limit, so a response of 4 MiB fails the test.
func TestFramesAndResponsesStayBelowFourMiB(t *testing.T) {
	runOnBothLayouts(t, func(t *testing.T, tp *topic) {
		const n = 6
		published := tp.publish(slices.Repeat([]*pb.Message{newMessage(strings.Repeat("x", mib))}, n)...)
		g := tp.createGroup()
		require.ElementsMatch(t, published, getIDs(tp.follow(&pb.SubscribeRequest{}).receive(n)))
		require.ElementsMatch(t, published, getIDs(tp.listMessages(&pb.ListMessagesRequest{})))
		require.ElementsMatch(t, published,
			getIDs(tp.createGroup().subscribe(&pb.SubscribeRequest{AutoAck: true}).receive(n)))
		pulled := g.pull(n)
		require.Len(t, g.listUnsettled(), n)
		g.nack(reject, pulled...)
		require.ElementsMatch(t, published, getIDs(g.listDeadDeliveries()))
	})
}

func TestPackedLayoutStoresFewerBytesThanPlain(t *testing.T) {
	t.Parallel()
	measureStoredBytes := func(s topicVariant) int64 {
		tp := sharedCluster.newTopicHandle(t).configure(s.newConfig())
		tp.publishInBatches(100, newNumberedMessages(1000, func(i int, m *pb.Message) {
			m.Text = fmt.Sprintf(`{"type":"order.created","currency":"EUR","status":"awaiting payment","order":%d}`, i)
		}))
		return tp.getStoredBytes()
	}
	require.Less(t, 4*measureStoredBytes(packed), measureStoredBytes(plain))
}
