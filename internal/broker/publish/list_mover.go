package publish

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/base/throttle"
	"github.com/leatmq/leat/internal/broker/catalog"
	"github.com/leatmq/leat/internal/store"
)

const (
	maxItemsPerMove   = 960
	maxEntriesPerMove = 500
	moveRetryDelay    = 250 * time.Millisecond
	// sourcePollInterval covers an event that was lost without notice.
	sourcePollInterval = 30 * time.Second

	// The approximate Redis memory of a list item and of a stream entry, beyond their content.
	listItemOverheadBytes = 4
	entryOverheadBytes    = 40
	// maxStoredBytesWhileFull is how much a partition may take from its list while that makes a full Redis grow.
	maxStoredBytesWhileFull = 1 << 20
)

var errNoSourceList = errors.New("the topic has no source list")

// ListMover drains every source list into its topic. Each broker runs one. A move is one function call that checks that
// its items are still the oldest, so none is lost or duplicated.
type ListMover struct {
	publisher *Publisher
	log       *slog.Logger
}

// NewListMover returns a ListMover.
func NewListMover(publisher *Publisher, log *slog.Logger) *ListMover {
	return &ListMover{publisher: publisher, log: log}
}

// Run drains the lists until ctx ends.
func (m *ListMover) Run(ctx context.Context) error {
	sourcesChanged := make(chan struct{}, 1)
	watch := m.publisher.store.WatchCatalog(func(e store.Event) {
		if e.Kind == store.SourcesChanged || e.Kind == store.EventsLost || e.Kind == store.BrokersChanged {
			select {
			case sourcesChanged <- struct{}{}:
			default:
			}
		}
	})
	defer watch.Close()
	var drains sync.WaitGroup
	defer drains.Wait()
	cancelByTopic, failures := map[string]context.CancelFunc{}, throttle.NewLogger(m.log)
	for {
		delay := sourcePollInterval
		if topics, err := m.publisher.store.ListSourceTopics(ctx); err == nil {
			m.updateDrains(ctx, topics, cancelByTopic, &drains)
		} else {
			failures.Warn(ctx, "cannot list the topics with a source_list; retrying", err)
			delay = moveRetryDelay
		}
		select {
		case <-sourcesChanged:
		case <-time.After(delay):
		case <-ctx.Done():
			return nil
		}
	}
}

func (m *ListMover) updateDrains(
	ctx context.Context, topics []string, cancelByTopic map[string]context.CancelFunc, drains *sync.WaitGroup,
) {
	for topic, cancel := range cancelByTopic {
		if !slices.Contains(topics, topic) {
			cancel()
			delete(cancelByTopic, topic)
		}
	}
	for _, topic := range topics {
		if cancelByTopic[topic] == nil {
			drainCtx, cancel := context.WithCancel(ctx)
			cancelByTopic[topic] = cancel
			drains.Go(func() { m.drain(drainCtx, topic) })
		}
	}
}

func (m *ListMover) drain(ctx context.Context, topicName string) {
	failures := throttle.NewLogger(m.log)
	for maxCount := maxItemsPerMove; ctx.Err() == nil; {
		err := m.publisher.catalog.WithTopic(ctx, topicName, catalog.MustExist, func(topic *catalog.Topic) error {
			return m.runOnce(ctx, topic, maxCount)
		})
		switch {
		case err == nil:
			maxCount = min(2*maxCount, maxItemsPerMove)
			continue
		case errors.Is(err, apierror.TopicFull) && maxCount > 1:
			maxCount /= 2
			continue
		case !catalog.IsNotFound(err) && !errors.Is(err, errNoSourceList):
			failures.Warn(ctx, "cannot move items from source_list to topic", err, "topic", topicName)
		}
		select {
		case <-time.After(moveRetryDelay):
		case <-ctx.Done():
		}
	}
}

// runOnce moves up to maxCount items, or waits a short time for one.
func (m *ListMover) runOnce(ctx context.Context, topic *catalog.Topic, maxCount int) error {
	push := topic.Config.GetSourceListPush()
	// A direction that a newer broker set reads as unspecified.
	if topic.Config.GetSourceList() == "" || push == leatv1.ListPush_LIST_PUSH_UNSPECIFIED {
		return errNoSourceList
	}
	list := store.SourceList{Key: topic.Config.GetSourceList(), OldestIsLeft: push == leatv1.ListPush_LIST_PUSH_RIGHT}
	partition := topic.Partitions[0]
	maxCount = min(maxCount, maxEntriesPerMove*int(partition.Limits.PackSize))
	listItems, err := m.publisher.store.PeekList(ctx, partition, list, maxCount)
	if err != nil {
		return err
	}
	if len(listItems.Items) == 0 {
		_, err = m.publisher.store.WaitForListItem(ctx, list)
		return err
	}
	request := &partitionRequest{partition: partition, results: newResults(len(listItems.Items))}
	for _, item := range listItems.Items {
		request.messages = append(request.messages, &leatv1.Message{Data: []byte(item)})
	}
	request.prepare()
	return m.publisher.write(ctx, partition, []*partitionRequest{request}, listItems)
}

// canMoveWhileFull reports whether a move may proceed although Redis is too full for a publish. The list itself may be
// what fills Redis, and only moving its items lets subscribers free that memory.
func (p *Publisher) canMoveWhileFull(ctx context.Context, b *writeBuilder) bool {
	freedBytes := 0
	for _, item := range b.ListItems.Items {
		freedBytes += len(item) + listItemOverheadBytes
	}
	// Growth by up to a hundredth, as with large items that do not compress, is within the memory above the threshold.
	if b.bytes+entryOverheadBytes*len(b.Entries) <= freedBytes+freedBytes/100 {
		return true
	}
	stats, _, err := p.store.GetPartitionStats(ctx, b.partition)
	return err == nil && stats.GetStoredBytes() < maxStoredBytesWhileFull
}
