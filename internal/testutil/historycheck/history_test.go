package historycheck

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

// historyBuilder builds a history with a fake clock that advances 1 ms for each event.
type historyBuilder struct {
	*History
	now      time.Time
	messages map[MessageRef]*leatv1.Delivery
	final    FinalState
}

func newHistoryBuilder(groups ...string) *historyBuilder {
	return &historyBuilder{
		History:  New(groups...),
		now:      time.Unix(1_800_000_000, 0),
		messages: map[MessageRef]*leatv1.Delivery{},
	}
}

func (h *historyBuilder) advanceClock(duration time.Duration) time.Time {
	h.now = h.now.Add(duration)
	return h.now
}

func (h *historyBuilder) nextTimestamp() time.Time { return h.advanceClock(time.Millisecond) }

func (h *historyBuilder) sendCall(specs ...MessageSpec) []MessageRef {
	call := h.BeginPublish(h.nextTimestamp(), specs)
	refs := make([]MessageRef, len(specs))
	for i, spec := range specs {
		ref := MessageRef{Call: call, Index: uint32(i)}
		h.messages[ref] = &leatv1.Delivery{Id: fmt.Sprint(ref), Key: spec.Key, Data: NewPayload(ref)}
		refs[i] = ref
	}
	return refs
}

func (h *historyBuilder) recordResult(outcome Outcome, refs ...MessageRef) {
	var ids []string
	for _, ref := range refs {
		if outcome == Confirmed {
			ids = append(ids, h.messages[ref].GetId())
		}
	}
	h.RecordPublishResult(h.nextTimestamp(), refs[0].Call, outcome, ids)
}

func (h *historyBuilder) publishMessage(outcome Outcome, spec MessageSpec) MessageRef {
	ref := h.sendCall(spec)[0]
	h.recordResult(outcome, ref)
	return ref
}

func (h *historyBuilder) observeEvents(ref MessageRef, events ...Event) {
	for _, event := range events {
		h.Observe(NewObservation(h.nextTimestamp(), event, 0, h.messages[ref]))
	}
}

func (h *historyBuilder) deliverAndAck(refs ...MessageRef) {
	for _, ref := range refs {
		h.observeEvents(ref, Delivered, Acking)
	}
}

func (h *historyBuilder) addFault(kind FaultKind) {
	endFault := h.BeginFault(h.nextTimestamp(), kind)
	endFault(h.nextTimestamp())
}

var (
	plain   = MessageSpec{}
	keyed   = MessageSpec{Key: "k"}
	delayed = MessageSpec{Key: "k", Delay: time.Second}
)

// retryWithNewID adds a call that is delivered, retried after a fault, and delivered with another id.
func retryWithNewID(h *historyBuilder, kind FaultKind) {
	a := h.publishMessage(Unknown, plain)
	h.deliverAndAck(a)
	h.addFault(kind)
	h.messages[a].Id = "other"
	h.recordResult(Confirmed, a)
	h.deliverAndAck(a)
}

// cancelWithNewID adds a delayed call that is delivered, retried after a fault, and cancelled by another id.
func cancelWithNewID(h *historyBuilder, kind FaultKind) {
	a := h.publishMessage(Unknown, delayed)
	h.advanceClock(time.Second)
	h.deliverAndAck(a)
	h.addFault(kind)
	h.messages[a].Id = "other"
	h.recordResult(Confirmed, a)
	h.RecordCancelResult(a, Confirmed)
}

var checkCases = []struct {
	name         string
	expectedRule Rule
	build        func(h *historyBuilder)
}{
	{"confirmed message is never delivered", Lost, func(h *historyBuilder) {
		h.publishMessage(Confirmed, plain)
	}},
	{"message is lost during a failover", Lost, func(h *historyBuilder) {
		h.publishMessage(Confirmed, plain)
		h.addFault(Failover)
	}},
	{"unsettled message is never redelivered", Lost, func(h *historyBuilder) {
		h.observeEvents(h.publishMessage(Confirmed, plain), Delivered)
	}},
	{"nacked message is never redelivered", Lost, func(h *historyBuilder) {
		h.observeEvents(h.publishMessage(Confirmed, plain), Delivered, Requeuing)
	}},
	{"rejected message is not listed as a dead letter", Lost, func(h *historyBuilder) {
		h.observeEvents(h.publishMessage(Confirmed, plain), Delivered, Rejecting)
	}},
	{"redriven message is never delivered", Lost, func(h *historyBuilder) {
		h.observeEvents(h.publishMessage(Confirmed, plain), Delivered, Rejecting, Redriving)
	}},
	{"message that Cancel did not list is never delivered", Lost, func(h *historyBuilder) {
		h.RecordCancelResult(h.publishMessage(Confirmed, delayed), Rejected)
	}},
	{"dead letter has no observed delivery", "", func(h *historyBuilder) {
		h.observeEvents(h.publishMessage(Confirmed, plain), LeftDead)
	}},
	{"publish with an unknown outcome may be delivered or not", "", func(h *historyBuilder) {
		h.publishMessage(Unknown, plain)
		h.deliverAndAck(h.publishMessage(Unknown, plain))
	}},

	{"payload is altered", NeverPublished, func(h *historyBuilder) {
		a := h.publishMessage(Unknown, plain)
		h.messages[a].Data[20]++
		h.deliverAndAck(a)
	}},
	{"key is altered", NeverPublished, func(h *historyBuilder) {
		a := h.publishMessage(Unknown, keyed)
		h.messages[a].Key = "other"
		h.deliverAndAck(a)
	}},
	{"delivery matches no publish call", NeverPublished, func(h *historyBuilder) {
		delivery := &leatv1.Delivery{Data: NewPayload(MessageRef{Call: 7})}
		h.Observe(NewObservation(h.nextTimestamp(), Delivered, 0, delivery))
	}},
	{"rejected publish is delivered", RejectedDelivered, func(h *historyBuilder) {
		h.deliverAndAck(h.publishMessage(Rejected, plain))
	}},
	{"rejected retry follows an attempt with an unknown outcome", "", func(h *historyBuilder) {
		a := h.publishMessage(Unknown, plain)
		h.recordResult(Rejected, a)
		h.deliverAndAck(a)
	}},
	{"cancelled message is delivered", CancelledDelivered, func(h *historyBuilder) {
		a := h.publishMessage(Confirmed, delayed)
		h.RecordCancelResult(a, Confirmed)
		h.advanceClock(time.Second)
		h.deliverAndAck(a)
	}},
	{"Cancel follows an attempt that a failover rolled back", "", func(h *historyBuilder) {
		cancelWithNewID(h, Failover)
	}},
	{"Cancel misses a duplicate", StoredTwice, func(h *historyBuilder) {
		cancelWithNewID(h, Disruption)
	}},
	{"Cancel with an unknown outcome may take effect or not", "", func(h *historyBuilder) {
		a, b := h.publishMessage(Confirmed, delayed), h.publishMessage(Confirmed, delayed)
		h.RecordCancelResult(a, Unknown)
		h.RecordCancelResult(b, Unknown)
		h.advanceClock(time.Second)
		h.deliverAndAck(b)
	}},

	{"two calls are reordered", OutOfOrder, func(h *historyBuilder) {
		a, b := h.publishMessage(Confirmed, keyed), h.publishMessage(Confirmed, keyed)
		h.addFault(Failover)
		h.deliverAndAck(b, a)
	}},
	{"two messages of one call are reordered", OutOfOrder, func(h *historyBuilder) {
		refs := h.sendCall(keyed, keyed)
		h.recordResult(Confirmed, refs...)
		h.deliverAndAck(refs[1], refs[0])
	}},
	{"reordered messages have a concurrent one between them", OutOfOrder, func(h *historyBuilder) {
		between := h.publishMessage(Unknown, keyed)
		a, b := h.publishMessage(Confirmed, keyed), h.publishMessage(Confirmed, keyed)
		h.deliverAndAck(b, between, a)
	}},
	{"delayed message overtakes one stored before its due time", OutOfOrder, func(h *historyBuilder) {
		later, a := h.publishMessage(Confirmed, delayed), h.publishMessage(Confirmed, keyed)
		h.advanceClock(time.Second)
		h.deliverAndAck(later, a)
	}},
	{"delayed message enters its key queue at its due time", "", func(h *historyBuilder) {
		later, a := h.publishMessage(Confirmed, delayed), h.publishMessage(Confirmed, keyed)
		h.advanceClock(time.Second)
		h.deliverAndAck(a, later)
	}},
	{"concurrent calls are delivered in either order", "", func(h *historyBuilder) {
		a, b := h.sendCall(keyed)[0], h.sendCall(keyed)[0]
		h.recordResult(Confirmed, a)
		h.recordResult(Confirmed, b)
		h.deliverAndAck(b, a)
	}},
	{"publish with an unknown outcome is stored late", "", func(h *historyBuilder) {
		a, b := h.publishMessage(Unknown, keyed), h.publishMessage(Confirmed, keyed)
		h.deliverAndAck(b, a)
	}},
	{"each key and priority has its own order", "", func(h *historyBuilder) {
		a := h.publishMessage(Confirmed, keyed)
		b := h.publishMessage(Confirmed, MessageSpec{Key: "k", Priority: leatv1.Priority_PRIORITY_HIGH})
		c := h.publishMessage(Confirmed, MessageSpec{Key: "other"})
		h.deliverAndAck(c, b, a)
	}},
	{"redriven message re-enters at the tail", "", func(h *historyBuilder) {
		a, b := h.publishMessage(Confirmed, keyed), h.publishMessage(Confirmed, keyed)
		h.observeEvents(a, Redriving)
		h.deliverAndAck(b, a)
	}},
	{"message overtakes a retry", KeyLockViolated, func(h *historyBuilder) {
		a, b := h.publishMessage(Confirmed, keyed), h.publishMessage(Confirmed, keyed)
		h.observeEvents(a, Delivered, Requeuing)
		h.addFault(Disruption)
		h.deliverAndAck(b, a)
	}},
	{"dead letter releases its key lock", "", func(h *historyBuilder) {
		a, b := h.publishMessage(Confirmed, keyed), h.publishMessage(Confirmed, keyed)
		h.observeEvents(a, Delivered, Requeuing)
		h.deliverAndAck(b)
		h.observeEvents(a, Redriving)
		h.deliverAndAck(a)
	}},
	{"failover rolls back Acks and redelivers in order", "", func(h *historyBuilder) {
		a, b := h.publishMessage(Confirmed, keyed), h.publishMessage(Confirmed, keyed)
		h.deliverAndAck(a, b)
		h.addFault(Failover)
		h.deliverAndAck(a, b)
	}},

	{"delayed message is delivered early", DeliveredEarly, func(h *historyBuilder) {
		a := h.publishMessage(Confirmed, delayed)
		h.advanceClock(990 * time.Millisecond)
		h.deliverAndAck(a)
	}},

	{"retried call returns another id", StoredTwice, func(h *historyBuilder) {
		a := h.publishMessage(Confirmed, plain)
		h.deliverAndAck(a)
		h.messages[a].Id = "other"
		h.recordResult(Confirmed, a)
	}},
	{"delivered id differs from the confirmed id", StoredTwice, func(h *historyBuilder) {
		a := h.publishMessage(Confirmed, plain)
		h.messages[a].Id = "other"
		h.deliverAndAck(a)
	}},
	{"retry is stored again after a crash", StoredTwice, func(h *historyBuilder) {
		retryWithNewID(h, Disruption)
	}},
	{"retry is stored again after a rollback", "", func(h *historyBuilder) {
		retryWithNewID(h, Failover)
	}},
	{"broker resends a write during a failover", StoredTwice, func(h *historyBuilder) {
		a := h.publishMessage(Unknown, plain)
		h.deliverAndAck(a)
		h.addFault(Failover)
		h.messages[a].Id = "other"
		h.deliverAndAck(a)
	}},

	{"acknowledged message is redelivered", DuplicateDelivery, func(h *historyBuilder) {
		a := h.publishMessage(Confirmed, plain)
		h.deliverAndAck(a, a)
	}},
	{"redelivery is outside every fault window", DuplicateDelivery, func(h *historyBuilder) {
		h.addFault(Disruption)
		h.advanceClock(time.Minute)
		a := h.publishMessage(Confirmed, plain)
		h.deliverAndAck(a, a)
		h.advanceClock(time.Second)
		h.addFault(Disruption)
	}},
	{"redelivery follows a Nack", "", func(h *historyBuilder) {
		h.observeEvents(h.publishMessage(Confirmed, plain), Delivered, Requeuing, Delivered, Acking)
	}},

	{"count is positive", NonzeroCount, func(h *historyBuilder) {
		h.final.Counts = map[string]int64{"ready": 0, "in_flight": 1}
	}},
	{"count is negative", NonzeroCount, func(h *historyBuilder) {
		h.final.Counts = map[string]int64{"ready": -1}
	}},
	{"Redis key remains after DeleteTopic", LeakedRedisKey, func(h *historyBuilder) {
		h.final.LeakedRedisKeys = []string{"leat:{a}:log"}
	}},
}

func TestCheckReportsOnlyTheViolatedRule(t *testing.T) {
	for _, tt := range checkCases {
		t.Run(tt.name, func(t *testing.T) {
			h := newHistoryBuilder("g")
			tt.build(h)
			report := h.Check(h.final)
			if tt.expectedRule == "" {
				require.Empty(t, report.Violations)
				require.NoError(t, report.Err())
				return
			}
			require.Equal(t, []Rule{tt.expectedRule}, slices.Collect(maps.Keys(report.Violations)), report.Err())
			require.Error(t, report.Err())
		})
	}
}

func TestCheckRequiresDeliveryToEveryGroup(t *testing.T) {
	h := newHistoryBuilder("acked", "undelivered")
	h.deliverAndAck(h.publishMessage(Confirmed, plain))
	report := h.Check(h.final)
	require.EqualValues(t, 1, report.Acked)
	require.EqualValues(t, 1, report.Violations[Lost].Count)
}

func TestHistoryOfTenMillionMessagesInTwoGroupsFitsInOneGiB(t *testing.T) {
	const sampleCount, targetCount = 100_000, 10_000_000
	var before, after runtime.MemStats
	specs := slices.Repeat([]MessageSpec{keyed}, 100)
	runtime.ReadMemStats(&before)
	history := New("a", "b")
	for range sampleCount / len(specs) {
		history.BeginPublish(time.Now(), specs)
	}
	runtime.ReadMemStats(&after)
	projectedBytes := (after.TotalAlloc - before.TotalAlloc) * (targetCount / sampleCount)
	require.LessOrEqual(t, projectedBytes, uint64(1<<30))
}
