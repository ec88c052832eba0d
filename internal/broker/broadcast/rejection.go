package broadcast

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/leatmq/leat/internal/base/apierror"
)

// rejectionCheckInterval bounds how long a stream outlives a permanent rejection of its Redis subscription.
const rejectionCheckInterval = time.Second

// resetRejectionTimer schedules the next checkRejections, or cancels it if there is no source. h.mu must be held.
func (h *Hub) resetRejectionTimer() {
	if h.rejectionTimer != nil {
		h.rejectionTimer.Stop()
	}
	if len(h.sources) > 0 {
		h.rejectionTimer = time.AfterFunc(rejectionCheckInterval, h.checkRejections)
	}
}

// checkRejections finds the subscriptions that Redis refused to restore after a reconnect. If the cause is
// permanent, such as a revoked ACL permission, it ends their subscribers' streams.
func (h *Hub) checkRejections() {
	h.mu.Lock()
	sources := slices.Collect(maps.Values(h.sources))
	h.mu.Unlock()

	ctx, cancel := context.WithTimeout(context.Background(), rejectionCheckInterval)
	defer cancel()
	for _, source := range sources {
		if source.redisSubscription.IsRejected() {
			source.handleRejection(ctx)
		}
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	h.resetRejectionTimer()
}

func (s *source) handleRejection(ctx context.Context) {
	// For a rejected subscription, WaitUntilReady returns the cause without waiting.
	err := s.redisSubscription.WaitUntilReady(ctx)
	if err == nil {
		return
	}
	s.hub.rejectionLog.Do(func() {
		s.hub.options.Logger.WarnContext(ctx, "Redis rejected a channel subscription",
			"subscription", s.name, "error", err)
	})
	if apierror.IsPermanent(err) {
		for _, subscriber := range *s.subscribers.Load() {
			subscriber.fail(err)
		}
	}
}
