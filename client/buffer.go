package client

import (
	"context"
	"slices"
	"time"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

const (
	// maxBufferTime is how long a delivery may stay buffered before it is released. It is twice the
	// broker's adaptive window of one second of work, so a steady subscriber releases nothing.
	maxBufferTime = 2 * time.Second
	// validationTTL is how long after its arrival, or after validateBuffer, a delivery may start.
	validationTTL = 100 * time.Millisecond
)

func (s *subscription) bufferDeliveries(source *deliverySource, received []*leatv1.Delivery) {
	now := time.Now()
	deliveries := make([]*delivery, len(received))
	for i, d := range received {
		deliveries[i] = &delivery{token: d.GetAckToken(), source: source, receivedAt: now, extendedAt: now}
		deliveries[i].message.fromProto(d)
	}
	s.mu.Lock()
	s.buffer = append(s.buffer, deliveries...)
	source.activeCount += len(deliveries)
	s.remainingCount -= int64(len(deliveries))
	s.frameCount++
	s.mu.Unlock()
	for range min(len(deliveries), s.concurrency) {
		s.workerCond.Signal()
	}
}

// releaseBuffered removes the deliveries that match from the buffer, and queues their release.
// s.mu must be held.
func (s *subscription) releaseBuffered(matches func(*delivery) bool) {
	s.buffer = slices.DeleteFunc(s.buffer, func(d *delivery) bool {
		if !matches(d) {
			return false
		}
		s.pending.addNack(d, releaseParams)
		s.remainingCount++
		return true
	})
}

// releaseBuffer queues the release of every buffered delivery. s.mu must be held.
func (s *subscription) releaseBuffer() {
	s.releaseBuffered(func(*delivery) bool { return true })
}

// runBufferReleaseTimer releases the buffer whenever its oldest delivery has waited maxBufferTime,
// until ctx is done. It releases the newer deliveries too, so that they do not overtake the older.
//
// The broker's adaptive window has shrunk by then, so it does not send them back. With MaxInFlight it
// sends back those that no other subscriber takes, and they are released again after maxBufferTime.
func (s *subscription) runBufferReleaseTimer(ctx context.Context) {
	for delay := maxBufferTime; sleepContext(ctx, delay); {
		delay = maxBufferTime
		s.mu.Lock()
		if len(s.buffer) > 0 {
			delay -= time.Since(s.buffer[0].receivedAt)
		}
		if delay <= 0 {
			delay = maxBufferTime
			s.releaseBuffer()
			s.settlerCond.Signal()
		}
		s.mu.Unlock()
	}
}

// canStartDelivery reports whether the buffer has a delivery that arrived or was validated within
// validationTTL. It requests validation after half of that time, so that workers with short handlers
// do not wait for the RPC. s.mu must be held.
func (s *subscription) canStartDelivery() bool {
	if len(s.buffer) == 0 {
		return false
	}
	age := time.Since(s.buffer[0].receivedAt)
	if age < validationTTL/2 {
		return true
	}
	age = min(age, time.Since(s.validatedAt))
	if age >= validationTTL/2 && !s.isValidating {
		s.isValidating = true
		notify(s.validationNeeded)
	}
	return age < validationTTL
}

// runBufferValidator calls validateBuffer at the request of canStartDelivery, until ctx is done.
func (s *subscription) runBufferValidator(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.validationNeeded:
			s.validateBuffer(ctx)
		}
	}
}

// validateBuffer checks that no purge, seek or delete has invalidated the buffered deliveries, and
// releases them if one has or if the check fails. Each of those operations invalidates all of a
// group's deliveries, so it is sufficient to extend the oldest one. A worker may start that delivery
// during the RPC; runSettler does not ack it until isValidating is false, as that would make it stale.
func (s *subscription) validateBuffer(ctx context.Context) {
	var tokens []string
	s.mu.Lock()
	if len(s.buffer) > 0 {
		tokens = []string{s.buffer[0].token}
	}
	ackTimeout := s.ackTimeout
	s.mu.Unlock()
	if len(tokens) == 0 {
		s.updateState(func() { s.isValidating = false })
		return
	}

	staleTokens, err := s.extendLeases(ctx, tokens, ackTimeout, maxBufferTime)
	if err != nil && ctx.Err() == nil {
		s.logger.Warn("leat: cannot validate buffered deliveries; releasing them", "error", err)
	}
	s.updateState(func() {
		s.isValidating = false
		if err == nil && len(staleTokens) == 0 {
			s.validatedAt = time.Now()
		} else {
			s.releaseBuffer()
		}
	})
}
