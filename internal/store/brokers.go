package store

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leatmq/leat/internal/base/throttle"
)

const (
	heartbeatInterval = time.Second
	// brokerTTL is how long a broker without a heartbeat keeps the leases of its streams.
	brokerTTL = 10 * time.Second
	// startupGracePeriod is how long a broker must have reached Redis before it expires other brokers. After an outage
	// they need that time to send a heartbeat.
	startupGracePeriod = 3 * time.Second
	// maxClockSampleLatency is the longest round trip from which the clock skew is updated.
	maxClockSampleLatency = 100 * time.Millisecond
)

var heartbeatFunction = newFunction("heartbeat", idempotent)

// brokerRegistry is this broker's view of the live brokers.
type brokerRegistry struct {
	// isOnlyBroker lets functions skip publishing their events. It is false whenever that is uncertain.
	isOnlyBroker atomic.Bool
	joinCount    atomic.Int64

	mu      sync.Mutex
	liveIDs []string
	// connectedAt is when the current uninterrupted series of heartbeats began.
	connectedAt, lastHeartbeatAt time.Time
	canExpireBrokers             bool
}

// getLiveIDs also reports whether a broker that is not listed is known to be dead.
func (b *brokerRegistry) getLiveIDs() (ids []string, isComplete bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.liveIDs, b.canExpireBrokers
}

// Run sends this broker's heartbeats until ctx ends.
func (s *Store) Run(ctx context.Context) error {
	watch := s.WatchCatalog(func(e Event) {
		if (e.Kind == brokerJoined && e.Name != s.BrokerID) || e.Kind == EventsLost {
			s.brokers.joinCount.Add(1)
			s.brokers.isOnlyBroker.Store(false)
		}
	})
	defer watch.Close()
	ticker := time.NewTicker(heartbeatInterval)
	defer ticker.Stop()
	// The first heartbeat finds any broker that joined before the subscription was ready.
	readyCtx, cancel := context.WithTimeout(ctx, heartbeatInterval)
	defer cancel()
	_ = watch.WaitUntilReady(readyCtx)

	failures := throttle.NewLogger(s.log)
	for {
		if err := s.sendHeartbeat(ctx); err != nil {
			failures.Warn(ctx, "heartbeat failed; retrying", err)
		}
		s.events.broadcast((*eventChannel).isRejected, EventsLost)
		select {
		case <-ticker.C:
		case <-ctx.Done():
			stopCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), heartbeatInterval)
			defer cancel()
			if _, err := s.call(stopCtx, &s.catalog, heartbeatFunction, s.BrokerID, true, 0); err != nil {
				failures.Warn(stopCtx, "cannot unregister this broker", err)
			}
			return nil
		}
	}
}

func (s *Store) sendHeartbeat(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startupGracePeriod)
	defer cancel()
	b := &s.brokers
	b.mu.Lock()
	defer b.mu.Unlock()

	var ttl time.Duration
	if b.canExpireBrokers && time.Since(b.lastHeartbeatAt) < startupGracePeriod {
		ttl = brokerTTL
	}
	joinCount, sentAt := b.joinCount.Load(), time.Now()
	wasAdded, liveIDs, now, err := s.callHeartbeat(ctx, ttl)
	if err != nil {
		b.isOnlyBroker.Store(false)
		b.lastHeartbeatAt = time.Time{}
		b.canExpireBrokers = false
		return err
	}
	if time.Since(sentAt) < maxClockSampleLatency || b.liveIDs == nil {
		s.clockSkewMs.Store(now - time.Now().UnixMilli())
	}
	if wasAdded || time.Since(b.lastHeartbeatAt) >= startupGracePeriod {
		b.connectedAt = time.Now()
	}
	wasStarting := !b.canExpireBrokers
	hasLostBroker := slices.ContainsFunc(b.liveIDs, func(id string) bool { return !slices.Contains(liveIDs, id) })
	b.liveIDs = liveIDs
	b.lastHeartbeatAt = time.Now()
	b.canExpireBrokers = time.Since(b.connectedAt) >= startupGracePeriod
	b.isOnlyBroker.Store(len(liveIDs) == 1)
	if b.joinCount.Load() != joinCount {
		b.isOnlyBroker.Store(false)
	}
	// Until the other brokers have seen this one, one of them may still publish no events.
	if hasLostBroker || wasStarting {
		s.events.broadcast(func(*eventChannel) bool { return true }, BrokersChanged)
	}
	return nil
}

func (s *Store) callHeartbeat(
	ctx context.Context, ttl time.Duration,
) (wasAdded bool, liveIDs []string, now int64, err error) {
	r, err := s.call(ctx, &s.catalog, heartbeatFunction, s.BrokerID, false, ttl.Milliseconds())
	if err != nil {
		return false, nil, 0, err
	}
	return r.readBool(), r.readTexts(), r.call.now, r.getError()
}

// IsBrokerDead reports whether a broker is known to have died or stopped.
func (s *Store) IsBrokerDead(ctx context.Context, brokerID string) (bool, error) {
	isUnlisted := func() bool {
		liveIDs, isComplete := s.brokers.getLiveIDs()
		return isComplete && !slices.Contains(liveIDs, brokerID)
	}
	if brokerID == s.BrokerID || !isUnlisted() {
		return false, nil
	}
	// It may have started since the last heartbeat.
	if err := s.sendHeartbeat(ctx); err != nil {
		return false, err
	}
	return isUnlisted(), nil
}
