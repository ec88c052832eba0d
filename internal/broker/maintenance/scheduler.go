// Package maintenance runs the background jobs on partitions: promoting delayed messages, trimming, deleting expired
// messages and deleting unused function libraries. Every broker runs them, and the store makes each step happen once.
// It imports catalog, store and base.
package maintenance

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/base/throttle"
	"github.com/leatmq/leat/internal/store"
)

const (
	// maxScheduleAhead bounds a Scheduler's memory. A sweep finds later work again.
	maxScheduleAhead = 10 * time.Minute
	retryDelay       = 500 * time.Millisecond
	workerCount      = 4
)

// Target is what a scheduled job runs on: a partition, or a group in one.
type Target interface {
	// Key is equal for the values that refer to the same target.
	Key() string
}

// Scheduler runs a job for each target at the earliest time requested.
type Scheduler[T Target] struct {
	jobName string
	// runOnce does a bounded amount of work, and returns when the job is next due.
	runOnce  func(context.Context, T) (store.Due, error)
	failures *throttle.Logger

	mu sync.Mutex
	// tasks is nil once Run has returned.
	tasks    map[string]*scheduledTask[T]
	dueTasks chan *scheduledTask[T]
	stopped  chan struct{}
}

type scheduledTask[T Target] struct {
	target T
	at     time.Time
	timer  *time.Timer
	// done is closed after the run.
	done chan struct{}
}

// NewScheduler returns a Scheduler. jobName appears in its log lines.
func NewScheduler[T Target](
	jobName string, runOnce func(context.Context, T) (store.Due, error), log *slog.Logger,
) *Scheduler[T] {
	return &Scheduler[T]{
		jobName:  jobName,
		runOnce:  runOnce,
		failures: throttle.NewLogger(log),
		tasks:    map[string]*scheduledTask[T]{},
		dueTasks: make(chan *scheduledTask[T]),
		stopped:  make(chan struct{}),
	}
}

// ScheduleAt runs the job for target at a time, unless it is already scheduled earlier. The zero time is never. The
// returned channel is closed after that run; it is nil if nothing was scheduled.
func (s *Scheduler[T]) ScheduleAt(target T, at time.Time) <-chan struct{} {
	if at.IsZero() || time.Until(at) > maxScheduleAhead {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tasks == nil {
		return nil
	}
	if task := s.tasks[target.Key()]; task != nil {
		task.target = target
		if at.Before(task.at) && task.timer.Stop() {
			task.at = at
			task.timer.Reset(time.Until(at))
		}
		return task.done
	}
	task := &scheduledTask[T]{target: target, at: at, done: make(chan struct{})}
	task.timer = time.AfterFunc(time.Until(at), func() {
		select {
		case s.dueTasks <- task:
		case <-s.stopped:
		}
	})
	s.tasks[target.Key()] = task
	return task.done
}

// Run runs the scheduled tasks until ctx ends.
func (s *Scheduler[T]) Run(ctx context.Context) error {
	var workers sync.WaitGroup
	for range workerCount {
		workers.Go(func() {
			for {
				select {
				case task := <-s.dueTasks:
					s.runTask(ctx, task)
				case <-ctx.Done():
					return
				}
			}
		})
	}
	workers.Wait()
	close(s.stopped)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, task := range s.tasks {
		task.timer.Stop()
	}
	s.tasks = nil
	return nil
}

func (s *Scheduler[T]) runTask(ctx context.Context, task *scheduledTask[T]) {
	defer close(task.done)
	s.mu.Lock()
	target := task.target
	delete(s.tasks, target.Key())
	s.mu.Unlock()

	next, err := s.runOnce(ctx, target)
	switch {
	case err == nil:
		s.ScheduleAt(target, next.At)
	case errors.Is(err, store.ErrStale):
	case apierror.IsPermanent(err):
		s.failures.Warn(ctx, "scheduled task failed", err, "task", s.jobName, "partition", target.Key())
	default:
		s.failures.Warn(ctx, "scheduled task failed; retrying", err,
			"task", s.jobName, "partition", target.Key(), "retry_delay", retryDelay)
		s.ScheduleAt(target, time.Now().Add(retryDelay))
	}
}
