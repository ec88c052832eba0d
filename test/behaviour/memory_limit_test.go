package behaviour

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	pb "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/wait"
)

// requirePeakMemoryWithinLimit requires that no primary has ever used more than 110% of maxMemory.
func (s *testCluster) requirePeakMemoryWithinLimit(t *testing.T, maxMemory int, phase string) {
	t.Helper()
	for _, primary := range s.redis.Primaries() {
		peak := readMemoryInfo(t, primary.Client(), "used_memory_peak")
		t.Logf("used_memory_peak after %s: %d%% of maxmemory", phase, 100*peak/maxMemory)
		require.LessOrEqual(t, peak, maxMemory*11/10, "used_memory_peak after %s, maxmemory %d", phase, maxMemory)
	}
}

func readMemoryInfo(t *testing.T, client *redis.Client, field string) int {
	t.Helper()
	info := client.InfoMap(t.Context(), "memory")
	require.NoError(t, info.Err())
	value, err := strconv.Atoi(info.Item("Memory", field))
	require.NoError(t, err)
	return value
}

// payloadsByID holds the expected payload of each message.
type payloadsByID map[string]string

func (tp *topic) publishAndRecord(batchSize int, messages []*pb.Message) payloadsByID {
	tp.t.Helper()
	payloads := payloadsByID{}
	for i, id := range tp.publishInBatches(batchSize, messages) {
		payloads[id] = string(messages[i].GetData()) + messages[i].GetText()
	}
	return payloads
}

// removeMatching requires each delivery to be present with the same payload, and removes it.
func (p payloadsByID) removeMatching(t testingT, deliveries ...*pb.Delivery) {
	t.Helper()
	for _, d := range deliveries {
		payload, found := p[d.GetId()]
		require.True(t, found, "message %s is unknown or duplicated", d.GetId())
		isEqual := payload == getPayload(d) // Equal would print both payloads.
		require.True(t, isEqual, "message %s has a different payload", d.GetId())
		delete(p, d.GetId())
	}
}

// consumeAll acknowledges batchSize deliveries at a time, and requires exactly the messages of expected.
func (g *group) consumeAll(batchSize int, expected payloadsByID) {
	g.t.Helper()
	for remaining := maps.Clone(expected); len(remaining) > 0; {
		batch := g.pullUpTo(batchSize)
		remaining.removeMatching(g.t, batch...)
		g.ack(batch...)
	}
	g.waitForCounts(groupCounts{})
}

// requireDeadLetters requires the dead letters to be exactly the messages of expected.
func (g *group) requireDeadLetters(pageSize int32, expected payloadsByID) {
	g.t.Helper()
	remaining := maps.Clone(expected)
	remaining.removeMatching(g.t, collectPages(func(token string) ([]*pb.Delivery, string) {
		request := &pb.ListDeadLettersRequest{Topic: g.topic.name, Group: g.name, PageSize: pageSize, PageToken: token}
		page := mustCallRPC(g.t, g.topic.nextBroker().ListDeadLetters, request)
		return mapSlice(page.GetDeadLetters(), (*pb.DeadLetter).GetDelivery), page.GetNextPageToken()
	})...)
	require.Empty(g.t, slices.Collect(maps.Keys(remaining)), "messages that are not listed as dead letters")
}

func newIncompressibleMessages(count, size int) []*pb.Message {
	messages := make([]*pb.Message, count)
	for i := range messages {
		messages[i] = newIncompressibleMessage(size)
	}
	return messages
}

func TestMaxMemoryBoundsFailedMessagesOfManyGroups(t *testing.T) {
	t.Parallel()
	const maxMemory, groupCount, messageCount, batchSize = 32 * mib, 6, 120, 5
	for name, fail := range map[string]func(*group, ...*pb.Delivery){
		"retry":   func(g *group, batch ...*pb.Delivery) { g.retryAfter(0, batch...) },
		"reject":  func(g *group, batch ...*pb.Delivery) { g.nack(reject, batch...) },
		"timeout": (*group).expireLeases,
	} {
		t.Run(name, func(t *testing.T) { // Sequential, to limit the memory that the test uses.
			cluster := startClusterWithOwnRedis(t, "--maxmemory", strconv.Itoa(maxMemory))
			tp := cluster.newTopicHandle(t).configure(packed.newConfig(), noRetention)
			groups := make([]*group, groupCount)
			for i := range groups {
				groups[i] = tp.createGroup(minimalBackoff)
			}
			expected := tp.publishAndRecord(batchSize, newIncompressibleMessages(messageCount, 100*kib))

			for _, g := range groups {
				var inFlight []*pb.Delivery
				for len(inFlight) < messageCount {
					inFlight = append(inFlight, g.pullUpTo(batchSize)...)
				}
				for batch := range slices.Chunk(inFlight, batchSize) {
					fail(g, batch...)
				}
				wait.UntilEqual(t, 0, func() int64 { return g.getCounts().inFlight })
				cluster.requirePeakMemoryWithinLimit(t, maxMemory, name)
			}
			for _, g := range groups {
				if name == "reject" {
					g.requireDeadLetters(batchSize, expected)
					require.EqualValues(t, messageCount, g.redrive())
				}
				g.consumeAll(batchSize, expected)
			}
			cluster.requirePeakMemoryWithinLimit(t, maxMemory, "redelivery")
			wait.UntilEqual(t, 0, tp.getStoredBytes)
		})
	}
}

func TestMaxMemoryBoundsRejectedBacklogAndItsRedrive(t *testing.T) {
	t.Parallel()
	const maxMemory, messageCount, batchSize = 12 * mib, 50_000, 1000
	cluster := startClusterWithOwnRedis(t, "--maxmemory", strconv.Itoa(maxMemory))
	tp := cluster.newTopicHandle(t).configure(packed.newConfig(), noRetention)
	g := tp.createGroup()
	expected := tp.publishAndRecord(batchSize, newNumberedMessages(messageCount))

	for rejectedCount := 0; rejectedCount < messageCount; {
		batch := g.pullUpTo(batchSize)
		g.nack(reject, batch...)
		rejectedCount += len(batch)
		cluster.requirePeakMemoryWithinLimit(t, maxMemory, fmt.Sprint(rejectedCount, " rejections"))
	}
	g.requireDeadLetters(batchSize, expected)

	require.EqualValues(t, messageCount, g.redrive())
	cluster.requirePeakMemoryWithinLimit(t, maxMemory, "redrive")
	g.consumeAll(batchSize, expected)
	cluster.requirePeakMemoryWithinLimit(t, maxMemory, "redelivery")
	wait.UntilEqual(t, 0, tp.getStoredBytes)
}
