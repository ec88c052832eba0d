package client

import (
	"context"
	"slices"
	"time"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

const (
	// extendTicksPerTimeout is the number of extender ticks in one ack_timeout. A lease is extended
	// from its second tick on, which leaves time for several RPCs to fail.
	extendTicksPerTimeout = 5
	// maxExtendInterval bounds the time until a running handler is cancelled after a seek or a purge.
	maxExtendInterval = 10 * time.Second
)

func (s *subscription) setAckTimeout(ackTimeout time.Duration) {
	s.mu.Lock()
	s.ackTimeout = ackTimeout
	s.mu.Unlock()
	notify(s.ackTimeoutChanged)
}

// runLeaseExtender extends the leases of this subscriber until ctx is done. That includes buffered
// deliveries, for at most maxBufferTime, because a short ack_timeout would otherwise count an attempt.
func (s *subscription) runLeaseExtender(ctx context.Context) {
	var ackTimeout, interval time.Duration
	var extendTick <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.ackTimeoutChanged:
			s.mu.Lock()
			ackTimeout = s.ackTimeout
			s.mu.Unlock()
			newInterval := min(max(ackTimeout/extendTicksPerTimeout, time.Millisecond), maxExtendInterval)
			if newInterval != interval {
				interval = newInterval
				extendTick = time.Tick(interval)
			}
		case <-extendTick:
			s.extendDueLeases(ctx, interval, ackTimeout)
		}
	}
}

// extendDueLeases extends the leases that were last extended at least minAge ago. It drops the
// deliveries whose token is stale, and those that could not be extended within ackTimeout.
func (s *subscription) extendDueLeases(ctx context.Context, minAge, ackTimeout time.Duration) {
	now := time.Now()
	lostTokens := map[string]bool{}
	for deliveries := range slices.Chunk(s.listDueDeliveries(now.Add(-minAge)), maxTokenCount) {
		tokens := make([]string, len(deliveries))
		for i, d := range deliveries {
			tokens[i] = d.token
		}
		staleTokens, err := s.extendLeases(ctx, tokens, ackTimeout, min(ackTimeout/2, attemptTimeout))
		for _, token := range staleTokens {
			lostTokens[token] = true
		}
		for _, d := range deliveries {
			if err == nil {
				d.extendedAt = now
			} else if time.Since(d.extendedAt) > ackTimeout {
				lostTokens[d.token] = true
			}
		}
	}
	if len(lostTokens) > 0 {
		s.dropLostDeliveries(func(d *delivery) bool { return lostTokens[d.token] })
	}
}

// extendLeases makes one Extend RPC. It passes ackTimeout explicitly, because the group's setting may
// have changed since the stream was opened.
func (s *subscription) extendLeases(
	ctx context.Context, tokens []string, ackTimeout, rpcTimeout time.Duration,
) (staleTokens []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, rpcTimeout)
	defer cancel()
	response, err := s.client.broker.Extend(ctx, &leatv1.ExtendRequest{
		Topic:     s.request.GetTopic(),
		Group:     s.request.GetGroup(),
		AckTokens: tokens,
		Duration:  toOptionalDuration(ackTimeout),
	})
	return response.GetStaleTokens(), err
}

// listDueDeliveries returns the running and buffered deliveries that were not extended after cutoff.
func (s *subscription) listDueDeliveries(cutoff time.Time) []*delivery {
	s.mu.Lock()
	defer s.mu.Unlock()
	deliveries := slices.Clone(s.buffer)
	for _, w := range s.workers {
		deliveries = append(deliveries, w.running...)
	}
	return slices.DeleteFunc(deliveries, func(d *delivery) bool { return d.extendedAt.After(cutoff) })
}

// dropLostDeliveries cancels the handlers of lost deliveries. It releases the buffered ones, in case
// the broker still considers them leased to this subscriber.
func (s *subscription) dropLostDeliveries(isLost func(*delivery) bool) {
	s.updateState(func() {
		for _, w := range s.workers {
			if slices.ContainsFunc(w.running, isLost) {
				w.cancel(ErrDeliveryLost)
			}
		}
		s.releaseBuffered(isLost)
	})
}
