package historycheck

import (
	"cmp"
	"math"
	"slices"
)

// getEarliestEnqueueTime returns the earliest time at which a message can have entered its key queue.
func (h *History) getEarliestEnqueueTime(ref MessageRef) int64 {
	call, msg := h.getMessage(ref)
	if msg.delayMillis == 0 {
		return call.startedAt
	}
	return call.startedAt + millisToNanos(msg.delayMillis) - int64(clockResolution)
}

// getLatestStoreTime returns the latest time at which the call can have been stored. A call with an
// unknown outcome has no such limit: a paused broker, for example, can store it at any time.
func (c *publishCall) getLatestStoreTime() int64 {
	if c.outcome != Confirmed {
		return math.MaxInt64
	}
	return c.confirmedAt
}

// mustPrecede reports whether first certainly entered the key queue before second. It is false if
// first is delayed, because clients cannot observe when a delayed message is promoted.
func (h *History) mustPrecede(first, second MessageRef) bool {
	call, msg := h.getMessage(first)
	if msg.delayMillis != 0 {
		return false
	}
	earlierInSameCall := first.Call == second.Call && first.Index < second.Index
	return earlierInSameCall || call.getLatestStoreTime() < h.getEarliestEnqueueTime(second)
}

// checkOrder verifies the order of each key queue's first deliveries to a group.
func (h *History) checkOrder(report *Report, group int) {
	for _, refs := range h.listDeliveredByKeyQueue(group) {
		if len(refs) == 0 {
			continue
		}
		slices.SortStableFunc(refs, func(a, b MessageRef) int {
			stateA, stateB := h.getDeliveryState(a, group), h.getDeliveryState(b, group)
			return cmp.Compare(stateA.firstDeliveredAt, stateB.firstDeliveredAt)
		})
		lastEnqueued := refs[0] // among the messages delivered so far
		for i, ref := range refs[1:] {
			previous := refs[i]
			state := h.getDeliveryState(ref, group)
			for _, deliveredEarlier := range []MessageRef{lastEnqueued, previous} {
				// A redriven message re-enters at the tail, possibly before any worker has received it.
				if h.mustPrecede(ref, deliveredEarlier) && state.deadLetter&redriven == 0 {
					report.addViolation(OutOfOrder, "%s was delivered after %s",
						h.describeDelivery(ref, group), h.describeDelivery(deliveredEarlier, group))
					break
				}
			}
			if h.holdsKeyLockAt(previous, group, state.firstDeliveredAt) {
				report.addViolation(KeyLockViolated, "%s overlaps %s",
					h.describeDelivery(ref, group), h.describeDelivery(previous, group))
			}
			if h.getEarliestEnqueueTime(ref) >= h.getEarliestEnqueueTime(lastEnqueued) {
				lastEnqueued = ref
			}
		}
	}
}

// holdsKeyLockAt reports whether a delivered message certainly still locked its key at time at. The
// lock is released unobserved if the message becomes a dead letter or a failover rolls back its delivery.
func (h *History) holdsKeyLockAt(ref MessageRef, group int, at int64) bool {
	state := h.getDeliveryState(ref, group)
	return state.completedAt >= at && state.deadLetter == 0 && !h.overlapsFault(Failover, state.firstDeliveredAt, at)
}

func (h *History) listDeliveredByKeyQueue(group int) [][]MessageRef {
	queues := make([][]MessageRef, len(h.keyQueues))
	for callIndex, call := range h.calls {
		for index, msg := range call.messages {
			ref := MessageRef{uint32(callIndex), uint32(index)}
			if msg.keyQueueIndex != noKeyQueue && h.getDeliveryState(ref, group).firstDeliveredAt != 0 {
				queues[msg.keyQueueIndex] = append(queues[msg.keyQueueIndex], ref)
			}
		}
	}
	return queues
}
