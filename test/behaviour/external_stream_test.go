package behaviour

import (
	"encoding/base64"
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/wait"
)

// externalStream accesses a Redis stream directly, as a client other than leat does.
type externalStream struct {
	t      testingT
	client redis.UniversalClient
	key    string
}

func (tp *topic) newExternalStream() externalStream {
	return externalStream{tp.t, tp.cluster.redis.Client(), newUniqueName("legacy:")}
}

func (external externalStream) newTopicConfig() *pb.TopicConfig {
	return &pb.TopicConfig{StreamKey: &external.key}
}

func (external externalStream) runCommand(command ...any) {
	external.t.Helper()
	require.NoError(external.t, external.client.Do(external.t.Context(), command...).Err())
}

func (external externalStream) add(fields ...any) {
	external.t.Helper()
	external.runCommand(append([]any{"XADD", external.key, "*"}, fields...)...)
}

func (external externalStream) addNumberedEntries(n int) {
	external.t.Helper()
	for i := range n {
		external.add("data", fmt.Sprint(i))
	}
}

func (external externalStream) listEntries() []redis.XMessage {
	external.t.Helper()
	entries, err := external.client.XRange(external.t.Context(), external.key, "-", "+").Result()
	require.NoError(external.t, err)
	return entries
}

// readGroup reads n new entries of group as an external consumer.
func (external externalStream) readGroup(group string, n int64) []redis.XMessage {
	external.t.Helper()
	read, err := external.client.XReadGroup(external.t.Context(), &redis.XReadGroupArgs{
		Group:    group,
		Consumer: "old",
		Streams:  []string{external.key, ">"},
		Count:    n,
		Block:    -1,
	}).Result()
	require.NoError(external.t, err)
	return read[0].Messages
}

func (external externalStream) listPending(group string) []redis.XPendingExt {
	external.t.Helper()
	pending, err := external.client.XPendingExt(external.t.Context(), &redis.XPendingExtArgs{
		Stream: external.key,
		Group:  group,
		Start:  "-",
		End:    "+",
		Count:  100,
	}).Result()
	require.NoError(external.t, err)
	return pending
}

// newStreamWithGroup creates a stream with n entries and a group "old" that has read none of them.
func newStreamWithGroup(t *testing.T, n int) (*topic, externalStream) {
	t.Helper()
	tp := newTopic(t)
	external := tp.newExternalStream()
	external.runCommand("XGROUP", "CREATE", external.key, "old", "0", "MKSTREAM")
	external.addNumberedEntries(n)
	return tp, external
}

func TestPlainLayoutInteroperatesWithRedisClients(t *testing.T) {
	tp := newTopic(t).configure(plain.newConfig(), &pb.TopicConfig{PayloadField: new("body")})
	g := tp.createGroup()
	tp.publish(&pb.Message{Text: "from leat", Key: "k", Attributes: map[string]string{"region": "eu"}},
		newMessage("payload only"))
	external := externalStream{t, tp.cluster.redis.Client(), tp.getLogKey()}
	entries := external.listEntries()
	require.Len(t, entries, 2)
	require.Subset(t, entries[0].Values, map[string]any{"body": "from leat", "region": "eu", "leat:key": "k"})
	require.Equal(t, map[string]any{"body": "payload only"}, entries[1].Values)
	g.consume(2)

	s := g.subscribeWithWindow(10)
	external.add("body", "external", "region", "us")
	d := s.receive(1)[0]
	require.Equal(t, "external", getPayload(d))
	require.Equal(t, map[string]string{"region": "us"}, d.GetAttributes())
	g.ack(d)
	require.Equal(t, tp.publish(newMessage("from leat again")), getIDs(s.receive(1)))
	g.waitForCounts(groupCounts{inFlight: 1})
}

func TestExternalStreamPreservesAllEntryFields(t *testing.T) {
	tp := newTopic(t)
	external := tp.newExternalStream()
	external.add("data", "\xff\x00payload", "plain", "é", "binary", "\xfe\xff")
	external.add("order", "7", "note", `a "quoted" <word>`)
	external.add("data", "")
	g := tp.configure(external.newTopicConfig()).createGroup(minimalBackoff)
	config := tp.describe().GetConfig()
	require.Equal(t, pb.Layout_LAYOUT_PLAIN, config.GetLayout())
	require.EqualValues(t, 1, config.GetPartitions())

	for attempt := range 2 {
		received := map[string]*pb.Delivery{}
		for _, d := range g.pull(3) {
			received[d.GetId()] = d
			require.EqualValues(t, attempt+1, d.GetAttempt())
		}
		order := getIDs(tp.listMessages(&pb.ListMessagesRequest{}))
		require.Equal(t, "\xff\x00payload", getPayload(received[order[0]]))
		require.Equal(t,
			map[string]string{"plain": "é", "binary:base64": base64.StdEncoding.EncodeToString([]byte("\xfe\xff"))},
			received[order[0]].GetAttributes())
		require.JSONEq(t, `{"order": "7", "note": "a \"quoted\" <word>"}`, getPayload(received[order[1]]))
		require.Empty(t, getPayload(received[order[2]]))
		for _, d := range received {
			g.nack(retry, d)
		}
	}
}

func TestExternalStreamSupportsAnyEntryID(t *testing.T) {
	tp := newTopic(t)
	external := tp.newExternalStream()
	entryIDs := []string{"0-1", "7-18446744073709551615", "9007199254740993-9007199254740993", "18446744073709551615-1"}
	for _, id := range entryIDs {
		external.runCommand("XADD", external.key, id, "data", id)
	}
	g := tp.configure(external.newTopicConfig()).createGroup()
	require.Equal(t, entryIDs, getPayloads(tp.follow(&pb.SubscribeRequest{}).receive(4)))
	g.retryAfter(0, g.pull(4)...)
	received := g.consume(4)
	require.ElementsMatch(t, entryIDs, getPayloads(received))
	for _, d := range received {
		require.Equal(t, getPayload(d), getPayload(tp.getMessage(d.GetId()).GetMessage()))
	}
	g.waitForCounts(groupCounts{})
}

func TestExternalStreamDeadLettersOversizedEntry(t *testing.T) {
	tp := newTopic(t)
	external := tp.newExternalStream()
	external.add("data", make([]byte, 5*mib))
	external.add("data", "small")
	g := tp.configure(external.newTopicConfig()).createGroup()
	g.ack(g.requireNextDelivery("small", 1))
	g.waitForCounts(groupCounts{dead: 1})
	require.Len(t, g.listDeadLetters(), 1)
	require.Contains(t, getPayloads(tp.listMessages(&pb.ListMessagesRequest{})), "small")
}

func TestExternalStreamAcceptsExternalAndBrokerProducers(t *testing.T) {
	tp := newTopic(t)
	external := tp.newExternalStream()
	g := tp.configure(external.newTopicConfig()).createGroup()
	worker, follower := g.subscribeWithWindow(10), tp.follow(&pb.SubscribeRequest{})
	for _, publish := range []func(){
		func() { external.add("data", "job") },
		func() { tp.publish(newKeyedMessage("k", "job")) },
		func() { external.add("data", "job") },
		func() { tp.publish(newDelayedMessage(shortDelay, "", "job")) },
	} {
		publish()
		received := worker.receive(1)
		require.Equal(t, []string{"job"}, getPayloads(received))
		require.Equal(t, getIDs(received), getIDs(follower.receive(1)))
		g.ack(received...)
	}
	require.Len(t, external.listEntries(), 4)
	require.EqualValues(t, 4, tp.getStoredCount())
	g.waitForCounts(groupCounts{})
}

func TestExternalStreamOrdersEntriesByKeyField(t *testing.T) {
	tp := newTopic(t)
	external := tp.newExternalStream()
	external.add("data", "first", "leat:key", "k")
	g := tp.configure(external.newTopicConfig()).createGroup()
	tp.publish(newKeyedMessage("k", "second"))
	first := g.requireNextDelivery("first", 1)
	g.requireNoDelivery()
	g.ack(first)
	g.requireNextDelivery("second", 1)
}

func TestPublishRejectsExternalStreamWithNonTimestampIDs(t *testing.T) {
	tp := newTopic(t)
	external := tp.newExternalStream()
	external.runCommand("XADD", external.key, "18446744073709551000-0", "data", "far ahead")
	tp.configure(external.newTopicConfig())
	for _, m := range []*pb.Message{newMessage("now"), newDelayedMessage(shortDelay, "", "later")} {
		require.Contains(t, requireRPCError(t, invalidKey, tp.nextBroker().Publish, tp.newPublishRequest(m)), "XADD")
	}
}

func TestSubscribeContinuesAfterExternalStreamIsRecreated(t *testing.T) {
	tp, external := newStreamWithGroup(t, 3)
	g := tp.configure(external.newTopicConfig()).newGroupHandle("old")
	worker, follower := g.subscribeWithWindow(9), tp.follow(&pb.SubscribeRequest{})
	g.ack(worker.receive(3)...)
	follower.receive(3)
	external.runCommand("DEL", external.key)
	tp.createTimeBarrier()
	external.add("data", "again")
	require.Equal(t, []string{"again"}, getPayloads(worker.receiveSkippingGaps(1)))
	require.Equal(t, []string{"again"}, getPayloads(follower.receiveSkippingGaps(1)))
	g.waitForCounts(groupCounts{inFlight: 1})
	require.EqualValues(t, 1, tp.getStoredCount())
}

func TestExternalGroupKeepsItsPosition(t *testing.T) {
	tp, external := newStreamWithGroup(t, 6)
	external.runCommand("XACK", external.key, "old", external.readGroup("old", 3)[0].ID)
	tp.configure(external.newTopicConfig())
	require.Equal(t, []string{"old"}, mapSlice(tp.listGroups(), (*pb.Group).GetName))
	g := tp.newGroupHandle("old")
	g.waitForCounts(groupCounts{ready: 3, inFlight: 2})

	fresh := g.pull(3)
	require.ElementsMatch(t, []string{"3", "4", "5"}, getPayloads(fresh))
	g.requireNoDelivery()
	g.ack(fresh[0])
	g.retryAfter(longDelay, fresh[1])
	g.nack(reject, fresh[2])
	g.waitForCounts(groupCounts{inFlight: 2, retrying: 1, dead: 1})
	require.Len(t, external.listPending("old"), 2)
}

func TestExternalConsumerEntryIsClaimedOnlyAfterAckTimeout(t *testing.T) {
	tp, external := newStreamWithGroup(t, 1)
	start := time.Now()
	external.readGroup("old", 1)
	g := tp.configure(external.newTopicConfig()).
		newGroupHandle("old").
		configure(minimalBackoff, withAckTimeout(2*time.Second))
	received := g.consume(1)
	requireElapsed(t, start, 2*time.Second)
	require.Equal(t, []string{"0"}, getPayloads(received))
	require.Empty(t, external.listPending("old"))
	g.waitForCounts(groupCounts{})
}

func TestExternalGroupIsSharedWithExternalConsumers(t *testing.T) {
	tp, external := newStreamWithGroup(t, 6)
	g := tp.configure(external.newTopicConfig()).newGroupHandle("old")
	for i := 0; i < 6; i += 2 {
		g.ack(g.requireNextDelivery(fmt.Sprint(i), 1))
		entry := external.readGroup("old", 1)[0]
		require.Equal(t, fmt.Sprint(i+1), entry.Values["data"])
		external.runCommand("XACK", external.key, "old", entry.ID)
	}
	g.waitForCounts(groupCounts{})
}

func TestExternalGroupRefreshesIdleTimeOfInFlightEntries(t *testing.T) {
	tp, external := newStreamWithGroup(t, 1)
	tp.configure(external.newTopicConfig()).newGroupHandle("old").pull(1)
	pulledAt := time.Now()
	wait.Until(t, "the idle time of the pending entry is reset", func() bool {
		inFlightTime := time.Since(pulledAt)
		return external.listPending("old")[0].Idle < inFlightTime-200*time.Millisecond
	})
}

func TestExternalGroupCountsAndClearsTrimmedPendingEntries(t *testing.T) {
	tp, external := newStreamWithGroup(t, 4)
	external.readGroup("old", 2)
	g := tp.configure(external.newTopicConfig()).
		newGroupHandle("old").
		configure(minimalBackoff, withAckTimeout(time.Second))
	external.runCommand("XTRIM", external.key, "MAXLEN", 2)
	g.pullWithRequest(&pb.PullRequest{AckTimeout: durationpb.New(3 * time.Second)})
	external.runCommand("XTRIM", external.key, "MAXLEN", 1)

	recorder := &deliveryRecorder{}
	g.startWorker(g.subscribe(&pb.SubscribeRequest{AckTimeout: durationpb.New(longDelay)}), recorder, neverFail)
	g.waitForCounts(groupCounts{})
	require.Empty(t, external.listPending("old"))
	require.Contains(t, getPayloads(recorder.getDeliveries()), "3")
	require.EqualValues(t, 4, int64(recorder.getCount())+g.getStats().GetDropped())
}

func TestExternalStreamIsNotTrimmedOrDeletedByDefault(t *testing.T) {
	tp, external := newStreamWithGroup(t, 5)
	g := tp.configure(external.newTopicConfig(), withMaxMessages(5)).newGroupHandle("old")
	g.consume(4)
	inFlight := g.pull(1)
	requireRPCError(t, topicFull, tp.nextBroker().Publish, tp.newPublishRequest(newMessage("rejected")))
	tp.delete()
	tp.requireAbsent()

	// External consumers can resume, and find the entries that leat left pending.
	require.Len(t, external.listEntries(), 5)
	require.Len(t, external.listPending("old"), len(inFlight))
	external.add("data", "next")
	require.Equal(t, "next", external.readGroup("old", 9)[0].Values["data"])
}

func TestExternalStreamRetentionKeepsEntriesOfExternalGroups(t *testing.T) {
	tp, external := newStreamWithGroup(t, 5)
	g := tp.configure(external.newTopicConfig()).newGroupHandle("old")
	external.runCommand("XGROUP", "CREATE", external.key, "newcomer", external.listEntries()[1].ID)
	external.readGroup("newcomer", 1)
	g.consume(5)
	tp.configure(noRetention)
	wait.UntilEqual(t, 3, func() int { return len(external.listEntries()) })
}

func TestConfigureTopicRejectsWrongTypeOrReservedRedisKey(t *testing.T) {
	tp := newTopic(t)
	owner, listTopic := sharedCluster.newTopicHandle(t).configure(plain.newConfig()), sharedCluster.newTopicHandle(t)
	owner.publish(newMessage("mine"))
	usedStream, stream, list := tp.newExternalStream(), tp.newExternalStream(), tp.newSourceList(pushLeft)
	usedList := listTopic.newSourceList(pushLeft)
	sharedCluster.newTopicHandle(t).configure(usedStream.newTopicConfig())
	listTopic.configure(usedList.newTopicConfig())
	stream.add("data", "x")
	list.push("x")

	for _, config := range []*pb.TopicConfig{
		{StreamKey: &list.key},
		{StreamKey: new(owner.getLogKey())},
		usedStream.newTopicConfig(),
		{SourceList: &stream.key, SourceListPush: pushLeft.Enum()},
		{SourceList: new(sharedCluster.namespace + ":jobs"), SourceListPush: pushLeft.Enum()},
		usedList.newTopicConfig(),
	} {
		requireRPCError(t, invalidKey, tp.nextBroker().ConfigureTopic,
			&pb.ConfigureTopicRequest{Topic: tp.name, Config: config})
	}
	tp.requireAbsent()
	listTopic.delete()
	tp.configure(usedList.newTopicConfig())
}
