package dispatch

import (
	"time"

	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/store"
)

// reconcileInterval keeps frequent retries from costing a call for each stream that has deliveries.
const reconcileInterval = 10 * time.Second

// wakeReader raises the reader's readiness and adds repairs to its next fetch cycle. The caller holds mu.
func (r *partitionReader) wakeReader(minReadiness readiness, repairs repairSet) {
	r.readiness = max(r.readiness, minReadiness)
	r.pendingRepairs |= repairs
	r.assignConsumers()
}

func (r *partitionReader) handlePollTimer() {
	r.mu.Lock()
	defer r.mu.Unlock()
	var repairs repairSet
	if time.Since(r.reconciledAt) >= reconcileInterval {
		repairs = reconcileLeases
	}
	r.wakeReader(fetchRequired, repairs)
}

func (r *partitionReader) handleEvent(e store.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	isOwnGroup := e.Name == r.group.Name
	switch {
	case e.Kind == store.LogChanged:
		// A write of unknown priority may have the highest.
		priority := ident.High
		if e.Name != "" {
			priority = ident.Priority(e.Name[0] - '0')
		}
		r.highestPriority = min(r.highestPriority, priority)
		r.wakeReader(mayHaveMessages, 0)
	case e.Kind == store.EntriesLost:
		r.wakeReader(fetchRequired, 0)
	case e.Kind == store.EventsLost:
		r.wakeReader(fetchRequired, registerStreams|evictDeadConsumers)
	case e.Kind == store.BrokersChanged:
		r.wakeReader(fetchRequired, reconcileLeases|evictDeadConsumers)
	case e.Kind == store.GroupReset && isOwnGroup:
		r.wakeReader(fetchRequired, registerStreams)
	case e.Kind == store.GroupReady && isOwnGroup && r.needsIdleConsumer:
		// The poison candidate may no longer need the reserved consumer.
		r.wakeReader(fetchRequired, 0)
	case e.Kind == store.GroupReady && isOwnGroup:
		r.wakeReader(mayHaveMessages, 0)
	case e.Kind == store.Settled && isOwnGroup:
		r.handleSettled(e)
	}
}

func (r *partitionReader) handleSettled(e store.Event) {
	c := r.consumers[e.ConsumerID]
	if c == nil || c.counters[r.index].Generation != e.Generation {
		return
	}
	counters := &c.counters[r.index]
	counters.SettledCount = max(counters.SettledCount, e.SettledCount)
	if e.SettledCount > counters.baseSettledCount {
		counters.notifiedSettledCount += e.RemovedCount
	}
	c.rate.RecordSettled(time.Now(), int(e.ProcessedCount), c.getInFlightCount() > 0)
	if e.FirstSerial > 0 && len(r.readers) > 1 {
		c.scheduleRenewal(e.FirstSerial)
	}
	if c.phase == consumerClosing {
		notify(c.wake)
	}
	r.enqueueConsumer(c)
	r.assignConsumers()
}
