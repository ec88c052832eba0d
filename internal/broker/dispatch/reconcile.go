package dispatch

import (
	"context"
	"time"

	"github.com/leatmq/leat/internal/broker/catalog"
)

// repairSet is the work that a reader must do before its next fetch.
type repairSet uint8

const (
	// reconcileLeases registers again the consumers that have leases, or may have.
	reconcileLeases repairSet = 1 << iota
	// registerStreams also registers again the streams without leases, whose records Redis may have lost.
	registerStreams
	// evictDeadConsumers ends the streams of dead brokers.
	evictDeadConsumers
)

// reconcileConsumers re-registers the consumers whose counters may differ from Redis's, and evicts the consumers of
// dead brokers.
func (r *partitionReader) reconcileConsumers(ctx context.Context, group *catalog.Group) error {
	r.mu.Lock()
	repairs := r.pendingRepairs
	r.pendingRepairs = 0
	if r.lastErr != nil {
		repairs |= reconcileLeases
	}
	staleConsumers := r.collectStaleConsumers(repairs)
	r.mu.Unlock()

	var err error
	if repairs&evictDeadConsumers != 0 {
		if err = r.watch.WaitUntilReady(ctx); err == nil {
			err = r.reclaimer.EvictDeadConsumers(ctx, group.Partitions[r.index])
		}
	}
	for _, c := range staleConsumers {
		if err == nil {
			err = r.registerConsumer(ctx, group, c)
		}
		c.redisCalls.Done()
	}
	if err != nil {
		r.mu.Lock()
		r.pendingRepairs |= repairs
		r.mu.Unlock()
	}
	return err
}

// collectStaleConsumers adds one to the redisCalls of each consumer that it returns. The caller holds mu.
func (r *partitionReader) collectStaleConsumers(repairs repairSet) (staleConsumers []*consumer) {
	if repairs&(reconcileLeases|registerStreams) == 0 {
		return nil
	}
	r.reconciledAt = time.Now()
	for _, c := range r.consumers {
		counters := &c.counters[r.index]
		// Every stream is registered in the first partition, so that GetGroup can list it.
		needsRegister := repairs&registerStreams != 0 && (counters.Generation != 0 || r.index == 0)
		isStale := counters.leasesUnconfirmed || (c.IsStream && (counters.getInFlightCount() > 0 || needsRegister))
		if isStale && c.phase != consumerClosing {
			staleConsumers = append(staleConsumers, c)
			c.redisCalls.Add(1)
		}
	}
	return staleConsumers
}

// registerConsumer registers a consumer in the reader's partition, and replaces its counters with Redis's.
func (r *partitionReader) registerConsumer(ctx context.Context, group *catalog.Group, c *consumer) error {
	r.mu.Lock()
	counters := &c.counters[r.index]
	before := *counters
	counters.leasesUnconfirmed = true
	r.mu.Unlock()
	counts, err := r.store.RegisterConsumer(ctx, group.Partitions[r.index], c.applyDefaults(group),
		before.receivedSerial, before.Generation, before.baseSettledCount+before.notifiedSettledCount)
	if err != nil {
		return err
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	// counts lacks the settlements that events reported during the call.
	settledCount := counters.SettledCount
	counters.reset(counts)
	counters.leasesUnconfirmed = false
	if counts.Generation == before.Generation && settledCount > before.SettledCount {
		counters.SettledCount = max(counters.SettledCount, settledCount)
	}
	r.enqueueConsumer(c)
	r.assignConsumers()
	return nil
}
