package dispatch

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/base/limits"
	"github.com/leatmq/leat/internal/broker/catalog"
	"github.com/leatmq/leat/internal/broker/frame"
	"github.com/leatmq/leat/internal/store"
)

// unregisterWait is how long a closing call waits for Redis. The unregistration then continues in the background.
const unregisterWait = time.Second

// consumerState is a consumer's state in the assignment to readers.
type consumerState uint8

const (
	// consumerUnassigned has no request, has no credit, or is reserved for a poison candidate.
	consumerUnassigned consumerState = iota
	// consumerQueued waits for a reader that may have messages.
	consumerQueued
	// consumerFetching is in a reader's fetch.
	consumerFetching
)

// consumerPhase is a consumer's stage in its life cycle.
type consumerPhase uint8

const (
	consumerOpen consumerPhase = iota
	// consumerWaitExpired is a Pull that returns as soon as every reader is exhausted.
	consumerWaitExpired
	// consumerClosing receives nothing more, and must not be registered again.
	consumerClosing
)

// consumer is a Subscribe stream or a Pull call. Its AckTimeout is 0 if it uses the group's.
type consumer struct {
	store.Consumer
	// maxInFlight is 0 if the limit adapts to the settle rate, from minInFlight upwards.
	maxInFlight, minInFlight int
	asText, autoAck          bool
	dispatcher               *groupDispatcher
	// wake signals a result, a gap or a settlement.
	wake chan struct{}
	// redisCalls counts the readers' calls that may write the consumer's record.
	redisCalls sync.WaitGroup

	// The remaining fields are guarded by the group dispatcher's mu.

	state consumerState
	phase consumerPhase
	// requestedCount and requestedBytes limit the next frame. requestedCount is 0 if the caller is not waiting for one.
	requestedCount, requestedBytes int
	result                         *fetchResult
	hasGap                         bool
	missedCount                    int64
	counters                       []partitionCounters
	rate                           RateEstimator
	renewal                        leaseRenewal
	// meanMessageBytes is from the latest frame.
	meanMessageBytes int
}

// partitionCounters is the broker's copy of a consumer's record in one partition.
type partitionCounters struct {
	store.ConsumerCounts
	// notifiedSettledCount sums the settlements reported by events since SettledCount was baseSettledCount. If Redis
	// ever has fewer, it has lost some.
	baseSettledCount, notifiedSettledCount int64
	// receivedSerial and sentSerial are those of the latest leases that reached the broker and the subscriber.
	receivedSerial, sentSerial uint64
	// leasesUnconfirmed reports that Redis may have leases whose reply never arrived.
	leasesUnconfirmed bool
}

// update applies the counts of a fetch. Events may already have reported later settlements.
func (p *partitionCounters) update(counts store.ConsumerCounts) {
	if counts.Generation == p.Generation {
		counts.SettledCount = max(counts.SettledCount, p.SettledCount)
		p.ConsumerCounts = counts
	} else if counts.Generation != 0 {
		p.reset(counts)
	}
}

func (p *partitionCounters) reset(counts store.ConsumerCounts) {
	p.ConsumerCounts = counts
	p.baseSettledCount = counts.SettledCount
	p.notifiedSettledCount = 0
}

func (p *partitionCounters) getInFlightCount() int { return int(max(p.LeasedCount-p.SettledCount, 0)) }

func hasUnsentLeases(p partitionCounters) bool {
	return p.leasesUnconfirmed || p.receivedSerial != p.sentSerial
}

// fetchResult is a frame for a consumer, or the error of a Pull.
type fetchResult struct {
	frame          *frame.Frame
	partitionIndex int
	lastSerial     uint64
	// autoAckTokens is set for a consumer with autoAck.
	autoAckTokens []ident.Token
	err           error
}

func newConsumer(name string, isStream bool, ackTimeout time.Duration, asText bool) *consumer {
	return &consumer{
		Consumer: store.Consumer{ID: store.NewID(), Name: name, IsStream: isStream, AckTimeout: ackTimeout},
		asText:   asText,
		wake:     make(chan struct{}, 1),
	}
}

// applyDefaults returns the consumer with the group's ack timeout if it has none of its own.
func (c *consumer) applyDefaults(group *catalog.Group) store.Consumer {
	stored := c.Consumer
	stored.AckTimeout = cmp.Or(c.AckTimeout, group.Config.GetAckTimeout().AsDuration())
	return stored
}

func (c *consumer) getInFlightCount() (count int) {
	for i := range c.counters {
		count += c.counters[i].getInFlightCount()
	}
	return count
}

// isIsolated reports whether the consumer has a poison candidate, and so must receive nothing else.
func (c *consumer) isIsolated() bool {
	for i := range c.counters {
		if c.counters[i].IsIsolated && c.counters[i].getInFlightCount() > 0 {
			return true
		}
	}
	return false
}

// getCredit returns the number of messages that the consumer may receive now.
func (c *consumer) getCredit() int {
	if c.requestedCount == 0 || c.isIsolated() {
		return 0
	}
	window, inFlightCount := c.maxInFlight, c.getInFlightCount()
	if window == 0 {
		c.rate.RecordSettled(time.Now(), 0, inFlightCount > 0)
		window = max(c.rate.GetWindow(), c.minInFlight)
	}
	window = min(window, max(limits.MaxInFlightBytes/max(c.meanMessageBytes, 1), 1))
	return min(window-inFlightCount, c.requestedCount)
}

// requestMessages asks for one frame. The caller holds the group dispatcher's mu.
func (c *consumer) requestMessages(maxCount, maxBytes int) {
	g := c.dispatcher
	c.requestedCount = maxCount
	c.requestedBytes = maxBytes
	if !c.IsStream {
		// A Pull must find the messages that were confirmed before it, even if their event has not arrived yet.
		for _, r := range g.readers {
			r.readiness = max(r.readiness, mayHaveMessages)
		}
	}
	g.enqueueConsumer(c)
	g.assignConsumers()
}

// setResult completes the consumer's request. The caller holds the group dispatcher's mu.
func (c *consumer) setResult(result fetchResult) {
	c.requestedCount = 0
	c.result = &result
	notify(c.wake)
}

// takeResult returns the result, if there is one, and counts it as sent. The caller holds the group dispatcher's mu.
func (c *consumer) takeResult() *fetchResult {
	result := c.result
	c.result = nil
	if result != nil && result.frame != nil {
		c.counters[result.partitionIndex].sentSerial = result.lastSerial
	}
	return result
}

// close stops the deliveries to the consumer, and releases the leases that were never sent. Its other leases expire
// after gracePeriod, which may be store.KeepLeaseDeadlines.
func (c *consumer) close(gracePeriod time.Duration) {
	g := c.dispatcher
	g.mu.Lock()
	c.requestedCount = 0
	g.dequeueConsumer(c)
	if g.isolation.reserved == c {
		g.cancelReservation()
		g.assignConsumers()
	}
	needsUnregister := c.phase != consumerClosing &&
		(c.IsStream || c.state == consumerFetching || slices.ContainsFunc(c.counters, hasUnsentLeases))
	c.phase = consumerClosing
	g.mu.Unlock()
	if !needsUnregister {
		return
	}

	waitCtx, markDone := context.WithTimeout(g.shutdownCtx, unregisterWait)
	defer markDone()
	g.startGoroutine(func() {
		defer markDone()
		c.redisCalls.Wait()
		// A partition whose Redis is unreachable must not delay the redeliveries of the others.
		var partitions sync.WaitGroup
		for index := range g.readers {
			partitions.Go(func() { c.unregister(index, gracePeriod) })
		}
		partitions.Wait()
	})
	<-waitCtx.Done()
}

// unregister retries until Redis has the call, the error is permanent, or the broker stops.
func (c *consumer) unregister(partitionIndex int, gracePeriod time.Duration) {
	g := c.dispatcher
	g.mu.Lock()
	counters := c.counters[partitionIndex]
	g.mu.Unlock()
	if !hasUnsentLeases(counters) && (!c.IsStream || counters.Generation == 0) {
		return
	}
	for ctx := g.shutdownCtx; ctx.Err() == nil; sleep(ctx, retryDelay) {
		partition := g.getPartition(partitionIndex)
		err := g.store.UnregisterConsumer(ctx, partition, c.ID, gracePeriod, counters.sentSerial)
		if err == nil {
			return
		}
		g.failures.Warn(ctx, "cannot unregister a consumer", err, "partition", partition.Key())
		if apierror.IsPermanent(err) {
			return
		}
	}
}
