// Package historycheck records the operations of a test's publishers and subscribers on one topic,
// and checks that history against the delivery guarantees. It does no I/O, and imports only gen.
//
// A history uses 20 bytes for each message, plus 24 for each group. Timestamps come from the wall
// clock, which the test shares with its Redis and subscriber processes.
package historycheck

import (
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

// Outcome is the result of a write, as its caller observed it.
type Outcome uint8

// Unknown is the zero value, because it is the outcome of a write until a response arrives.
const (
	Unknown Outcome = iota
	Rejected
	Confirmed
)

// MessageRef identifies a message by the index of its publish call and its index in that call.
type MessageRef struct {
	Call  uint32
	Index uint32
}

// MessageSpec holds the fields of a message that affect the guarantees.
type MessageSpec struct {
	Key      string
	Priority leatv1.Priority
	Delay    time.Duration
}

// History is the record of one topic. It is safe for concurrent use.
type History struct {
	groups []string

	mu              sync.Mutex
	calls           []*publishCall
	keyQueues       []keyQueue
	keyQueueIndexes map[keyQueue]uint32
	faults          []*faultWindow
	// unmatched holds the observations that match no published message.
	unmatched      []Observation
	confirmedCount int64
	ackedCount     int64
}

// keyQueue identifies a set of messages that must be delivered in order.
type keyQueue struct {
	key      string
	priority leatv1.Priority
}

// noKeyQueue is the keyQueueIndex of a message without a key.
const noKeyQueue = 0

// publishCall is one publish request, including its retries. Timestamps are Unix nanoseconds.
type publishCall struct {
	startedAt           int64
	confirmedAt         int64
	outcome             Outcome
	attemptCount        int
	unknownAttemptCount int
	messages            []message
	deliveries          []deliveryState // indexed by message, then by group
}

type message struct {
	keyQueueIndex   uint32
	delayMillis     uint32
	confirmedIDHash uint32
	observedIDHash  uint32
	flags           messageFlags
}

type messageFlags uint8

const (
	cancelled           messageFlags = 1 << iota
	maybeCancelled                   // a Cancel had an unknown outcome
	confirmedIDConflict              // two publish responses had different ids
	observedIDConflict               // two observations had different ids
)

// New returns an empty history. Observation.Group is an index into groups.
func New(groups ...string) *History {
	return &History{groups: groups, keyQueues: []keyQueue{noKeyQueue: {}}, keyQueueIndexes: map[keyQueue]uint32{}}
}

// BeginPublish records that a publish call is about to be sent, and returns the call's index.
func (h *History) BeginPublish(at time.Time, specs []MessageSpec) uint32 {
	call := &publishCall{
		startedAt:  at.UnixNano(),
		messages:   make([]message, len(specs)),
		deliveries: make([]deliveryState, len(specs)*len(h.groups)),
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for i, spec := range specs {
		call.messages[i] = message{
			keyQueueIndex: h.getOrCreateKeyQueue(spec),
			delayMillis:   uint32(spec.Delay.Milliseconds()),
		}
	}
	h.calls = append(h.calls, call)
	return uint32(len(h.calls) - 1)
}

func (h *History) getOrCreateKeyQueue(spec MessageSpec) uint32 {
	if spec.Key == "" {
		return noKeyQueue
	}
	queue := keyQueue{spec.Key, spec.Priority}
	if queue.priority == leatv1.Priority_PRIORITY_UNSPECIFIED {
		queue.priority = leatv1.Priority_PRIORITY_NORMAL
	}
	index, ok := h.keyQueueIndexes[queue]
	if !ok {
		index = uint32(len(h.keyQueues))
		h.keyQueueIndexes[queue] = index
		h.keyQueues = append(h.keyQueues, queue)
	}
	return index
}

// RecordPublishResult records the outcome of one attempt of a call. If outcome is Confirmed, ids has
// the id of each message. Only a call with idempotency keys may have more than one attempt.
func (h *History) RecordPublishResult(at time.Time, callIndex uint32, outcome Outcome, ids []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	call := h.calls[callIndex]
	call.attemptCount++
	switch {
	case call.outcome == Confirmed:
	case outcome == Confirmed:
		call.outcome = Confirmed
		call.confirmedAt = at.UnixNano()
		h.confirmedCount += int64(len(call.messages))
	case outcome == Rejected && call.unknownAttemptCount == 0:
		call.outcome = Rejected
	case outcome == Unknown:
		call.outcome = Unknown
		call.unknownAttemptCount++
	}
	for i, id := range ids {
		msg := &call.messages[i]
		if !storeOrMatchID(&msg.confirmedIDHash, id) {
			msg.flags |= confirmedIDConflict
		}
	}
}

// storeOrMatchID sets *storedHash to the hash of id if it is zero, and reports whether they are equal.
func storeOrMatchID(storedHash *uint32, id string) bool {
	hash := uint32(xxhash.Sum64String(id)) | 1
	if *storedHash == 0 {
		*storedHash = hash
	}
	return *storedHash == hash
}

// RecordCancelResult records the outcome of cancelling a message. Pass Rejected also if the
// response does not list the message.
func (h *History) RecordCancelResult(ref MessageRef, outcome Outcome) {
	h.mu.Lock()
	defer h.mu.Unlock()
	_, msg := h.getMessage(ref)
	switch outcome {
	case Confirmed:
		msg.flags |= cancelled
	case Unknown:
		msg.flags |= maybeCancelled
	case Rejected:
	}
}

// GetProgress returns the number of confirmed messages, and of acknowledged ones summed over all groups.
func (h *History) GetProgress() (confirmedCount, ackedCount int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.confirmedCount, h.ackedCount
}

func (h *History) getMessage(ref MessageRef) (*publishCall, *message) {
	call := h.calls[ref.Call]
	return call, &call.messages[ref.Index]
}
