package maintenance

import (
	"context"
	"log/slog"
	"time"

	"github.com/leatmq/leat/internal/base/throttle"
	"github.com/leatmq/leat/internal/store"
)

const libraryCleanupRetryDelay = 5 * time.Second

// LibraryCleaner deletes the function libraries of other leat versions, after start and whenever a broker stops.
type LibraryCleaner struct {
	store    *store.Store
	failures *throttle.Logger
}

// NewLibraryCleaner returns a LibraryCleaner.
func NewLibraryCleaner(s *store.Store, log *slog.Logger) *LibraryCleaner {
	return &LibraryCleaner{store: s, failures: throttle.NewLogger(log)}
}

// Run deletes libraries until ctx ends.
func (c *LibraryCleaner) Run(ctx context.Context) error {
	brokersChanged := make(chan struct{}, 1)
	watch := c.store.WatchCatalog(func(e store.Event) {
		if e.Kind == store.BrokersChanged {
			select {
			case brokersChanged <- struct{}{}:
			default:
			}
		}
	})
	defer watch.Close()
	for {
		var retry <-chan time.Time
		if !c.runOnce(ctx) {
			retry = time.After(libraryCleanupRetryDelay)
		}
		select {
		case <-brokersChanged:
		case <-retry:
		case <-ctx.Done():
			return nil
		}
	}
}

// runOnce reports whether the cleanup is complete.
func (c *LibraryCleaner) runOnce(ctx context.Context) bool {
	isComplete, err := c.store.DeleteUnusedLibraries(ctx)
	if err != nil {
		c.failures.Warn(ctx, "cannot delete unused function libraries; retrying", err)
	}
	return isComplete && err == nil
}
