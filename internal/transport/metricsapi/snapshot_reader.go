package metricsapi

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/leatmq/leat/internal/service"
)

const (
	// A snapshot that takes longer than minCachedDuration to read is cached for cacheTTLFactor times that duration,
	// so that scrapes use at most a tenth of the time of the broker and of Redis.
	minCachedDuration  = 50 * time.Millisecond
	cacheTTLFactor     = 9
	readTimeout        = 2 * time.Minute
	failureLogInterval = time.Minute
)

// statsSnapshot has the statistics of every topic and group. It is immutable.
type statsSnapshot struct {
	topics    []service.TopicSummary
	startTime time.Time
}

// snapshotReader reads one snapshot at a time, which all concurrent scrapes share.
type snapshotReader struct {
	session      *service.Session
	log          *slog.Logger
	failureLog   rate.Sometimes
	readRequests chan struct{}

	mu sync.Mutex
	// latest is nil after a failure, because a stale backlog would mislead an autoscaler.
	latest      *statsSnapshot
	cachedUntil time.Time
	// readDone is closed when the running read, or else the next one, ends.
	readDone chan struct{}
}

func newSnapshotReader(session *service.Session, log *slog.Logger) *snapshotReader {
	return &snapshotReader{
		session:      session,
		log:          log,
		failureLog:   rate.Sometimes{Interval: failureLogInterval},
		readRequests: make(chan struct{}, 1),
		readDone:     make(chan struct{}),
	}
}

// getSnapshot returns the cached snapshot, or waits for a new one. If ctx is done first, it returns the previous one.
func (r *snapshotReader) getSnapshot(ctx context.Context) *statsSnapshot {
	if readDone := r.requestRead(); readDone != nil {
		select {
		case <-readDone:
		case <-ctx.Done():
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.latest
}

// requestRead returns nil if the cached snapshot has not expired.
func (r *snapshotReader) requestRead() (readDone <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Now().Before(r.cachedUntil) {
		return nil
	}
	select {
	case r.readRequests <- struct{}{}:
	default:
	}
	return r.readDone
}

func (r *snapshotReader) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.readRequests:
			r.runOnce(ctx)
		}
	}
}

func (r *snapshotReader) runOnce(ctx context.Context) {
	readCtx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	startTime := time.Now()
	topics, err := r.session.SummarizeAllTopics(readCtx, "")
	if err != nil && ctx.Err() == nil {
		r.failureLog.Do(func() {
			r.log.WarnContext(ctx, "cannot read topic and group statistics for /metrics", "error", err)
		})
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.latest = nil
	if err == nil {
		r.latest = &statsSnapshot{topics: topics, startTime: startTime}
		if duration := time.Since(startTime); duration > minCachedDuration {
			r.cachedUntil = time.Now().Add(cacheTTLFactor * duration)
		}
	}
	// Scrapes that arrived during the read share its result.
	select {
	case <-r.readRequests:
	default:
	}
	close(r.readDone)
	r.readDone = make(chan struct{})
}
