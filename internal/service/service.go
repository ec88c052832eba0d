// Package service is the single entry point to the broker. A transport calls Service.Authenticate and then a method
// of the resulting Session, which authorizes, validates, charges the quota, executes, converts errors and records
// telemetry. It may import its subpackages, broker, store, redis and base, but no wire protocol.
package service

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/leatmq/leat/internal/broker/broadcast"
	"github.com/leatmq/leat/internal/broker/catalog"
	"github.com/leatmq/leat/internal/broker/dispatch"
	"github.com/leatmq/leat/internal/broker/logreader"
	"github.com/leatmq/leat/internal/broker/maintenance"
	"github.com/leatmq/leat/internal/broker/publish"
	"github.com/leatmq/leat/internal/broker/settle"
	"github.com/leatmq/leat/internal/redis/redisconn"
	"github.com/leatmq/leat/internal/service/auth"
	"github.com/leatmq/leat/internal/service/quota"
	"github.com/leatmq/leat/internal/service/telemetry"
	"github.com/leatmq/leat/internal/store"
)

const quotaCleanupInterval = time.Second

// Components are the parts of the broker that execute requests.
type Components struct {
	Conn       *redisconn.Conn
	Store      *store.Store
	Catalog    *catalog.Catalog
	Publisher  *publish.Publisher
	Dispatcher *dispatch.Dispatcher
	Settler    *settle.Settler
	LogReader  *logreader.Reader
	Hub        *broadcast.Hub
	Trimmer    *maintenance.Trimmer
	Promoter   maintenance.Promoter
	Reclaimer  *settle.Reclaimer
}

// Options configures a Service. Only Metrics may be nil.
type Options struct {
	Authenticator *auth.Authenticator
	Metrics       *telemetry.Metrics
	Tracing       *telemetry.Tracing
	Logger        *slog.Logger
	// Version is reported by GetStatus.
	Version string
}

// Service is the state that all sessions of one broker share.
type Service struct {
	broker        Components
	authenticator *auth.Authenticator
	metrics       *telemetry.Metrics
	tracing       *telemetry.Tracing
	log           *slog.Logger
	version       string

	limiter *quota.Limiter
	memory  quota.MemoryBudget
	drainer *drainer
}

// New returns a Service. Its background work starts with Run.
func New(components Components, options Options) *Service {
	return &Service{
		broker:        components,
		authenticator: options.Authenticator,
		metrics:       options.Metrics,
		tracing:       options.Tracing,
		log:           options.Logger,
		version:       options.Version,
		limiter:       quota.NewLimiter(),
		memory:        quota.NewMemoryBudget(),
		drainer:       newDrainer(),
	}
}

// Run frees the quota state of idle callers until ctx is done.
func (s *Service) Run(ctx context.Context) {
	for ticks := time.Tick(quotaCleanupInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			s.limiter.RemoveIdleCallers()
		}
	}
}

var errRedisUnavailable = errors.New("Redis is unavailable") //nolint:staticcheck // Redis is a proper noun.

// CheckReady returns the reason why a load balancer should not send calls to this broker, or nil.
func (s *Service) CheckReady() error {
	switch {
	case s.drainer.hasStarted():
		return errDraining
	case !s.broker.Conn.IsReady():
		return errRedisUnavailable
	default:
		return s.authenticator.CheckReady()
	}
}

// WaitForMemory blocks while an already decoded request is waiting for the memory budget. A transport calls it
// before it reads a Publish request, so that further requests stay in the senders' buffers.
func (s *Service) WaitForMemory(ctx context.Context) error { return s.memory.WaitForQueue(ctx) }
