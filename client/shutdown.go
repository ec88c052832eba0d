package client

import (
	"context"
	"slices"
	"time"
)

const (
	// shutdownFlushInterval is how often a shutdown that waits for handlers sends the pending
	// settlements and releases the buffer.
	shutdownFlushInterval = time.Second
	// quiescencePeriod is how long a stream must deliver nothing before a shutdown closes it, and
	// quiescenceTimeout is the maximum wait for such a period.
	quiescencePeriod  = 50 * time.Millisecond
	quiescenceTimeout = time.Second
	// finalSettleTimeout is how long a shutdown retries its last settlements.
	finalSettleTimeout = 10 * time.Second
)

// waitForIdleTimeout returns once the subscription has been connected without any delivery to process
// for s.idleTimeout, or ctx is done.
func (s *subscription) waitForIdleTimeout(ctx context.Context) {
	for remaining := s.idleTimeout; remaining > 0 && sleepContext(ctx, remaining); {
		remaining = s.idleTimeout
		s.mu.Lock()
		hasRunningHandler := slices.ContainsFunc(s.workers, func(w *worker) bool { return len(w.running) > 0 })
		if s.isConnected && !hasRunningHandler && s.isSettled() {
			remaining -= time.Since(s.lastActiveAt)
		}
		s.mu.Unlock()
	}
}

// waitForHandlers waits until workersDone is closed, and calls cancelHandlers after s.shutdownTimeout.
// The open stream may receive a released message again, so it releases the buffer only periodically.
func (s *subscription) waitForHandlers(workersDone <-chan struct{}, cancelHandlers func()) {
	if s.shutdownTimeout > 0 {
		defer time.AfterFunc(s.shutdownTimeout, cancelHandlers).Stop()
	}
	for {
		select {
		case <-workersDone:
			return
		case <-time.After(shutdownFlushInterval):
			s.updateState(func() {
				s.releaseBuffer()
				s.isFlushRequested = true
			})
		}
	}
}

// waitForQuiescence waits until the broker has used the credit from the settlements sent so far. A
// delivery that is in transit when its stream closes cannot be released, and counts as an attempt.
func (s *subscription) waitForQuiescence() {
	const unknown = -1
	previousFrameCount := unknown
	for range quiescenceTimeout / quiescencePeriod {
		s.mu.Lock()
		frameCount := s.frameCount
		if s.isSettling {
			frameCount = unknown
		}
		s.mu.Unlock()
		if frameCount != unknown && frameCount == previousFrameCount {
			return
		}
		previousFrameCount = frameCount
		time.Sleep(quiescencePeriod)
	}
}
