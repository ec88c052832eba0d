package dispatch

import (
	"slices"

	"github.com/leatmq/leat/internal/base/ident"
)

// Every function in this file requires the group dispatcher's mu.

const maxConsumersPerFetch = 32

// priorityWeights is the fetches of each priority in one round. The store applies the same ratio within a partition.
var priorityWeights = [...]int{ident.High: 16, ident.Normal: 4, ident.Low: 1}

// enqueueConsumer queues a consumer if it can receive messages. The caller calls assignConsumers next.
func (g *groupDispatcher) enqueueConsumer(c *consumer) {
	if c.state == consumerUnassigned && c != g.isolation.reserved && c.getCredit() > 0 {
		c.state = consumerQueued
		g.queue = append(g.queue, c)
	}
}

func (g *groupDispatcher) dequeueConsumer(c *consumer) {
	if c.state == consumerQueued {
		c.state = consumerUnassigned
		g.queue = slices.DeleteFunc(g.queue, func(other *consumer) bool { return other == c })
	}
}

// assignConsumers starts a fetch for the queued consumers on the readers that may have messages.
func (g *groupDispatcher) assignConsumers() {
	g.assignIsolation()
	priority := g.choosePriority()
	isEligible := func(r *partitionReader) bool {
		return len(g.readers) == 1 || (priority != 0 && r.highestPriority == priority)
	}
	eligibleCount, areAllExhausted := 0, true
	for _, r := range g.readers {
		if r.canStartFetch() && isEligible(r) {
			eligibleCount++
		}
		areAllExhausted = areAllExhausted && r.isIdleAndExhausted()
	}

	firstIndex := g.nextReaderIndex
	for offset := range g.readers {
		r := g.readers[(firstIndex+offset)%len(g.readers)]
		if !r.canStartFetch() {
			continue
		}
		count := 0
		if isEligible(r) {
			count = min((len(g.queue)+eligibleCount-1)/eligibleCount, maxConsumersPerFetch)
			eligibleCount--
		}
		if count == 0 && r.readiness != fetchRequired {
			continue
		}
		r.startFetch(slices.Clone(g.queue[:count]))
		g.queue = slices.Delete(g.queue, 0, count)
		if count > 0 {
			g.nextReaderIndex = r.index + 1
			g.priorityCredits[priority]--
		}
	}
	if areAllExhausted && len(g.consumers) > g.streamCount {
		g.finishEmptyPulls()
	}
}

// choosePriority returns the priority whose partitions are read next, or 0 until every reader has reported its own.
func (g *groupDispatcher) choosePriority() ident.Priority {
	var hasMessages [ident.Low + 1]bool
	for _, r := range g.readers {
		if r.highestPriority == 0 {
			return 0
		}
		hasMessages[r.highestPriority] = hasMessages[r.highestPriority] || r.canStartFetch()
	}
	for slices.Contains(hasMessages[:], true) {
		for priority := ident.High; priority <= ident.Low; priority++ {
			if hasMessages[priority] && g.priorityCredits[priority] > 0 {
				return priority
			}
		}
		g.priorityCredits = priorityWeights
	}
	return 0
}

// finishEmptyPulls ends the Pull calls whose wait is over, and all of them if every reader has failed.
func (g *groupDispatcher) finishEmptyPulls() {
	var lastErr error
	failedCount := 0
	for _, r := range g.readers {
		if r.lastErr != nil {
			lastErr = r.lastErr
			failedCount++
		}
	}
	g.queue = slices.DeleteFunc(g.queue, func(c *consumer) bool {
		if c.IsStream || (c.phase != consumerWaitExpired && failedCount < len(g.readers)) {
			return false
		}
		c.state = consumerUnassigned
		c.setResult(fetchResult{err: lastErr})
		return true
	})
}
