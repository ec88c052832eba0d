package maintenance

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/broker/catalog"
	"github.com/leatmq/leat/internal/store"
)

const (
	// maxExpiryWait is how long a publish waits for the capacity of expired messages.
	maxExpiryWait = time.Second
	// scanPauseFactor keeps the scans of a partition that stays full to a small part of the time.
	scanPauseFactor = 10
	scanPageBytes   = 1 << 20
	scanPageTokens  = 1000
	// inFlightRecheckMs is the delay until an expired message that was in flight is checked again.
	inFlightRecheckMs = 1000
)

// Expirer deletes the expired messages of a partition that no subscriber is reading. A ttl is inside a compressed
// entry, so this takes a scan, and it runs only when the topic or Redis is full.
type Expirer struct {
	*Scheduler[*store.Partition]
	store   *store.Store
	catalog *catalog.Catalog
	// pausedKeys has the partitions that are being scanned, or whose next scan may not begin yet.
	pausedKeys sync.Map
}

// NewExpirer returns an Expirer.
func NewExpirer(s *store.Store, c *catalog.Catalog, log *slog.Logger) *Expirer {
	e := &Expirer{store: s, catalog: c}
	e.Scheduler = NewScheduler("expire", e.runOnce, log)
	return e
}

// FreeCapacity starts a scan of a partition, and waits a short time for it.
func (e *Expirer) FreeCapacity(ctx context.Context, p *store.Partition) {
	select {
	case <-e.ScheduleAt(p, time.Now()):
	case <-time.After(maxExpiryWait):
	case <-ctx.Done():
	}
}

func (e *Expirer) runOnce(ctx context.Context, p *store.Partition) (store.Due, error) {
	if _, isPaused := e.pausedKeys.LoadOrStore(p.Key(), true); isPaused {
		return store.Due{}, nil
	}
	var scanDuration time.Duration
	defer func(key string) {
		if scanDuration == 0 {
			e.pausedKeys.Delete(key)
		} else {
			time.AfterFunc(scanPauseFactor*scanDuration, func() { e.pausedKeys.Delete(key) })
		}
	}(p.Key())

	topic, p, err := reloadPartition(ctx, e.catalog, p)
	if err != nil {
		return store.Due{}, err
	}
	state, err := e.store.GetExpiryState(ctx, p)
	if err != nil || !state.Next.Passed {
		return store.Due{}, err
	}
	startedAt := time.Now()
	scan := expiryScan{store: e.store, nowMs: e.store.Now()}
	err = forEachGroup(ctx, e.catalog, topic, func(group *catalog.Group) error {
		if err := scan.expirePending(ctx, group.Partitions[p.Index]); !errors.Is(err, store.ErrStale) {
			return err
		}
		return nil
	})
	for priority := ident.High; priority <= ident.Low && err == nil && !p.Limits.KeepAll; priority++ {
		err = scan.deleteExpiredEntries(ctx, p, priority)
	}
	scanDuration = time.Since(startedAt)
	if err != nil {
		return store.Due{}, err
	}
	return store.Due{}, e.store.SetNextExpiry(ctx, p, state, scan.nextExpiryMs)
}

// expiryScan is one pass over a partition.
type expiryScan struct {
	store *store.Store
	nowMs int64
	// nextExpiryMs is the earliest time at which another scan could delete more, or 0.
	nextExpiryMs int64
}

func (s *expiryScan) recordExpiry(expiryMs int64) {
	if s.nextExpiryMs == 0 || expiryMs < s.nextExpiryMs {
		s.nextExpiryMs = expiryMs
	}
}

// expirePending completes the expired messages that a group has read, so that their entries are no longer pending.
func (s *expiryScan) expirePending(ctx context.Context, g *store.Group) error {
	unsettled := s.store.ScanUnsettled([]*store.Group{g}, ident.Position{}, true)
	var tokens []ident.Token
	for {
		next, err := unsettled.Next(ctx)
		if err == nil && (next == nil || len(tokens) == scanPageTokens) {
			_, err = s.store.CompleteMessages(ctx, g, store.Expired, tokens)
			tokens = tokens[:0]
		}
		switch {
		case err != nil || next == nil:
			return err
		case next.Message.TTL == 0:
		case !next.Message.Expired(s.nowMs):
			s.recordExpiry(next.Message.Due + next.Message.TTL)
		case next.GetState() == leatv1.MessageState_MESSAGE_STATE_IN_FLIGHT:
			s.recordExpiry(s.nowMs + inFlightRecheckMs)
		default:
			tokens = append(tokens, next.Token)
		}
	}
}

func (s *expiryScan) deleteExpiredEntries(ctx context.Context, p *store.Partition, priority ident.Priority) error {
	for cursor := (ident.LogCursor{}); ; {
		page, err := s.store.ReadLog(ctx, p, priority, cursor, false, scanPageBytes)
		if err != nil {
			return err
		}
		var expiredIDs []ident.EntryID
		for _, logEntry := range page.Entries {
			cursor = ident.LogCursor{Entry: logEntry.ID, ConsumedCount: ident.WholeEntry}
			if expiryMs, expires := getEntryExpiry(logEntry); expires && expiryMs < s.nowMs {
				expiredIDs = append(expiredIDs, logEntry.ID)
			} else if expires {
				s.recordExpiry(expiryMs)
			}
		}
		if err := s.store.DeleteExpiredEntries(ctx, p, priority, expiredIDs); err != nil || !page.More {
			return err
		}
	}
}

// getEntryExpiry returns when the last message of an entry expires, and false if one has no ttl.
func getEntryExpiry(logEntry store.LogEntry) (expiryMs int64, expires bool) {
	for i := range logEntry.Records {
		message := logEntry.Message(ident.Position{Entry: logEntry.ID, Index: uint8(i)})
		if message.TTL == 0 {
			return 0, false
		}
		expiryMs = max(expiryMs, message.Due+message.TTL)
	}
	return expiryMs, true
}
