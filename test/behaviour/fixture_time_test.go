package behaviour

import (
	"time"

	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/internal/testutil/wait"
)

// Only waitTimeout is an upper bound, so a loaded machine slows a test without failing it.
const (
	waitTimeout           = wait.Timeout           // maximum wait for an expected event
	shortDelay            = 300 * time.Millisecond // a delay or timeout that elapses during the test
	longDelay             = time.Hour              // a delay or timeout that does not elapse during the test
	configPropagationTime = time.Second            // the time within which every broker applies a changed setting
	clockResolution       = 2 * time.Millisecond   // covers the truncation of stored times to milliseconds
	pollInterval          = 20 * time.Millisecond  // how often background workers check whether to stop
)

// getRedisTime reads Redis's clock, which decides due times, deadlines and expiry.
func (tp *topic) getRedisTime() time.Time {
	tp.t.Helper()
	now, err := tp.cluster.redis.Client().Time(tp.t.Context()).Result()
	require.NoError(tp.t, err)
	return now
}

// waitForRedisTime waits until Redis's clock reaches target, and returns the clock's value.
func (tp *topic) waitForRedisTime(target time.Time) time.Time {
	tp.t.Helper()
	var now time.Time
	wait.Until(tp.t, "Redis's clock reaches "+target.String(), func() bool {
		now = tp.getRedisTime()
		return !now.Before(target)
	})
	return now
}

// waitForDuration waits until duration has elapsed on Redis's clock, and returns the clock's value.
// It is only for tests whose subject is elapsed time.
func (tp *topic) waitForDuration(duration time.Duration) time.Time {
	tp.t.Helper()
	return tp.waitForRedisTime(tp.getRedisTime().Add(duration))
}

// createTimeBarrier returns a time that is after every timestamp stored before the call, and before every timestamp
// stored after it.
func (tp *topic) createTimeBarrier() time.Time {
	tp.t.Helper()
	barrier := tp.waitForDuration(clockResolution)
	tp.waitForRedisTime(barrier.Add(clockResolution))
	return barrier
}

// waitForConfigPropagation waits until every broker must have applied a changed setting. Polling the setting instead
// would refresh the caches under test.
func (tp *topic) waitForConfigPropagation() {
	tp.t.Helper()
	tp.waitForDuration(configPropagationTime)
}

// requireElapsed requires that at least minElapsed has elapsed since start.
func requireElapsed(t testingT, start time.Time, minElapsed time.Duration) {
	t.Helper()
	require.GreaterOrEqual(t, time.Since(start), minElapsed-clockResolution, "the event occurred too early")
}
