package behaviour

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	pb "github.com/leatmq/leat/gen/leat/v1"
)

func TestKeyOrderBlocksOtherKeysOnlyAtQueuedMessageLimit(t *testing.T) {
	tp := newTopic(t).configure(packed.newConfig())
	g := tp.createGroup()
	tp.publishInBatches(10_000, slices.Repeat([]*pb.Message{newKeyedMessage("hot", "queued")}, 100_000))
	tp.publish(newKeyedMessage("cold", "within the bound"))
	inFlight := g.requireNextDelivery("queued", 1)
	g.requireNextDelivery("within the bound", 1)

	tp.publish(newKeyedMessage("hot", "queued"))
	g.requireNoDelivery()
	tp.publish(newKeyedMessage("colder", "past the bound"))
	g.requireNoDelivery()
	g.ack(inFlight)
	require.Equal(t, []string{"queued", "past the bound"}, getPayloads(g.pull(2)))
}

func TestCancelRemovesMoreMessagesThanResponseLists(t *testing.T) {
	tp := newTopic(t)
	tp.publishInBatches(500, slices.Repeat([]*pb.Message{newDelayedMessage(longDelay, "key", "")}, 100_001))
	require.Len(t, tp.cancel(nil, []string{"key"}), 100_000)
	require.Zero(t, tp.getScheduledCount())
}
