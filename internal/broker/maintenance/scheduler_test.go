package maintenance

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/store"
	"github.com/leatmq/leat/internal/testutil/storetest"
)

type testTarget string

func (t testTarget) Key() string { return string(t) }

// startScheduler returns a scheduler whose job is runOnce, and a function that waits an hour and returns the times of
// the runs since the start. It requires a synctest bubble.
func startScheduler(
	t *testing.T, runOnce func(runIndex int) (store.Due, error),
) (*Scheduler[testTarget], func() []time.Duration) {
	var (
		mu       sync.Mutex
		runTimes []time.Duration
	)
	startedAt := time.Now()
	scheduler := NewScheduler("test", func(context.Context, testTarget) (store.Due, error) {
		mu.Lock()
		defer mu.Unlock()
		runTimes = append(runTimes, time.Since(startedAt))
		return runOnce(len(runTimes) - 1)
	}, slog.New(slog.DiscardHandler))
	storetest.RunTask(t, scheduler.Run)
	return scheduler, func() []time.Duration {
		time.Sleep(time.Hour)
		mu.Lock()
		defer mu.Unlock()
		return runTimes
	}
}

func finishJob(int) (store.Due, error) { return store.Due{}, nil }

func TestSchedulerRunsEachTargetOnceAtEarliestTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		scheduler, getRunTimes := startScheduler(t, finishJob)
		done := scheduler.ScheduleAt("a", time.Now().Add(3*time.Second))
		scheduler.ScheduleAt("a", time.Now().Add(time.Second))
		scheduler.ScheduleAt("a", time.Now().Add(2*time.Second))
		scheduler.ScheduleAt("b", time.Now().Add(4*time.Second))
		require.Nil(t, scheduler.ScheduleAt("zero", time.Time{}))
		require.Nil(t, scheduler.ScheduleAt("distant", time.Now().Add(maxScheduleAhead+time.Second)))
		<-done
		require.Equal(t, []time.Duration{time.Second, 4 * time.Second}, getRunTimes())
	})
}

func TestSchedulerReschedulesByResult(t *testing.T) {
	for name, test := range map[string]struct {
		nextDelay time.Duration
		err       error
		expected  []time.Duration
	}{
		"next due time":   {nextDelay: time.Minute, expected: []time.Duration{0, time.Minute}},
		"transient error": {err: apierror.RedisUnavailable.Errorf("down"), expected: []time.Duration{0, retryDelay}},
		"permanent error": {err: apierror.Internal.Errorf("NOPERM"), expected: []time.Duration{0}},
		"stale target":    {err: store.ErrStale, expected: []time.Duration{0}},
	} {
		synctest.Test(t, func(t *testing.T) {
			scheduler, getRunTimes := startScheduler(t, func(runIndex int) (store.Due, error) {
				if runIndex > 0 {
					return store.Due{}, nil
				}
				return store.Due{At: time.Now().Add(test.nextDelay)}, test.err
			})
			scheduler.ScheduleAt("a", time.Now())
			require.Equal(t, test.expected, getRunTimes(), name)
		})
	}
}

func TestSchedulerSchedulesNothingAfterRunReturns(t *testing.T) {
	scheduler := NewScheduler[testTarget]("test", nil, slog.New(slog.DiscardHandler))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	require.NoError(t, scheduler.Run(ctx))
	require.Nil(t, scheduler.ScheduleAt("a", time.Now()))
}
