package dispatch

import (
	"cmp"
	"slices"
	"time"
)

// Every function in this file requires the group dispatcher's mu.

// minDrainTimeout is how long the first reserved stream may take to settle its deliveries.
const minDrainTimeout = 5 * time.Second

// isolationState finds an idle consumer for a poison candidate, which must be a consumer's only delivery. A busy stream
// never becomes idle by itself, so one is reserved: it receives nothing until it has settled all it has. If that takes
// longer than drainTimeout, it resumes for as long, and the next attempt gets twice the time.
type isolationState struct {
	reserved     *consumer
	drainTimer   *time.Timer
	drainTimeout time.Duration
	// isPaused reports that only a stream with nothing in flight may be reserved.
	isPaused bool
}

func (g *groupDispatcher) assignIsolation() {
	if !slices.ContainsFunc(g.readers, func(r *partitionReader) bool { return r.needsIdleConsumer }) {
		g.cancelReservation()
		return
	}
	if g.isolation.reserved == nil {
		g.reserveConsumer()
	}
	c := g.isolation.reserved
	if c == nil || c.getInFlightCount() > 0 {
		return
	}
	for _, r := range g.readers {
		if r.needsIdleConsumer && r.state == readerIdle {
			r.startFetch([]*consumer{c})
			g.cancelReservation()
			g.isolation.drainTimeout = 0
			return
		}
	}
}

// reserveConsumer reserves the waiting stream that will be idle soonest.
func (g *groupDispatcher) reserveConsumer() {
	var best *consumer
	for _, c := range g.consumers {
		if c.IsStream && c.requestedCount > 0 && c.state != consumerFetching && (best == nil || drainsSooner(c, best)) {
			best = c
		}
	}
	if best == nil || (g.isolation.isPaused && best.getInFlightCount() > 0) {
		return
	}
	g.dequeueConsumer(best)
	g.isolation.reserved = best
	timeout := cmp.Or(g.isolation.drainTimeout, minDrainTimeout)
	g.isolation.drainTimer = time.AfterFunc(timeout, func() { g.pauseIsolation(best, timeout) })
}

// drainsSooner prefers a consumer that already receives nothing else, so that only one at a time is affected.
func drainsSooner(c, other *consumer) bool {
	count, otherCount := c.getInFlightCount(), other.getInFlightCount()
	return count < otherCount || (count == otherCount && c.isIsolated())
}

func (g *groupDispatcher) cancelReservation() {
	if c := g.isolation.reserved; c != nil {
		g.isolation.drainTimer.Stop()
		g.isolation.reserved = nil
		g.enqueueConsumer(c)
	}
}

// pauseIsolation locks mu itself.
func (g *groupDispatcher) pauseIsolation(c *consumer, timeout time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.isolation.reserved != c {
		return
	}
	g.cancelReservation()
	g.isolation.isPaused = true
	g.isolation.drainTimeout = 2 * timeout
	g.assignConsumers()
	time.AfterFunc(timeout, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.isolation.isPaused = false
		g.assignConsumers()
	})
}
