package maintenance

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/leatmq/leat/internal/broker/catalog"
	"github.com/leatmq/leat/internal/store"
)

const (
	// trimDebounce lets one trim follow many changes.
	trimDebounce = 500 * time.Millisecond
	// retentionDebounce lets one trim remove the entries whose retention ends at about the same time.
	retentionDebounce = 100 * time.Millisecond
	// evictionInterval bounds the cost of publishing to a Redis that stays full.
	evictionInterval = time.Second
)

// Trimmer removes the entries that a topic no longer retains.
type Trimmer struct {
	*Scheduler[*store.Partition]
	store    *store.Store
	catalog  *catalog.Catalog
	promoter Promoter
	expirer  *Expirer

	evictionMu sync.Mutex
	evictedAt  time.Time
}

// NewTrimmer returns a Trimmer.
func NewTrimmer(s *store.Store, c *catalog.Catalog, promoter Promoter, expirer *Expirer, log *slog.Logger) *Trimmer {
	t := &Trimmer{store: s, catalog: c, promoter: promoter, expirer: expirer}
	t.Scheduler = NewScheduler("trim", t.runOnce, log)
	return t
}

// RecordChange schedules a trim if a partition, which now has storedBytes, may exceed its retention.
func (t *Trimmer) RecordChange(p *store.Partition, storedBytes int64) {
	if p.Limits.Retention != store.NoLimit && storedBytes > p.Limits.RetentionBytes {
		t.ScheduleTrim(p)
	}
}

// ScheduleTrim trims a partition after a short delay.
func (t *Trimmer) ScheduleTrim(p *store.Partition) { t.ScheduleAt(p, time.Now().Add(trimDebounce)) }

// runOnce uses the topic's current settings, which may retain more than those at the time of scheduling.
func (t *Trimmer) runOnce(ctx context.Context, p *store.Partition) (store.Due, error) {
	_, p, err := reloadPartition(ctx, t.catalog, p)
	if err != nil {
		return store.Due{}, err
	}
	return t.trim(ctx, p, p.Limits)
}

func (t *Trimmer) trim(ctx context.Context, p *store.Partition, partitionLimits store.Limits) (store.Due, error) {
	nextTrim, nextDelayed, err := t.store.Trim(ctx, p, partitionLimits)
	t.promoter.ScheduleAt(p, nextDelayed.At)
	if !nextTrim.Passed && !nextTrim.At.IsZero() {
		nextTrim.At = nextTrim.At.Add(retentionDebounce)
	}
	return nextTrim, err
}

// EvictHistory frees memory when Redis is near its maxmemory. It removes the settled entries of every topic that has no
// history setting, and schedules the deletion of expired messages. It reports whether that was done during the call.
func (t *Trimmer) EvictHistory(ctx context.Context) (bool, error) {
	calledAt := time.Now()
	t.evictionMu.Lock()
	defer t.evictionMu.Unlock()
	if calledAt.Sub(t.evictedAt) < evictionInterval {
		return t.evictedAt.After(calledAt), nil
	}
	defer func() { t.evictedAt = time.Now() }()
	return true, forEachPartition(ctx, t.catalog, func(p *store.Partition) error {
		t.expirer.ScheduleAt(p, time.Now())
		partitionLimits := p.Limits
		partitionLimits.RetentionBytes = min(partitionLimits.RetentionBytes, 0)
		for {
			nextTrim, err := t.trim(ctx, p, partitionLimits)
			if errors.Is(err, store.ErrStale) {
				return nil
			} else if err != nil || !nextTrim.Passed {
				return err
			}
		}
	})
}
