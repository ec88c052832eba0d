package load

import (
	"bytes"
	"sync"
	"sync/atomic"
	"time"
)

// Disposition is how a subscriber must settle a delivery.
type Disposition int

// The dispositions.
const (
	Ack Disposition = iota
	Retry
	Reject
)

// Delivery is a message that a driver received.
type Delivery struct {
	Data         []byte
	Key          string
	GetAttribute func(name string) string // nil if the message has no attributes
}

// DeliveryChecker verifies the deliveries of one group. It is safe for concurrent use.
type DeliveryChecker struct {
	tracker        *MessageTracker
	deliveredCount atomic.Int64

	mu                sync.Mutex
	delivered, failed bitset // indexed by sequence number
	lastSequenceByKey []int
	latencies         []time.Duration
}

func newDeliveryChecker(tracker *MessageTracker) *DeliveryChecker {
	wordCount := tracker.spec.MessageCount/64 + 1
	return &DeliveryChecker{
		tracker:           tracker,
		delivered:         make(bitset, wordCount),
		failed:            make(bitset, wordCount),
		lastSequenceByKey: make([]int, tracker.spec.KeyCount),
	}
}

// CheckDelivery records delivery, without retaining its memory, and returns how to settle it. A delivery
// that is corrupted, unpublished, duplicated, early or out of order sets the tracker's error.
func (c *DeliveryChecker) CheckDelivery(delivery Delivery) Disposition {
	tracker := c.tracker
	spec := &tracker.spec
	sequence, ok := readSequence(delivery.Data)
	if !ok || int64(sequence) >= tracker.nextSequences[spec.getPublisherIndex(sequence)].Load() {
		tracker.recordErrorf("received a message that was never published: %.60q", delivery.Data)
		return Ack
	}
	if !tracker.matchesPublished(delivery, sequence) {
		tracker.recordErrorf("message %d is corrupted: %.60q", sequence, delivery.Data)
	}
	if spec.Scheduled && !spec.AllowEarlyDelivery && time.Now().Before(tracker.getDeliverTime(sequence)) {
		tracker.recordErrorf("message %d was delivered early", sequence)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if spec.FailureInterval > 0 && sequence%spec.FailureInterval == 0 && c.failed.add(sequence) {
		return Retry
	}
	if !c.delivered.add(sequence) {
		tracker.recordErrorf("message %d was delivered twice", sequence)
		return Ack
	}
	if spec.KeyCount > 0 {
		keyIndex := spec.getKeyIndex(sequence)
		if last := c.lastSequenceByKey[keyIndex]; sequence < last {
			tracker.recordErrorf("message %d was delivered after message %d of the same key", sequence, last)
		}
		c.lastSequenceByKey[keyIndex] = sequence
	}
	if spec.MeasuresLatency() {
		availableOffset := time.Duration(tracker.availableOffsets[sequence].Load())
		c.latencies = append(c.latencies, time.Since(tracker.startTime)-availableOffset)
	}
	c.deliveredCount.Add(1)
	if spec.Lockstep {
		select {
		case tracker.deliverySignal <- struct{}{}:
		default:
		}
	}
	if spec.RejectAll {
		return Reject
	}
	return Ack
}

// matchesPublished reports whether delivery has the payload, key and attributes that were published.
func (t *MessageTracker) matchesPublished(delivery Delivery, sequence int) bool {
	expected := t.templates.getPayload(sequence)
	if !bytes.Equal(delivery.Data[:sequenceStart], expected[:sequenceStart]) ||
		!bytes.Equal(delivery.Data[sequenceEnd:], expected[sequenceEnd:]) {
		return false
	}
	if t.spec.KeyCount > 0 && delivery.Key != t.keys[t.spec.getKeyIndex(sequence)] {
		return false
	}
	if t.spec.AttributeCount > 0 {
		for name, value := range t.templates.getAttributes(sequence).Map {
			if delivery.GetAttribute == nil || delivery.GetAttribute(name) != value {
				return false
			}
		}
	}
	return true
}

type bitset []uint64

// add sets the bit at index, and reports whether it was clear.
func (b bitset) add(index int) bool {
	word := &b[index/64]
	mask := uint64(1) << (index % 64)
	wasClear := *word&mask == 0
	*word |= mask
	return wasClear
}
