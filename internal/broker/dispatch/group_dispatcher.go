package dispatch

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/broker/catalog"
	"github.com/leatmq/leat/internal/store"
)

// idleTimeout keeps a group's readers between one Pull and the next.
const idleTimeout = 30 * time.Second

var (
	errGroupReplaced = errors.New("the group was lost by Redis and created again")
	errIdle          = errors.New("the group has no consumer")
)

// groupDispatcher is one broker's consumers and partition readers for one group.
type groupDispatcher struct {
	*Dispatcher
	// The cause of ctx is why the group dispatcher stopped.
	ctx  context.Context
	stop context.CancelCauseFunc

	// mu guards the following fields, and the state of the readers and consumers.
	mu          sync.Mutex
	group       *catalog.Group
	readers     []*partitionReader
	consumers   map[string]*consumer
	streamCount int
	// queue has the consumers in the state consumerQueued.
	queue []*consumer
	// nextReaderIndex is the reader that gets consumers first, so that partitions are served in round-robin order.
	nextReaderIndex int
	// priorityCredits is the number of fetches that each priority has left in this round.
	priorityCredits [ident.Low + 1]int
	isolation       isolationState
	// consumerRemovedAt is when a consumer was last removed.
	consumerRemovedAt time.Time
}

func newGroupDispatcher(d *Dispatcher, group *catalog.Group) *groupDispatcher {
	g := &groupDispatcher{Dispatcher: d, group: group, consumers: map[string]*consumer{}}
	g.ctx, g.stop = context.WithCancelCause(d.shutdownCtx)
	for index := range group.Partitions {
		g.readers = append(g.readers, newPartitionReader(g, index))
	}
	return g
}

// run returns when the group dispatcher has stopped.
func (g *groupDispatcher) run() {
	var readers sync.WaitGroup
	defer readers.Wait()
	for _, r := range g.readers {
		readers.Go(r.run)
	}
	idleCheck := time.NewTicker(idleTimeout)
	defer idleCheck.Stop()
	for {
		select {
		case <-idleCheck.C:
			g.stopIfIdle()
		case <-g.ctx.Done():
			return
		}
	}
}

func (g *groupDispatcher) stopIfIdle() {
	g.mu.Lock()
	defer g.mu.Unlock()
	refreshesIdleTime := slices.ContainsFunc(g.readers, func(r *partitionReader) bool { return r.refreshesIdleTime })
	if len(g.consumers) == 0 && time.Since(g.consumerRemovedAt) >= idleTimeout && !refreshesIdleTime {
		g.stop(errIdle)
	}
}

// tryAddConsumer returns false if the group dispatcher has stopped, or serves an earlier group of the same name.
func (g *groupDispatcher) tryAddConsumer(group *catalog.Group, c *consumer) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ctx.Err() != nil || !g.group.HasSameUID(group) {
		return false
	}
	c.dispatcher = g
	c.counters = make([]partitionCounters, len(g.readers))
	g.consumers[c.ID] = c
	if c.IsStream {
		g.streamCount++
	}
	return true
}

func (g *groupDispatcher) removeConsumer(c *consumer) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.consumers, c.ID)
	if c.IsStream {
		g.streamCount--
	}
	g.consumerRemovedAt = time.Now()
}

// reportGap makes every stream send NOTICE_GAP. The caller holds mu.
func (g *groupDispatcher) reportGap(missedCount int64) {
	for _, c := range g.consumers {
		if c.IsStream {
			c.hasGap = true
			c.missedCount += missedCount
			notify(c.wake)
		}
	}
}

// reloadGroup returns the group with its current settings, and stops the group dispatcher if it no longer exists.
func (g *groupDispatcher) reloadGroup(ctx context.Context) (*catalog.Group, error) {
	g.mu.Lock()
	previous := g.group
	g.mu.Unlock()
	group, err := g.catalog.ReloadGroup(ctx, previous)
	if err == nil && !group.HasSameUID(previous) {
		err = errGroupReplaced
	}
	if catalog.IsNotFound(err) || errors.Is(err, errGroupReplaced) {
		g.stop(err)
	} else if err == nil && group != previous {
		g.mu.Lock()
		g.group = group
		g.mu.Unlock()
	}
	return group, err
}

// getPartition returns the group in a partition, with its last known settings.
func (g *groupDispatcher) getPartition(index int) *store.Group {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.group.Partitions[index]
}
