package broadcast

import "math"

// Memory limits on the messages that wait for slow subscribers. Above either limit, the oldest batches are dropped.
const (
	maxSubscriberBytes = 16 << 20
	maxHubBytes        = 128 << 20
	// queueElementBytes estimates the memory of one queue element, including the queue's unused capacity.
	queueElementBytes = 16
)

func (s *Subscription) enqueue(b *batch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.isAccepting {
		return
	}
	s.queue.push(b)
	s.queuedBytes += b.memoryBytes + queueElementBytes
	if b.refCount.Add(1) == 1 {
		s.hub.queuedBytes.Add(b.memoryBytes + queueElementBytes)
	} else {
		s.hub.queuedBytes.Add(queueElementBytes)
	}
	s.trimQueue(maxSubscriberBytes)
	s.notify()
}

// removeFirstBatch dequeues a batch and releases its memory. s.mu must be held.
func (s *Subscription) removeFirstBatch() {
	b := s.queue.pop()
	s.sentCount = 0
	s.queuedBytes -= b.memoryBytes + queueElementBytes
	if b.refCount.Add(-1) == 0 {
		s.hub.queuedBytes.Add(-b.memoryBytes - queueElementBytes)
	} else {
		s.hub.queuedBytes.Add(-queueElementBytes)
	}
}

// dropFirstBatch removes a batch and records its unsent messages as a gap. s.mu must be held.
func (s *Subscription) dropFirstBatch() {
	switch b := s.queue.peek(); b {
	case gapOfOne:
		s.missedCount++
	case gapOfUnknownSize:
		s.hasUnknownGap = true
	default:
		s.missedCount += int64(len(b.deliveries) - s.sentCount)
	}
	s.removeFirstBatch()
}

// trimQueue drops the oldest batches until the queue uses at most maxBytes. s.mu must be held.
func (s *Subscription) trimQueue(maxBytes int64) {
	for s.queuedBytes > maxBytes {
		s.dropFirstBatch()
	}
}

// enforceMemoryLimit reduces the queues to three quarters of maxHubBytes once they exceed it, so that it runs rarely.
// It drops the oldest batches first, so a subscriber without a backlog loses nothing.
func (h *Hub) enforceMemoryLimit() {
	if h.queuedBytes.Load() <= maxHubBytes {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	newest := h.lastSequence.Load()
	for cutoff := uint64(0); cutoff <= newest && h.queuedBytes.Load() > maxHubBytes/4*3; {
		oldest := newest
		for subscriber := range h.subscribers {
			oldest = min(oldest, subscriber.dropBatchesBefore(cutoff))
		}
		cutoff = max(cutoff, oldest)
		cutoff += (newest-cutoff)/8 + 1
	}
}

// dropBatchesBefore drops the batches whose sequence number is below cutoff. It returns the sequence number of the
// first remaining batch, or math.MaxUint64 if the queue is empty.
func (s *Subscription) dropBatchesBefore(cutoff uint64) uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.queue.length > 0 {
		if b := s.queue.peek(); !b.isGap() && b.sequence >= cutoff {
			return b.sequence
		}
		s.dropFirstBatch()
	}
	return math.MaxUint64
}
