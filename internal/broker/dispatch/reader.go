package dispatch

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/broker/catalog"
	"github.com/leatmq/leat/internal/store"
)

const (
	// pollInterval covers an event that was lost without notice.
	pollInterval = 2 * time.Minute
	// fetchCycleTimeout frees the consumers of a partition whose Redis does not reply.
	fetchCycleTimeout = 5 * time.Second
	// A reader that has caught up with heavy traffic pauses for batchDelayPerMessage for each message of its last
	// fetch, so that frames and Acks are fewer and larger. It never pauses under light traffic.
	batchDelayPerMessage = 8 * time.Microsecond
	minBatchDelay        = 250 * time.Microsecond
	maxBatchDelay        = 2 * time.Millisecond
)

// readerState is what a reader's goroutine is doing.
type readerState uint8

const (
	readerIdle readerState = iota
	readerFetching
	readerStopped
)

// readiness is what is known about a partition since the reader's last fetch began. Events only raise it.
type readiness uint8

const (
	// exhausted has nothing to lease until an event arrives or something is due.
	exhausted readiness = iota
	// mayHaveMessages is fetched as soon as a consumer has credit.
	mayHaveMessages
	// fetchRequired is fetched even if no consumer has credit.
	fetchRequired
)

// partitionReader fetches from one partition for a group dispatcher.
type partitionReader struct {
	*groupDispatcher
	index int
	// assigned receives the consumers of each fetch cycle.
	assigned  chan []*consumer
	pollTimer *time.Timer

	// Only the reader's own goroutine uses these fields.

	watch      *store.Watch
	generation int64
	// extraCredit is added to each request while most leased messages are skipped.
	extraCredit     int
	isMemoryBound   bool
	nextLeaseExpiry time.Time

	// The remaining fields are guarded by the group dispatcher's mu.

	state     readerState
	readiness readiness
	// needsIdleConsumer reports that a poison candidate is waiting, whatever the readiness.
	needsIdleConsumer bool
	// highestPriority is the highest that may have messages, and 0 until the first fetch cycle.
	highestPriority ident.Priority
	pendingRepairs  repairSet
	reconciledAt    time.Time
	lastErr         error
	// lastEntryID and refreshesIdleTime are for a plain partition: see external_consumers.go.
	lastEntryID       ident.EntryID
	refreshesIdleTime bool
	becameExhausted   chan struct{}
}

func newPartitionReader(g *groupDispatcher, index int) *partitionReader {
	r := &partitionReader{
		groupDispatcher: g,
		index:           index,
		assigned:        make(chan []*consumer, 1),
		readiness:       mayHaveMessages,
		pendingRepairs:  evictDeadConsumers,
		becameExhausted: make(chan struct{}, 1),
	}
	// Choosing between partitions needs the highest priority of each.
	if len(g.group.Partitions) > 1 {
		r.readiness = fetchRequired
	}
	return r
}

func (r *partitionReader) canStartFetch() bool {
	return r.state == readerIdle && r.readiness != exhausted
}

func (r *partitionReader) isIdleAndExhausted() bool {
	return r.state == readerIdle && r.readiness == exhausted
}

// startFetch begins a fetch cycle for consumers. The caller holds mu.
func (r *partitionReader) startFetch(consumers []*consumer) {
	for _, c := range consumers {
		c.state = consumerFetching
		c.redisCalls.Add(1)
	}
	r.state = readerFetching
	r.readiness = exhausted
	r.assigned <- consumers
}

// releaseConsumers returns the consumers of a fetch cycle to the queue. The caller holds mu.
func (r *partitionReader) releaseConsumers(consumers []*consumer) {
	for _, c := range consumers {
		c.state = consumerUnassigned
		c.redisCalls.Done()
		r.enqueueConsumer(c)
	}
}

func (r *partitionReader) run() {
	partition := r.getPartition(r.index)
	r.watch = r.store.Watch(partition.Partition, r.handleEvent)
	defer r.watch.Close()
	r.pollTimer = time.AfterFunc(pollInterval, r.handlePollTimer)
	defer r.pollTimer.Stop()
	if partition.Format.Plain {
		waitForWatchers := r.watchExternalClients()
		defer waitForWatchers()
	}
	for {
		select {
		case consumers := <-r.assigned:
			r.runFetchCycle(consumers)
		case <-r.ctx.Done():
			r.reclaimer.ScheduleAt(r.getPartition(r.index), r.nextLeaseExpiry)
			r.mu.Lock()
			defer r.mu.Unlock()
			if r.state == readerFetching {
				r.releaseConsumers(<-r.assigned)
			}
			r.state = readerStopped
			return
		}
	}
}

// nextCycle is when a reader fetches again.
type nextCycle struct {
	readiness readiness
	// pollAt is the latest time, or zero for pollInterval.
	pollAt     time.Time
	batchDelay time.Duration
}

func (r *partitionReader) runFetchCycle(consumers []*consumer) {
	next, err := r.fetchOrRepairGroup(consumers)
	if err != nil {
		r.handleFetchError(err)
		next = nextCycle{pollAt: time.Now().Add(retryDelay)}
	}
	if next.pollAt.IsZero() || time.Until(next.pollAt) > pollInterval {
		next.pollAt = time.Now().Add(pollInterval - rand.N(pollInterval/3))
	}
	r.pollTimer.Reset(time.Until(next.pollAt))
	if next.batchDelay >= minBatchDelay {
		r.mu.Lock()
		r.releaseConsumers(consumers)
		r.assignConsumers()
		r.mu.Unlock()
		consumers = nil
		time.Sleep(min(next.batchDelay, maxBatchDelay))
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.state = readerIdle
	r.readiness = max(r.readiness, next.readiness)
	r.lastErr = err
	r.needsIdleConsumer = r.needsIdleConsumer && err == nil
	if r.highestPriority == 0 {
		r.highestPriority = ident.Normal
	}
	r.releaseConsumers(consumers)
	r.assignConsumers()
	if r.isIdleAndExhausted() {
		notify(r.becameExhausted)
	}
}

// handleFetchError ends the group's streams and Pull calls with a permanent error. Others are retried.
func (r *partitionReader) handleFetchError(err error) {
	r.failures.Warn(r.ctx, "cannot read a group", err, "partition", r.getPartition(r.index).Key())
	if apierror.IsPermanent(err) {
		r.stop(err)
	}
}

func (r *partitionReader) fetchOrRepairGroup(consumers []*consumer) (next nextCycle, err error) {
	ctx, cancel := context.WithTimeout(r.ctx, fetchCycleTimeout)
	defer cancel()
	group, err := r.reloadGroup(ctx)
	if err == nil {
		next, err = r.fetchAndRunDueWork(ctx, group, consumers)
	}
	if errors.Is(err, store.ErrStale) && group != nil {
		next = nextCycle{readiness: fetchRequired, batchDelay: maxBatchDelay}
		err = r.catalog.RepairGroup(ctx, group)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = apierror.RedisUnavailable.Errorf("Redis did not reply within %s: retry the call", fetchCycleTimeout)
	}
	return next, err
}

// fetchAndRunDueWork reclaims expired leases and promotes due messages itself, so that a Pull that does not wait finds
// them.
func (r *partitionReader) fetchAndRunDueWork(
	ctx context.Context, group *catalog.Group, consumers []*consumer,
) (nextCycle, error) {
	partition := group.Partitions[r.index]
	if err := r.reconcileConsumers(ctx, group); err != nil {
		return nextCycle{}, err
	}
	result, err := r.fetch(ctx, group, consumers)
	if err != nil {
		return nextCycle{}, err
	}
	r.nextLeaseExpiry = result.NextLeaseExpiry.At
	next := nextCycle{pollAt: getEarlierTime(result.NextLeaseExpiry.At, result.NextRetry.At)}
	if result.IsMemoryBlocked {
		next.pollAt = getEarlierTime(next.pollAt, time.Now().Add(retryDelay))
	}
	if result.HasMore || result.NextRetry.Passed || result.NextDelayed.Passed {
		next.readiness = mayHaveMessages
	}

	nextDelayed := result.NextDelayed
	if nextDelayed.Passed {
		if nextDelayed, err = r.store.PromoteDelayed(ctx, partition.Partition); err != nil {
			return nextCycle{}, err
		}
	}
	r.promoter.ScheduleAt(partition.Partition, nextDelayed.At)
	if result.NextLeaseExpiry.Passed {
		return nextCycle{readiness: fetchRequired}, r.reclaimer.ReclaimExpiredLeases(ctx, group, partition)
	}
	if next.readiness == exhausted {
		next.batchDelay = time.Duration(result.LeasedCount) * batchDelayPerMessage
	}
	return next, nil
}

// getEarlierTime treats the zero time as never.
func getEarlierTime(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}
