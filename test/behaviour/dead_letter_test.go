package behaviour

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	pb "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/wait"
)

func TestNackRejectCreatesDeadLetterWithReason(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		tp.publish(newMessage("bad"))
		g := tp.createGroup()
		d, start := g.requireNextDelivery("bad", 1), tp.createTimeBarrier()
		g.nack(reject, d)
		g.waitForCounts(groupCounts{dead: 1})
		deadLetter := g.listDeadLetters()[0]
		require.Equal(t, nackReason, deadLetter.GetReason())
		require.EqualValues(t, 1, deadLetter.GetDelivery().GetAttempt())
		require.WithinRange(t, deadLetter.GetDeadTime().AsTime(), start, tp.createTimeBarrier())
		require.EqualValues(t, 1, g.getStats().GetDeadLettered())
		g.requireNoDelivery()
	})
}

func TestNackOfLastAttemptCreatesDeadLetter(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		tp.publish(newMessage("bad"))
		g := tp.createGroup(minimalBackoff)
		for attempt := range int32(10) {
			g.nack(retry, g.requireNextDelivery("bad", attempt+1))
		}
		g.waitForCounts(groupCounts{dead: 1})
		deadLetter := g.listDeadLetters()[0]
		require.Contains(t, deadLetter.GetReason(), nackReason)
		require.EqualValues(t, 10, deadLetter.GetDelivery().GetAttempt())
		require.EqualValues(t, 9, g.getStats().GetRetried())
	})
}

func TestNackTruncatesReasonAtRuneBoundary(t *testing.T) {
	tp := newTopic(t)
	tp.publish(newMessage("bad"))
	g := tp.createGroup()
	g.nackWithRequest(&pb.NackRequest{Action: reject, Reason: strings.Repeat("語", 2*kib)}, g.pull(1)...)
	require.Equal(t, strings.Repeat("語", 4*kib/3), g.listDeadLetters()[0].GetReason())
}

func TestRedriveAffectsOnlyItsGroup(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		published := tp.publish(newMessage("bad"))
		g, otherGroup := tp.createGroup(minimalBackoff), tp.createGroup()
		follower := tp.follow(&pb.SubscribeRequest{})
		follower.receive(1)
		otherGroup.consume(1)
		g.nack(retry, g.requireNextDelivery("bad", 1))
		g.nack(reject, g.requireNextDelivery("bad", 2))

		waiting := g.subscribeWithWindow(1)
		require.EqualValues(t, 1, g.redrive())
		redelivered := waiting.receive(1)
		require.Equal(t, published, getIDs(redelivered))
		require.EqualValues(t, 1, redelivered[0].GetAttempt())
		g.waitForCounts(groupCounts{inFlight: 1})
		otherGroup.requireNoDelivery()
		require.EqualValues(t, 1, tp.getStoredCount())
		tp.requireCaughtUp(follower)
	})
}

func TestRedriveAndDeleteDeadLettersByIDOrAll(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		deadIDs := tp.publish(newNumberedMessages(1200, withKeyCount(1200))...)
		g := tp.createGroup()
		g.nack(reject, g.pull(len(deadIDs))...)
		readyID := tp.publish(newMessage("alive"))[0]

		require.EqualValues(t, 2, g.redrive(deadIDs[0], deadIDs[1], deadIDs[1], readyID))
		require.EqualValues(t, 3, g.deleteDeadLetters(deadIDs[1], deadIDs[2], deadIDs[3], deadIDs[4], readyID))
		g.waitForCounts(groupCounts{ready: 3, dead: 1195})
		require.ElementsMatch(t, []string{deadIDs[0], deadIDs[1], readyID}, getIDs(g.consume(3)))

		require.EqualValues(t, 1195, g.redrive())
		g.nack(reject, g.pull(1195)...)
		require.EqualValues(t, 1195, g.deleteDeadLetters())
		g.waitForCounts(groupCounts{})
		require.Zero(t, g.redrive())
	})
}

func TestRedriveAllTerminatesWhileMessagesKeepFailing(t *testing.T) {
	tp := newTopic(t)
	tp.publish(newNumberedMessages(3000)...)
	g := tp.createGroup(withMaxAttempts(1))
	g.startWorker(g.subscribeWithWindow(1000), &deliveryRecorder{}, func(*pb.Delivery) bool { return true })
	g.waitForCounts(groupCounts{dead: 3000})
	require.EqualValues(t, 3000, g.redrive())
}

func TestListDeadLettersReturnsOldestFirst(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		tp.publish(newNumberedMessages(20, withKeyCount(20))...)
		g := tp.createGroup()
		inFlight := g.pull(20)
		slices.Reverse(inFlight)
		for _, d := range inFlight {
			g.nack(reject, d)
			tp.createTimeBarrier()
		}
		require.Equal(t, getIDs(inFlight), getIDs(g.listDeadDeliveries()))
	})
}

func TestFailedMessagesSurviveLogTrimming(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		g := tp.createGroup()
		tp.publish(newKeyedMessage("a", "dead"), newKeyedMessage("b", "retrying"))
		for _, d := range g.pull(2) {
			if getPayload(d) == "dead" {
				g.nack(reject, d)
			} else {
				g.retryAfter(longDelay, d)
			}
		}
		wait.UntilEqual(t, 0, tp.getStoredCount)
		require.Equal(t, "retrying", getPayload(g.listUnsettled()[0].GetDelivery()))
		require.Equal(t, "dead", getPayload(tp.getMessage(g.listDeadDeliveries()[0].GetId()).GetMessage()))
		g.redrive()
		g.requireNextDelivery("dead", 1)
	}, noRetention)
}

func TestUndecodableEntryBecomesDeadLetterWithoutBlockingGroup(t *testing.T) {
	t.Parallel()
	for name, corrupt := range map[string]func(header, payload string) []any{
		"not a packed entry": func(_, _ string) []any { return []any{"some", "field"} },
		"truncated packed entry": func(header, payload string) []any {
			return []any{"h", header, "p", payload[:len(payload)/2]}
		},
	} {
		t.Run(name, func(t *testing.T) {
			tp := newTopic(t).configure(packed.newConfig())
			g := tp.createGroup()
			valid := tp.publish(newNumberedMessages(50)...)
			log := externalStream{t, tp.cluster.redis.Client(), tp.getLogKey()}
			validFields := log.listEntries()[0].Values
			log.add(corrupt(fmt.Sprint(validFields["h"]), fmt.Sprint(validFields["p"]))...)
			valid = append(valid, tp.publish(newMessage("after"))...)

			require.ElementsMatch(t, valid, getIDs(g.consume(len(valid))))
			g.requireNoDelivery()
			wait.Until(t, "only dead letters remain", func() bool {
				counts := g.getCounts()
				return counts.dead > 0 && counts == groupCounts{dead: counts.dead}
			})
			require.Contains(t, g.listDeadLetters()[0].GetReason(), "decode")
			require.Subset(t, getIDs(tp.listMessages(&pb.ListMessagesRequest{})), valid)

			follower := tp.follow(&pb.SubscribeRequest{})
			follower.receive(50)
			follower.requireNotice(pb.Notice_NOTICE_GAP)
			require.Equal(t, []string{"after"}, getPayloads(follower.receiveSkippingGaps(1)))
		})
	}
}
