package historycheck

import (
	"fmt"
	"time"
)

// FinalState is the state of the broker and of Redis after the topic has drained.
type FinalState struct {
	// Counts holds, by name, the counts that must be zero.
	Counts map[string]int64
	// LeakedRedisKeys lists the keys that remained after the topic was deleted.
	LeakedRedisKeys []string
}

// clockResolution is the precision with which Redis compares due times.
const clockResolution = time.Millisecond

// Check verifies every rule. The publishers must have stopped, and the groups must have drained.
func (h *History) Check(final FinalState) *Report {
	h.mu.Lock()
	defer h.mu.Unlock()
	report := &Report{FaultCount: len(h.faults), Violations: map[Rule]Violation{}}
	for _, observation := range h.unmatched {
		report.addViolation(NeverPublished, "id %s, key %q, in group %s at %s",
			observation.ID, observation.Key, h.groups[observation.Group], formatTime(observation.At.UnixNano()))
	}
	for callIndex, call := range h.calls {
		for index := range call.messages {
			ref := MessageRef{uint32(callIndex), uint32(index)}
			report.countMessage(call, &call.messages[index])
			h.checkID(report, ref)
			for group := range h.groups {
				h.checkDeliveries(report, ref, group)
			}
		}
	}
	for group := range h.groups {
		h.checkOrder(report, group)
	}
	for name, count := range final.Counts {
		if count != 0 {
			report.addViolation(NonzeroCount, "%s is %d", name, count)
		}
	}
	for _, key := range final.LeakedRedisKeys {
		report.addViolation(LeakedRedisKey, "%s", key)
	}
	return report
}

func (r *Report) countMessage(call *publishCall, msg *message) {
	incrementIf(&r.Confirmed, call.outcome == Confirmed)
	incrementIf(&r.Rejected, call.outcome == Rejected)
	incrementIf(&r.Unknown, call.outcome == Unknown)
	incrementIf(&r.Keyed, msg.keyQueueIndex != noKeyQueue)
	incrementIf(&r.Delayed, msg.delayMillis != 0)
	incrementIf(&r.Cancelled, msg.flags&cancelled != 0)
	incrementIf(&r.Resent, call.attemptCount > 1)
}

func incrementIf(total *int64, condition bool) {
	if condition {
		*total++
	}
}

func (h *History) checkID(report *Report, ref MessageRef) {
	call, msg := h.getMessage(ref)
	observedOtherID := msg.flags&observedIDConflict != 0 ||
		msg.observedIDHash != 0 && msg.confirmedIDHash != 0 && msg.observedIDHash != msg.confirmedIDHash
	if msg.flags&confirmedIDConflict != 0 || observedOtherID && !h.mayHaveRolledBack(call) {
		report.addViolation(StoredTwice, "%s", h.describeMessage(ref))
	}
}

// mayHaveRolledBack reports whether a failover may have rolled back an unconfirmed attempt of call
// after its delivery. The retry is then correctly stored with new ids.
func (h *History) mayHaveRolledBack(call *publishCall) bool {
	return call.attemptCount > 1 && call.unknownAttemptCount > 0 &&
		h.overlapsFault(Failover, call.startedAt, call.getLatestStoreTime())
}

func (h *History) checkDeliveries(report *Report, ref MessageRef, group int) {
	call, msg := h.getMessage(ref)
	state := h.getDeliveryState(ref, group)
	incrementIf(&report.Acked, state.acked)
	incrementIf(&report.Redriven, state.deadLetter&redriven != 0)
	incrementIf(&report.Dead, state.deadLetter&leftDead != 0)
	addViolation := func(rule Rule) { report.addViolation(rule, "%s", h.describeDelivery(ref, group)) }

	reachedGroup := state.firstDeliveredAt != 0 || state.deadLetter != 0
	isCancelled := msg.flags&cancelled != 0
	mustComplete := call.outcome == Confirmed && !isCancelled && (msg.flags&maybeCancelled == 0 || reachedGroup)
	// A Cancel applies to the confirmed id only. checkID covers the id of an earlier attempt.
	observedConfirmedID := msg.observedIDHash == msg.confirmedIDHash || msg.flags&observedIDConflict != 0
	switch {
	case reachedGroup && call.outcome == Rejected:
		addViolation(RejectedDelivered)
	case reachedGroup && isCancelled && observedConfirmedID:
		addViolation(CancelledDelivered)
	case mustComplete && !state.acked && state.deadLetter&leftDead == 0:
		addViolation(Lost)
	}
	if msg.delayMillis != 0 && state.firstDeliveredAt != 0 && state.firstDeliveredAt < h.getEarliestEnqueueTime(ref) {
		addViolation(DeliveredEarly)
	}
	if state.unrequestedCount > 1 {
		report.Duplicates += int64(state.unrequestedCount - 1)
		lastDeliveredAt := call.startedAt + millisToNanos(state.lastDeliveryMillis)
		if !h.overlapsFault(Disruption, state.firstDeliveredAt, lastDeliveredAt) {
			addViolation(DuplicateDelivery)
		}
	}
}

func (h *History) describeMessage(ref MessageRef) string {
	call, msg := h.getMessage(ref)
	return fmt.Sprintf("message %d of call %d (key %q, delay %d ms, sent %s, confirmed %s, %d attempts)",
		ref.Index, ref.Call, h.keyQueues[msg.keyQueueIndex].key, msg.delayMillis,
		formatTime(call.startedAt), formatTime(call.confirmedAt), call.attemptCount)
}

func (h *History) describeDelivery(ref MessageRef, group int) string {
	state := h.getDeliveryState(ref, group)
	return fmt.Sprintf("%s in group %s (first delivered %s, completed %s)",
		h.describeMessage(ref), h.groups[group], formatTime(state.firstDeliveredAt), formatTime(state.completedAt))
}

func formatTime(unixNanos int64) string {
	if unixNanos == 0 {
		return "never"
	}
	return time.Unix(0, unixNanos).Format("15:04:05.000000")
}

func millisToNanos(millis uint32) int64 { return int64(millis) * int64(time.Millisecond) }
