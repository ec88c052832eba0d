package dispatch

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/broker/catalog"
	"github.com/leatmq/leat/internal/store"
)

// newTestGroup returns a group dispatcher whose readers are exhausted, and whose fetch cycles the test completes.
func newTestGroup(partitionCount int) *groupDispatcher {
	g := &groupDispatcher{group: &catalog.Group{}, consumers: map[string]*consumer{}}
	for index := range partitionCount {
		r := newPartitionReader(g, index)
		r.readiness = exhausted
		r.highestPriority = ident.Normal
		g.readers = append(g.readers, r)
	}
	return g
}

// addWaitingConsumer adds a consumer with a window of 10 that requests a frame. Its leases are in partition 0.
func (g *groupDispatcher) addWaitingConsumer(isStream bool, inFlightCount int64) *consumer {
	c := newConsumer("test", isStream, 0, false)
	c.dispatcher = g
	c.maxInFlight = 10
	c.counters = make([]partitionCounters, len(g.readers))
	c.counters[0].ConsumerCounts = store.ConsumerCounts{Generation: 1, LeasedCount: inFlightCount}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.consumers[c.ID] = c
	if isStream {
		g.streamCount++
	}
	c.requestMessages(maxFetchCount, 1)
	return c
}

// completeFetch ends the running fetch cycle without a lease, and returns its consumers.
func (r *partitionReader) completeFetch(t *testing.T, next readiness) []*consumer {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	require.Equal(t, readerFetching, r.state)
	consumers := <-r.assigned
	r.state = readerIdle
	r.releaseConsumers(consumers)
	r.wakeReader(next, 0)
	return consumers
}

func (c *consumer) reportSettled(settledCount int64) {
	c.dispatcher.readers[0].handleEvent(
		store.Event{Kind: store.Settled, ConsumerID: c.ID, Generation: 1, SettledCount: settledCount})
}

func (c *consumer) getState() consumerState {
	c.dispatcher.mu.Lock()
	defer c.dispatcher.mu.Unlock()
	return c.state
}

func TestAssignFetchesOnlyWithCreditAndMessages(t *testing.T) {
	g := newTestGroup(1)
	r, c := g.readers[0], g.addWaitingConsumer(true, 10)
	r.handleEvent(store.Event{Kind: store.LogChanged})
	require.Equal(t, consumerUnassigned, c.state)
	require.Equal(t, readerIdle, r.state)

	c.reportSettled(3)
	require.Equal(t, consumerFetching, c.state)
	require.Equal(t, 3, c.getCredit())
	r.completeFetch(t, exhausted)
	require.Equal(t, consumerQueued, c.state)
	require.True(t, r.isIdleAndExhausted())
}

func TestAssignRepeatsFetchAfterConcurrentEvent(t *testing.T) {
	g := newTestGroup(1)
	r, c := g.readers[0], g.addWaitingConsumer(true, 0)
	r.handleEvent(store.Event{Kind: store.LogChanged})
	r.handleEvent(store.Event{Kind: store.LogChanged})
	r.completeFetch(t, exhausted)
	require.Equal(t, consumerFetching, c.state)
}

func TestAssignFetchesWithoutConsumerAfterLostEvents(t *testing.T) {
	r := newTestGroup(1).readers[0]
	r.handleEvent(store.Event{Kind: store.EventsLost})
	require.Empty(t, r.completeFetch(t, exhausted))
	require.Equal(t, registerStreams|evictDeadConsumers, r.pendingRepairs)
}

func TestAssignServesPartitionsByPriorityWeight(t *testing.T) {
	g := newTestGroup(4)
	for index, priority := range []ident.Priority{ident.High, ident.High, ident.Normal, ident.Low} {
		g.readers[index].highestPriority = priority
		g.readers[index].readiness = mayHaveMessages
	}
	g.addWaitingConsumer(true, 0)
	fetchCounts := make([]int, len(g.readers))
	for range 16 + 4 + 1 {
		index := slices.IndexFunc(g.readers, func(r *partitionReader) bool { return r.state == readerFetching })
		fetchCounts[index]++
		g.readers[index].completeFetch(t, mayHaveMessages)
	}
	require.Equal(t, []int{8, 8, 4, 1}, fetchCounts)
}

func TestAssignEndsExpiredPullAfterEveryPartition(t *testing.T) {
	g := newTestGroup(2)
	c := g.addWaitingConsumer(false, 0)
	c.phase = consumerWaitExpired
	g.readers[0].completeFetch(t, exhausted)
	require.Nil(t, c.result)
	g.readers[1].completeFetch(t, exhausted)
	require.Equal(t, &fetchResult{}, c.result)
	require.Empty(t, g.queue)
}

func TestIsolationDrainsLeastBusyStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newTestGroup(1)
		r, busier, reserved := g.readers[0], g.addWaitingConsumer(true, 5), g.addWaitingConsumer(true, 2)
		r.needsIdleConsumer = true
		r.handleEvent(store.Event{Kind: store.LogChanged})
		require.Equal(t, []*consumer{busier}, r.completeFetch(t, exhausted))
		reserved.reportSettled(1)
		require.Equal(t, consumerUnassigned, reserved.state)

		reserved.reportSettled(2)
		require.Equal(t, []*consumer{reserved}, <-r.assigned)
	})
}

func TestIsolationResumesStreamAfterDrainTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newTestGroup(1)
		g.readers[0].needsIdleConsumer = true
		c := g.addWaitingConsumer(true, 2)
		requireStateFor := func(expected consumerState, duration time.Duration) {
			t.Helper()
			synctest.Wait()
			require.Equal(t, expected, c.getState())
			time.Sleep(duration - time.Millisecond)
			require.Equal(t, expected, c.getState())
			time.Sleep(time.Millisecond)
		}
		requireStateFor(consumerUnassigned, minDrainTimeout)
		requireStateFor(consumerQueued, minDrainTimeout)
		requireStateFor(consumerUnassigned, 2*minDrainTimeout)
		requireStateFor(consumerQueued, 2*minDrainTimeout)
	})
}

func TestIsolatedConsumerHasNoCredit(t *testing.T) {
	c := newTestGroup(2).addWaitingConsumer(true, 1)
	c.counters[0].IsIsolated = true
	require.Zero(t, c.getCredit())
	c.reportSettled(1)
	require.Equal(t, 10, c.getCredit())
}
