package behaviour

import (
	"testing"

	"github.com/stretchr/testify/require"

	pb "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/wait"
)

// retryAndList publishes the messages "retrying" and "next" with one key, and nacks the first with a long delay. It
// returns the worker's delivery and the delivery that ListUnsettled reports.
func (g *group) retryAndList() (workerDelivery, listed *pb.Delivery) {
	g.t.Helper()
	g.topic.publishInBatches(1, []*pb.Message{newKeyedMessage("k", "retrying"), newKeyedMessage("k", "next")})
	workerDelivery = g.requireNextDelivery("retrying", 1)
	g.retryAfter(longDelay, workerDelivery)
	unsettled := g.listUnsettled()
	require.Len(g.t, unsettled, 1)
	require.Equal(g.t, pb.MessageState_MESSAGE_STATE_RETRYING, unsettled[0].GetState())
	return workerDelivery, unsettled[0].GetDelivery()
}

func TestNackReleaseWithListedTokenDeliversRetryingMessageNow(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		g := tp.createGroup()
		_, listed := g.retryAndList()
		wait.UntilEqual(t, 1, tp.getStoredCount)
		s := g.subscribeWithWindow(10)

		g.nack(release, listed)
		redelivered := s.receive(1)[0]
		require.Equal(t, listed.GetId(), redelivered.GetId())
		require.Equal(t, "retrying", getPayload(redelivered))
		require.EqualValues(t, 2, redelivered.GetAttempt())
		g.requireStaleTokens(listed)
		g.requireNoExtraDelivery(s, 1)
		require.EqualValues(t, 1, g.getStats().GetRetried())

		g.ack(redelivered)
		require.Equal(t, []string{"next"}, getPayloads(s.receive(1)))
	}, noRetention)
}

func TestNackRejectWithListedTokenDeadLettersRetryingMessage(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		g := tp.createGroup()
		_, listed := g.retryAndList()
		s := g.subscribeWithWindow(10)

		require.Empty(t, g.nackWithRequest(&pb.NackRequest{Action: reject, Reason: "rejected by operator"}, listed))
		require.Equal(t, []string{"next"}, getPayloads(s.receive(1)), "the dead letter unlocks its key")
		g.requireStaleTokens(listed)
		require.Equal(t, groupCounts{inFlight: 1, dead: 1}, g.getCounts())
		deadLetter := g.listDeadLetters()[0]
		require.Equal(t, listed.GetId(), deadLetter.GetDelivery().GetId())
		require.Equal(t, "retrying", getPayload(deadLetter.GetDelivery()))
		require.Equal(t, "rejected by operator", deadLetter.GetReason())
		require.EqualValues(t, 1, deadLetter.GetDelivery().GetAttempt())
	})
}

func TestNackWithWorkerTokenIsStaleWhileMessageIsRetrying(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		g := tp.createGroup()
		workerDelivery, listed := g.retryAndList()
		for _, action := range []pb.NackAction{retry, release, reject} {
			staleTokens := g.nackWithRequest(&pb.NackRequest{Action: action}, workerDelivery)
			require.Equal(t, getTokens(workerDelivery), staleTokens, action)
		}
		require.Equal(t, groupCounts{ready: 1, retrying: 1}, g.getCounts())

		staleTokens := g.nackWithRequest(&pb.NackRequest{Action: release}, workerDelivery, listed)
		require.Equal(t, getTokens(workerDelivery), staleTokens)
		g.requireNextDelivery("retrying", 2)
	})
}

func TestNackWithListedTokenIsStaleForLaterRetry(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		g := tp.createGroup()
		_, firstListed := g.retryAndList()
		g.nack(release, firstListed)
		secondDelivery := g.requireNextDelivery("retrying", 2)
		g.retryAfter(longDelay, secondDelivery)

		g.requireStaleTokens(firstListed, secondDelivery)
		require.Equal(t, groupCounts{ready: 1, retrying: 1}, g.getCounts())
		g.nack(release, g.listUnsettled()[0].GetDelivery())
		g.requireNextDelivery("retrying", 3)
	})
}

func TestNackAcceptsListedTokensOfRetryingAndInFlightMessagesTogether(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		g := tp.createGroup()
		published := tp.publish(newNumberedMessages(20, withKeyCount(20))...)
		g.retryAfter(longDelay, g.pull(20)[:10]...)
		g.nack(reject, mapSlice(g.listUnsettled(), (*pb.Unsettled).GetDelivery)...)
		require.Equal(t, groupCounts{dead: 20}, g.getCounts())
		require.ElementsMatch(t, published, getIDs(g.listDeadDeliveries()))
	})
}
