package maintenance

import (
	"log/slog"

	"github.com/leatmq/leat/internal/store"
)

// Promoter moves delayed messages to the log when they are due. Each broker schedules the due times that it learns of.
type Promoter struct {
	*Scheduler[*store.Partition]
}

// NewPromoter returns a Promoter.
func NewPromoter(s *store.Store, log *slog.Logger) Promoter {
	return Promoter{NewScheduler("promote", s.PromoteDelayed, log)}
}
