package broadcast

import (
	"context"
	"sync"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

// maxFrameBytes limits a frame that has more than one delivery. It is far below limits.FrameBytes because a stream
// that is not being read retains one or two frames outside the hub's budget, and gRPC pools buffers of this size.
const maxFrameBytes = 32 << 10

// Subscription is one subscriber's queue. Next is not safe for concurrent use.
type Subscription struct {
	hub     *Hub
	filter  channelFilter
	asText  bool
	sources []*source
	// wake is signalled when Next may have a result.
	wake chan struct{}

	mu sync.Mutex
	// isAccepting is true from Redis's confirmation until a permanent error or Close.
	isAccepting bool
	// err is the permanent error that Next returns once the queue is empty.
	err   error
	queue batchQueue
	// sentCount is the number of deliveries of the first batch that have been sent.
	sentCount int
	// queuedBytes is the memory of the queue, counting shared batches in full.
	queuedBytes int64
	// missedCount and hasUnknownGap describe the messages that were lost before the first batch.
	missedCount   int64
	hasUnknownGap bool
}

// Next waits for a frame of 1 to maxMessages deliveries, or a NOTICE_GAP. The deliveries and their slice are shared
// with other subscribers and must not be modified. It returns an error if Redis has permanently rejected the
// subscription, or ctx ends. No message is lost when ctx ends.
func (s *Subscription) Next(ctx context.Context, maxMessages int) (*leatv1.SubscribeResponse, error) {
	for {
		if response, err := s.takeFrame(maxMessages); response != nil || err != nil {
			return response, err
		}
		select {
		case <-s.wake:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// takeFrame returns the next frame. If there is none it returns s.err, which may be nil.
func (s *Subscription) takeFrame(maxMessages int) (*leatv1.SubscribeResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.queue.length > 0 && s.queue.peek().isGap() {
		s.dropFirstBatch()
	}
	if missedCount := s.missedCount; missedCount > 0 {
		s.missedCount = 0
		return &leatv1.SubscribeResponse{Notice: leatv1.Notice_NOTICE_GAP, Missed: missedCount}, nil
	}
	if s.hasUnknownGap {
		s.hasUnknownGap = false
		return &leatv1.SubscribeResponse{Notice: leatv1.Notice_NOTICE_GAP}, nil
	}
	if deliveries := s.takeDeliveries(maxMessages); deliveries != nil {
		return &leatv1.SubscribeResponse{Deliveries: deliveries}, nil
	}
	return nil, s.err
}

// takeDeliveries dequeues up to maxMessages deliveries that precede the next gap. s.mu must be held.
func (s *Subscription) takeDeliveries(maxMessages int) []*leatv1.Delivery {
	var deliveries []*leatv1.Delivery
	for availableBytes := maxFrameBytes; s.queue.length > 0; {
		b := s.queue.peek()
		start := s.sentCount
		maxEnd := start + min(maxMessages-len(deliveries), len(b.deliveries)-start)
		end := start
		if deliveries == nil && end < maxEnd {
			end++ // The first delivery always fits.
		}
		for end < maxEnd && b.getWireBytes(start, end+1) <= availableBytes {
			end++
		}
		if end == start {
			break
		}
		// The capacity limit makes a later append copy the slice, which other subscribers share.
		if part := b.getDeliveries(s.asText)[start:end:end]; deliveries == nil {
			deliveries = part
		} else {
			deliveries = append(deliveries, part...)
		}
		availableBytes -= b.getWireBytes(start, end)
		s.sentCount = end
		if end == len(b.deliveries) {
			s.removeFirstBatch()
		}
	}
	return deliveries
}

// fail makes Next return err after the deliveries that are already queued.
func (s *Subscription) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.isAccepting = false
	s.err = err
	s.notify()
}

func (s *Subscription) notify() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// Close ends the subscription and frees its queue.
func (s *Subscription) Close() {
	s.mu.Lock()
	s.isAccepting = false
	s.trimQueue(0)
	s.mu.Unlock()

	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	delete(s.hub.subscribers, s)
	for _, source := range s.sources {
		s.hub.detachSubscriber(source, s)
	}
	s.sources = nil
}
