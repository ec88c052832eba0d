package behaviour

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"
	"pgregory.net/rapid"

	pb "github.com/leatmq/leat/gen/leat/v1"
	_ "github.com/leatmq/leat/internal/testutil/rapidseed"
	"github.com/leatmq/leat/internal/testutil/storecheck"
	"github.com/leatmq/leat/internal/testutil/wait"
)

// The seed is fixed. To run other sequences: go test -run Model -rapid.seed=0 -rapid.checks=1000
func TestModelMatchesBrokerForRandomOperations(t *testing.T) {
	t.Parallel()
	checker, err := storecheck.New(t.Context(), sharedCluster.redis)
	require.NoError(t, err)
	for _, variant := range allVariants {
		t.Run(variant.name, func(t *testing.T) {
			t.Parallel()
			rapid.Check(t, func(t *rapid.T) {
				dedup := &pb.TopicConfig{DedupWindow: durationpb.New(longDelay)}
				m := newModelRunner(sharedCluster.newTopicHandle(t).configure(variant.newConfig(), dedup), checker)
				actions := map[string]func(*rapid.T){
					"":                         m.requireMatchingCounts,
					"cancel":                   m.cancel,
					"publish with short delay": m.publishWithShortDelay,
					"reset":                    m.reset,
				}
				for name, action := range map[string]func(*groupPair, *rapid.T){
					"redrive":           (*groupPair).redrive,
					"extend":            (*groupPair).extend,
					"invalidated token": (*groupPair).useInvalidatedToken,
					"late ack":          (*groupPair).ackLate,
				} {
					actions[name] = m.onGroupPair(action)
				}
				for i := range 3 { // Give the common operations three times the weight.
					actions[fmt.Sprint("publish ", i)] = m.publish
					actions[fmt.Sprint("pull ", i)] = m.onGroupPair((*groupPair).pull)
					actions[fmt.Sprint("settle ", i)] = m.onGroupPair((*groupPair).settle)
				}
				t.Repeat(actions)
				m.drain(t)
			})
		})
	}
}

// modelRunner applies each operation to a real topic and to its model.
type modelRunner struct {
	topic      *topic
	model      *modelTopic
	groupPairs []*groupPair
	checker    *storecheck.Checker
}

// groupPair is a real group and its model.
type groupPair struct {
	actual      *group
	model       *modelGroup
	invalidated []*pb.Delivery // deliveries whose tokens must settle nothing
}

func newModelRunner(tp *topic, checker *storecheck.Checker) *modelRunner {
	m := &modelRunner{topic: tp, model: &modelTopic{firstIDs: map[[2]string]string{}}, checker: checker}
	for _, ignore := range []bool{false, true} {
		pair := &groupPair{
			actual: tp.createGroup(withMaxAttempts(modelAttempts), &pb.GroupConfig{IgnoreKeys: &ignore}),
			model:  &modelGroup{ignoresKeys: ignore},
		}
		m.groupPairs, m.model.groups = append(m.groupPairs, pair), append(m.model.groups, pair.model)
	}
	return m
}

func (m *modelRunner) onGroupPair(action func(*groupPair, *rapid.T)) func(*rapid.T) {
	return func(t *rapid.T) { action(m.groupPairs[drawChoice(t, "group", 0, 0, 0, 1)], t) }
}

// drawChoice draws one of choices, and skips the operation if choices is empty.
func drawChoice[T any](t *rapid.T, label string, choices ...T) T {
	if len(choices) == 0 {
		t.Skip("no " + label)
	}
	return choices[rapid.IntRange(0, len(choices)-1).Draw(t, label)]
}

func (m *modelRunner) drawMessage(t *rapid.T) *pb.Message {
	message := &pb.Message{
		Key:      drawChoice(t, "key", "a", "", "b", "c"),
		Priority: drawChoice(t, "priority", normal, normal, high, low),
	}
	if n := drawChoice(t, "idempotency key", 0, 0, 0, 1, 2); n > 0 {
		message.IdempotencyKey = fmt.Sprint(n)
	}
	message.Ttl = durationpb.New(drawChoice(t, "ttl", 0, 0, 0, longDelay, time.Millisecond))
	return message
}

func (m *modelRunner) publish(t *rapid.T) {
	messages := make([]*pb.Message, rapid.IntRange(1, 6).Draw(t, "messages"))
	for i := range messages {
		messages[i] = m.drawMessage(t)
		if drawChoice(t, "scheduled", false, false, false, true) {
			messages[i].Delay = durationpb.New(longDelay)
		}
	}
	m.publishMessages(t, messages...)
}

func (m *modelRunner) publishWithShortDelay(t *rapid.T) {
	message := m.drawMessage(t)
	message.Delay = durationpb.New(2 * clockResolution)
	m.publishMessages(t, message)
}

func (m *modelRunner) publishMessages(t *rapid.T, messages ...*pb.Message) {
	for i, result := range m.topic.publishForResults(messages...) {
		sent := messages[i]
		dedupKey := [2]string{sent.GetKey(), sent.GetIdempotencyKey()}
		first, isDuplicate := m.model.firstIDs[dedupKey]
		require.Equal(t, isDuplicate, result.GetDuplicate())
		if isDuplicate {
			require.Equal(t, first, result.GetId())
			continue
		}
		if sent.GetIdempotencyKey() != "" {
			m.model.firstIDs[dedupKey] = result.GetId()
		}
		message := modelMessage{
			id:       result.GetId(),
			key:      sent.GetKey(),
			priority: sent.GetPriority(),
			expired:  sent.GetTtl().AsDuration() == time.Millisecond,
		}
		t.Logf("stored %+v", message)
		if sent.GetDelay().AsDuration() == longDelay {
			m.model.scheduled = append(m.model.scheduled, message)
		} else {
			m.model.append(message)
		}
	}
	wait.UntilEqual(t, int64(len(m.model.log)), m.topic.getStoredCount)
	m.topic.createTimeBarrier() // Let the 1 ms TTLs elapse.
}

func (m *modelRunner) cancel(t *rapid.T) {
	ids := []string{drawChoice(t, "message", slices.Concat(m.model.scheduled, m.model.log)...).id}
	keys := drawChoice(t, "keys", nil, []string{"a"}, []string{"b", "c"})
	require.ElementsMatch(t, m.model.cancel(ids, keys), m.topic.cancel(ids, keys))
}

func (m *modelRunner) reset(t *rapid.T) {
	pair := drawChoice(t, "group", m.groupPairs...)
	switch drawChoice(t, "reset", "seek to the start", "seek to the end", "purge") {
	case "seek to the start":
		pair.actual.seek(earliest)
		pair.resetPending()
		for _, message := range m.model.log {
			pair.model.enqueue(message)
		}
	case "seek to the end":
		pair.actual.seek(latest)
		pair.resetPending()
	default:
		require.EqualValues(t, len(m.model.log)+len(m.model.scheduled), m.topic.purge())
		m.model.log, m.model.scheduled = nil, nil
		clear(m.model.firstIDs)
		for _, pair := range m.groupPairs {
			pair.resetPending()
			pair.model.dead = nil
		}
	}
}

func (m *modelRunner) requireMatchingCounts(t *rapid.T) {
	require.NoError(t, m.checker.CheckTopic(t.Context(), m.topic.cluster.namespace, m.topic.name))
	stats := m.topic.describe().GetStats()
	require.EqualValues(t, len(m.model.log), stats.GetMessages(), "messages")
	require.EqualValues(t, len(m.model.scheduled), stats.GetScheduled(), "scheduled")
	for _, pair := range m.groupPairs {
		expected, expiredCount := pair.model.getCounts()
		wait.UntilEqual(t, expected, func() groupCounts {
			actual := pair.actual.getCounts()
			actual.ready -= min(max(actual.ready-expected.ready, 0), expiredCount)
			return actual
		})
		require.Equal(t, pair.model.acked, pair.actual.getStats().GetAcked(), "acked")
	}
}

// drain acknowledges all remaining messages and requires that only dead letters remain.
func (m *modelRunner) drain(t *rapid.T) {
	for _, pair := range m.groupPairs {
		for {
			pair.pullAndVerify(t, 100)
			unsettled := slices.Concat(pair.model.filterByState(pb.MessageState_MESSAGE_STATE_IN_FLIGHT),
				pair.model.filterByState(pb.MessageState_MESSAGE_STATE_RETRYING))
			if len(unsettled) == 0 {
				break
			}
			pair.ack(unsettled...)
		}
		wait.UntilEqual(t, groupCounts{dead: int64(len(pair.model.dead))}, func() groupCounts {
			pair.pullAndVerify(t, 1) // A fetch removes expired messages.
			return pair.actual.getCounts()
		})
		require.ElementsMatch(t, mapSlice(pair.model.dead, func(m modelMessage) string { return m.id }),
			getIDs(pair.actual.listDeadDeliveries()))
	}
	m.topic.delete()
}

func (pair *groupPair) pull(t *rapid.T) { pair.pullAndVerify(t, rapid.IntRange(1, 8).Draw(t, "limit")) }

// pullAndVerify requires the group to deliver the model's deliverable messages, up to limit, and no others.
func (pair *groupPair) pullAndVerify(t *rapid.T, limit int) {
	deliverable := pair.model.findDeliverable()
	actual := pair.actual.pull(min(limit, len(deliverable)))
	if len(actual) < limit {
		require.Empty(t, getIDs(pair.actual.pullWithRequest(&pb.PullRequest{Wait: durationpb.New(0)})), "after %v",
			getIDs(actual))
	}
	for _, d := range actual {
		pending := deliverable[d.GetId()]
		require.NotNil(t, pending, "%s may not be delivered now", d.GetId())
		require.Equal(t, pending.failures+1, d.GetAttempt())
		require.Equal(t, pending.key, d.GetKey())
		pending.state, pending.delivery = pb.MessageState_MESSAGE_STATE_IN_FLIGHT, d
		delete(deliverable, d.GetId())
		t.Logf("received %s", d.GetId())
	}
}

func getLatestDeliveries(messages []*pendingMessage) []*pb.Delivery {
	return mapSlice(messages, func(p *pendingMessage) *pb.Delivery { return p.delivery })
}

func (pair *groupPair) ack(messages ...*pendingMessage) {
	pair.actual.ack(getLatestDeliveries(messages)...)
	for _, pending := range messages {
		pair.model.complete(pending)
		pair.model.acked++
		pair.invalidated = append(pair.invalidated, pending.delivery)
	}
}

func (pair *groupPair) settle(t *rapid.T) {
	inFlight := pair.model.filterByState(pb.MessageState_MESSAGE_STATE_IN_FLIGHT)
	messages := inFlight[slices.Index(inFlight, drawChoice(t, "delivery", inFlight...)):]
	messages = messages[:rapid.IntRange(1, len(messages)).Draw(t, "deliveries")]
	deliveries := getLatestDeliveries(messages)
	var outcome func(*pendingMessage)
	switch drawChoice(t, "outcome", "ack", "retry now", "retry later", "release", "reject") {
	case "ack":
		pair.ack(messages...)
		return
	case "retry now":
		pair.actual.retryAfter(0, deliveries...)
		outcome = func(p *pendingMessage) { pair.model.fail(p, pb.MessageState_MESSAGE_STATE_READY) }
	case "retry later":
		pair.actual.retryAfter(longDelay, deliveries...)
		outcome = func(p *pendingMessage) { pair.model.fail(p, pb.MessageState_MESSAGE_STATE_RETRYING) }
	case "release":
		pair.actual.nack(release, deliveries...)
		outcome = func(p *pendingMessage) { p.state = pb.MessageState_MESSAGE_STATE_READY }
	default:
		pair.actual.nack(reject, deliveries...)
		outcome = pair.model.deadLetter
	}
	for _, pending := range messages {
		outcome(pending)
	}
	pair.actual.requireStaleTokens(deliveries...)
}

func (pair *groupPair) extend(t *rapid.T) {
	pending := drawChoice(t, "delivery", pair.model.filterByState(pb.MessageState_MESSAGE_STATE_IN_FLIGHT)...)
	require.Empty(t,
		pair.actual.extendWithRequest(&pb.ExtendRequest{Duration: durationpb.New(longDelay)}, pending.delivery))
	require.Equal(t, pending.failures+1, pair.actual.getMessageStatus(pending.id).GetAttempt())
}

// ackLate acknowledges a delivery that has since been released or retried.
func (pair *groupPair) ackLate(t *rapid.T) {
	candidates := slices.DeleteFunc(slices.Clone(pair.model.pendingMessages), func(pending *pendingMessage) bool {
		return pending.delivery == nil || pending.state == pb.MessageState_MESSAGE_STATE_IN_FLIGHT
	})
	pair.ack(drawChoice(t, "pending message", candidates...))
}

func (pair *groupPair) useInvalidatedToken(t *rapid.T) {
	d := drawChoice(t, "token", pair.invalidated...)
	pair.actual.requireStaleTokens(d)
	pair.actual.ack(d)
}

func (pair *groupPair) redrive(t *rapid.T) {
	message := drawChoice(t, "dead letter", pair.model.dead...)
	if slices.ContainsFunc(pair.model.pendingMessages, func(p *pendingMessage) bool { return p.id == message.id }) {
		t.Skip("a seek has already requeued the message")
	}
	require.EqualValues(t, 1, pair.actual.redrive(message.id))
	pair.model.dead = slices.DeleteFunc(pair.model.dead, func(m modelMessage) bool { return m == message })
	pair.model.enqueue(message)
}

func (pair *groupPair) resetPending() {
	for _, pending := range pair.model.pendingMessages {
		if pending.delivery != nil {
			pair.invalidated = append(pair.invalidated, pending.delivery)
		}
	}
	pair.model.pendingMessages = nil
}
