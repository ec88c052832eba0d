package historycheck

import "time"

// Event is a step in a message's life cycle in one group.
type Event uint8

// An event that is an RPC is recorded before the RPC is sent, so that its effects always have a
// later timestamp.
const (
	Delivered Event = iota
	Acking
	Requeuing // a Nack that retries or releases
	Rejecting // a Nack that rejects
	Redriving // listed as a dead letter, and about to be redriven
	LeftDead  // listed as a dead letter after the topic has drained
)

// Observation is one event of one message. Observations may be recorded in any order, so
// subscribers in other processes can send theirs through a pipe.
type Observation struct {
	At    time.Time
	Event Event
	Group int
	Ref   MessageRef
	ID    string
	Key   string
	// Corrupt is true if NewPayload did not produce the payload. Ref is then invalid.
	Corrupt bool
}

// deliveryState summarizes the observations of one message in one group.
type deliveryState struct {
	firstDeliveredAt   int64
	completedAt        int64  // time of the first Ack or rejection
	lastDeliveryMillis uint32 // time of the last delivery, relative to publishCall.startedAt
	unrequestedCount   int16  // deliveries, minus the Nacks and redrives that requested one
	acked              bool
	deadLetter         deadLetterFlags
}

type deadLetterFlags uint8

const (
	redriven deadLetterFlags = 1 << iota
	leftDead
)

// Observe adds observations to the history.
func (h *History) Observe(observations ...Observation) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, observation := range observations {
		if h.matchesPublishedMessage(observation) {
			h.applyObservation(observation)
		} else {
			h.unmatched = append(h.unmatched, observation)
		}
	}
}

func (h *History) applyObservation(observation Observation) {
	call, msg := h.getMessage(observation.Ref)
	if !storeOrMatchID(&msg.observedIDHash, observation.ID) {
		msg.flags |= observedIDConflict
	}
	state := h.getDeliveryState(observation.Ref, observation.Group)
	at := observation.At.UnixNano()
	switch observation.Event {
	case Delivered:
		state.unrequestedCount++
		keepEarliest(&state.firstDeliveredAt, at)
		elapsedMillis := uint32(time.Duration(at-call.startedAt).Milliseconds() + 1)
		state.lastDeliveryMillis = max(state.lastDeliveryMillis, elapsedMillis)
	case Acking:
		if !state.acked {
			h.ackedCount++
		}
		state.acked = true
		keepEarliest(&state.completedAt, at)
	case Requeuing:
		state.unrequestedCount--
	case Rejecting:
		keepEarliest(&state.completedAt, at)
	case Redriving:
		state.unrequestedCount--
		state.deadLetter |= redriven
	case LeftDead:
		state.deadLetter |= leftDead
	}
}

// matchesPublishedMessage reports whether observation has the payload and key of a published message.
func (h *History) matchesPublishedMessage(observation Observation) bool {
	ref := observation.Ref
	if observation.Corrupt || int(ref.Call) >= len(h.calls) {
		return false
	}
	messages := h.calls[ref.Call].messages
	return int(ref.Index) < len(messages) && h.keyQueues[messages[ref.Index].keyQueueIndex].key == observation.Key
}

func (h *History) getDeliveryState(ref MessageRef, group int) *deliveryState {
	return &h.calls[ref.Call].deliveries[int(ref.Index)*len(h.groups)+group]
}

// keepEarliest sets *timestamp to at, unless it is already set to an earlier time.
func keepEarliest(timestamp *int64, at int64) {
	if *timestamp == 0 || at < *timestamp {
		*timestamp = at
	}
}
