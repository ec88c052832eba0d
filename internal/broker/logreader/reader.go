// Package logreader reads a topic's logs without a group, and stores no position. It imports catalog, frame,
// maintenance and the layers below them.
package logreader

import (
	"context"
	"log/slog"
	"time"

	"github.com/leatmq/leat/internal/base/throttle"
	"github.com/leatmq/leat/internal/broker/catalog"
	"github.com/leatmq/leat/internal/broker/maintenance"
	"github.com/leatmq/leat/internal/store"
)

// Reader follows and lists the messages of topics.
type Reader struct {
	store    *store.Store
	catalog  *catalog.Catalog
	promoter maintenance.Promoter
	failures *throttle.Logger
}

// New returns a Reader. log receives the failures that followers retry.
func New(s *store.Store, c *catalog.Catalog, promoter maintenance.Promoter, log *slog.Logger) *Reader {
	return &Reader{store: s, catalog: c, promoter: promoter, failures: throttle.NewLogger(log)}
}

// waitBeforeRetry waits for retryDelay and then logs the transient error err, unless ctx ends first.
func (r *Reader) waitBeforeRetry(ctx context.Context, topicName string, err error) {
	select {
	case <-time.After(retryDelay):
		r.failures.Warn(ctx, "cannot read topic for follower; retrying", err, "topic", topicName)
	case <-ctx.Done(): // The end of ctx is the likely cause of err.
	}
}
