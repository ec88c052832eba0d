package store

import (
	"flag"
	"fmt"
	"log"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/ident"
	_ "github.com/leatmq/leat/internal/testutil/rapidseed"
)

const (
	stateReady    = leatv1.MessageState_MESSAGE_STATE_READY
	stateInFlight = leatv1.MessageState_MESSAGE_STATE_IN_FLIGHT
	stateRetrying = leatv1.MessageState_MESSAGE_STATE_RETRYING
	stateDead     = leatv1.MessageState_MESSAGE_STATE_DEAD
	stateDone     = leatv1.MessageState_MESSAGE_STATE_DONE

	modelDelay = time.Second
)

func TestMain(m *testing.M) {
	// The command line is parsed later, and overrides this default.
	if err := flag.Set("rapid.checks", "20"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

// Failed messages are stored both as copies and in the log, as when Redis is at times near its maxmemory. To run other
// sequences: go test -run RandomOperations -rapid.seed=0 -rapid.checks=1000
func TestStoreKeepsInvariantsUnderRandomOperations(t *testing.T) {
	t.Parallel()
	for _, isPlain := range []bool{false, true} {
		for _, isLossy := range []bool{false, true} {
			t.Run(fmt.Sprintf("plain=%t,lossy=%t", isPlain, isLossy), func(t *testing.T) {
				t.Parallel()
				server := startServer(t)
				rapid.Check(t, func(t *rapid.T) { runRandomOperations(t, server, isPlain, isLossy) })
			})
		}
	}
}

// modelMessage is the expected state of a message in a group.
type modelMessage struct {
	payload, key string
	priority     ident.Priority
	state        leatv1.MessageState
	failureCount int32
	// isRedriven exempts it from the publish order of its key.
	isRedriven bool
	latest     delivery
}

func (m *modelMessage) redrive() {
	m.state = stateReady
	m.failureCount = 0
	m.isRedriven = true
}

// model is the expected state of a group. A lossy one also seeks backward and drops the oldest data, and so predicts
// neither states nor counts.
type model struct {
	*fixture
	isLossy           bool
	messages, delayed []*modelMessage
	inFlight          []delivery
	// failed are the deliveries that have ended without an ack.
	failed       []delivery
	payloadsByID map[ident.ID]string
	payloadCount int
}

func runRandomOperations(t *rapid.T, server *testServer, isPlain, isLossy bool) {
	config := newPartitionConfig(isPlain)
	if isLossy {
		config.Limits.DropOldest = true
		config.Limits.MaxBytes = drawOne[int64](t, "max bytes", 1500, 4000, 1<<20)
		config.Limits.Retention = drawOne[int64](t, "retention", 0, NoLimit)
	}
	m := &model{fixture: server.newFixture(t, config), isLossy: isLossy, payloadsByID: map[ident.ID]string{}}
	operations := []func(*rapid.T){
		m.fetchSome, m.fetchSome, m.fetchSome, m.settleSome, m.settleSome, m.settleSome, m.settleSome, m.publishSome,
		m.publishSome, m.redriveSome, m.redriveSome, m.publishWithDelay, m.passDelay, m.ackLate, m.seek,
		func(*rapid.T) { m.trim() },
	}
	m.publishSome(t)
	for range 30 {
		drawOne(t, "operation", operations...)(t)
		m.requireInvariants()
		m.requireExpectedState(t)
	}
	m.drain(t)
	require.NoError(t, m.store.DropPartition(m.ctx, m.partition))
	require.Empty(t, m.client.Keys(m.ctx, m.partition.prefix+"*").Val())
}

// drawOne hashes its draw, because rapid prefers small numbers.
func drawOne[T any](t *rapid.T, label string, choices ...T) T {
	const goldenRatio = 0x9E3779B97F4A7C15
	return choices[(rapid.Uint64().Draw(t, label)*goldenRatio>>32)%uint64(len(choices))]
}

func (m *model) newMessage(t *rapid.T, priority ident.Priority) *modelMessage {
	m.payloadCount++
	key := drawOne(t, "key", "", "", "a", "b", "c")
	return &modelMessage{payload: strconv.Itoa(m.payloadCount), key: key, priority: priority, state: stateReady}
}

func (m *model) find(d delivery) *modelMessage {
	return m.messages[slices.IndexFunc(m.messages, func(e *modelMessage) bool { return e.payload == string(d.Data) })]
}

func (m *model) listPayloads(states ...leatv1.MessageState) (payloads []string) {
	for _, message := range m.messages {
		if slices.Contains(states, message.state) {
			payloads = append(payloads, message.payload)
		}
	}
	return payloads
}

func (m *model) publishSome(t *rapid.T) {
	priority := drawOne(t, "priority", ident.Normal, ident.Normal, ident.High)
	packs := make([][]*leatv1.Message, drawOne(t, "packs", 1, 2, 3))
	for i := range packs {
		for range drawOne(t, "pack size", 1, 1, 2, 4) {
			message := m.newMessage(t, priority)
			m.messages = append(m.messages, message)
			packs[i] = append(packs[i], newMessages(message.key, message.payload)...)
		}
	}
	outcome := m.write(m.newWrite(priority, packs...)).Outcome
	// The references of pending batches cannot be dropped.
	require.True(t, outcome == Stored || (m.isLossy && outcome == Full), outcome)
}

func (m *model) publishWithDelay(t *rapid.T) {
	if m.isLossy && m.getPartitionStats().GetStoredBytes() > m.partition.Limits.MaxBytes/2 {
		return
	}
	message := m.newMessage(t, ident.Normal)
	m.payloadsByID[m.publishDelayed(modelDelay, message.key, message.payload)] = message.payload
	m.delayed = append(m.delayed, message)
}

// passDelay makes every delayed message and retry due.
func (m *model) passDelay(*rapid.T) {
	m.advanceClock(2 * modelDelay)
	m.promoteDelayed()
	m.messages = append(m.messages, m.delayed...)
	m.delayed = nil
	for _, message := range m.messages {
		if message.state == stateRetrying {
			message.state = stateReady
		}
	}
	m.findExpiredLeases()
}

func (m *model) fetchSome(t *rapid.T) {
	m.fetchAndVerify(t, drawOne(t, "consumer", firstConsumer, secondConsumer), drawOne(t, "credit", 1, 3, 20, 20))
}

func (m *model) fetchAndVerify(t *rapid.T, consumer Consumer, credit int) int {
	deliveries := m.fetchFor(consumer, credit)
	for _, d := range deliveries {
		if d.Record == nil {
			require.True(t, m.isLossy, "the content of %+v is missing", d.token)
			m.complete(Dropped, d)
			continue
		}
		if payload, isKnown := m.payloadsByID[d.ID]; isKnown {
			require.Equal(t, payload, string(d.Data), "payload of %s", d.ID)
		}
		m.payloadsByID[d.ID] = string(d.Data)
		message := m.find(d)
		if !m.isLossy {
			m.requireDeliverable(t, message)
			require.Equal(t, message.failureCount+1, d.token.Attempt, "attempt of %s", message.payload)
		}
		message.state = stateInFlight
		message.latest = d
		m.inFlight = append(m.inFlight, d)
	}
	return len(deliveries)
}

func (m *model) requireDeliverable(t *rapid.T, message *modelMessage) {
	require.Equal(t, stateReady, message.state, "state of %s", message.payload)
	isEarlier := true
	for _, other := range m.messages {
		isEarlier = isEarlier && other != message
		if other == message || message.key == "" || other.key != message.key || other.priority != message.priority {
			continue
		}
		precedes := other.state == stateReady && isEarlier && !other.isRedriven && !message.isRedriven
		require.False(t, precedes || other.state == stateInFlight || other.state == stateRetrying,
			"%s was delivered while %s of the same key is %s", message.payload, other.payload, other.state)
	}
}

func (m *model) settleSome(t *rapid.T) {
	if m.isLossy { // Drop the deliveries that an eviction has ended.
		isCurrent, err := m.store.Extend(m.ctx, m.group, getTokens(m.inFlight...), 0)
		require.NoError(t, err)
		for i := len(isCurrent) - 1; i >= 0; i-- {
			if !isCurrent[i] {
				m.inFlight = slices.Delete(m.inFlight, i, i+1)
			}
		}
	}
	if len(m.inFlight) == 0 {
		return
	}
	first := rapid.IntRange(0, len(m.inFlight)-1).Draw(t, "first")
	end := min(first+drawOne(t, "count", 1, 2, 5), len(m.inFlight))
	deliveries := slices.Clone(m.inFlight[first:end])
	m.inFlight = slices.Delete(m.inFlight, first, end)

	state, spentCount := drawOne(t, "state", stateDone, stateReady, stateRetrying, stateDead, stateDead), int32(1)
	switch {
	case state == stateDone:
		m.complete(Acked, deliveries...)
	case state == stateReady && rapid.Bool().Draw(t, "release"):
		_, err := m.store.Release(m.ctx, m.group, getTokens(deliveries...), true)
		require.NoError(t, err)
		spentCount = 0
	default:
		decision := RetryDecision{IsDead: state == stateDead}
		decision.Isolation = drawOne(t, "isolation", NotCandidate, NotCandidate, PoisonCandidate, Isolated)
		if state == stateRetrying {
			decision.Delay = modelDelay
		}
		m.fail(drawOne(t, "storage", inLog, inLog, asCopy), decision, deliveries...)
	}
	for _, d := range deliveries {
		m.find(d).state = state
		m.find(d).failureCount += spentCount
	}
	if state != stateDone {
		m.failed = append(m.failed, deliveries...)
	}
}

// ackLate acknowledges a delivery that has failed. The message may be in flight again only in a lossy model.
func (m *model) ackLate(t *rapid.T) {
	if len(m.failed) == 0 {
		return
	}
	d := drawOne(t, "failed delivery", m.failed...)
	message := m.find(d)
	if m.isLossy {
		m.complete(Acked, d)
		m.requireInvariants()
		// A later delivery of the message can now only be acknowledged.
		m.complete(Acked, m.inFlight...)
		m.inFlight = nil
	} else if !message.isRedriven && (message.state == stateReady || message.state == stateRetrying) {
		m.complete(Acked, d)
		message.state = stateDone
	}
}

func (m *model) redriveSome(t *rapid.T) {
	var dead []delivery
	for _, message := range m.messages {
		if message.state == stateDead {
			dead = append(dead, message.latest)
		}
	}
	if len(dead) == 0 {
		return
	}
	var selected []delivery
	if rapid.Bool().Draw(t, "by id") {
		dead = rapid.Permutation(dead).Draw(t, "order")[:min(len(dead), drawOne(t, "count", 1, 3))]
		selected = dead
	}
	count := drawOne(t, "redrive", m.redrive, m.redrivePastMaxMemory)(selected...)
	require.True(t, m.isLossy || count == len(dead), "redrove %d of %d", count, len(dead))
	for _, d := range dead {
		m.find(d).redrive()
	}
}

func (m *model) seek(t *rapid.T) {
	if drawOne(t, "skip", true, true, false) {
		return
	}
	target := Latest
	if m.isLossy {
		target = drawOne(t, "target", Earliest, Earliest, Latest)
	}
	require.NoError(t, m.store.Seek(m.ctx, m.group, target))
	m.inFlight = nil
	for _, message := range m.messages {
		if message.state != stateDead {
			message.state = stateDone
		}
	}
}

func (m *model) requireExpectedState(t *rapid.T) {
	counts, dead, unsettled := m.getCounts(), m.listDeadLetters(), m.listUnsettled(1000)
	if m.isLossy {
		require.LessOrEqual(t, int64(len(dead)), counts.dead)
		return
	}
	require.ElementsMatch(t, m.listPayloads(stateDead), dead, "dead letters")
	require.ElementsMatch(t, m.listPayloads(stateInFlight, stateRetrying), unsettled, "unsettled messages")
	require.Len(t, m.listPayloads(stateDead), int(counts.dead))
	require.Len(t, m.listPayloads(stateInFlight), int(counts.inFlight))
	require.Len(t, m.listPayloads(stateReady, stateRetrying), int(counts.ready+counts.retrying))
	if message := drawOne(t, "inspected", m.messages...); message.latest.Record != nil && !message.latest.ID.Delayed {
		require.Equal(t, message.state, m.getMessageStatus(message.latest.ID).GetState(), message.payload)
	}
}

// drain requires that every message can be processed, and that nothing then remains stored.
func (m *model) drain(t *rapid.T) {
	m.passDelay(t)
	m.redrive()
	for _, message := range m.messages {
		if message.state == stateDead {
			message.redrive()
		}
	}
	for hasMore := true; hasMore; hasMore = m.fetchAndVerify(t, firstConsumer, 1000) > 0 {
		m.complete(Acked, m.inFlight...)
		for _, d := range m.inFlight {
			m.find(d).state = stateDone
		}
		m.inFlight = nil
	}
	m.requireInvariants()
	require.Zero(t, m.getCounts())
	if !m.isLossy {
		require.Len(t, m.listPayloads(stateDone), len(m.messages))
	}
	m.partition.Limits.Retention = 0
	m.trim()
	require.Zero(t, m.getPartitionStats().GetStoredBytes())
}
