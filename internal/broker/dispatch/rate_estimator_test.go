package dispatch

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/internal/base/limits"
)

// rateSimulation drives a RateEstimator with a simulated clock. Its methods return the window.
type rateSimulation struct {
	estimator RateEstimator
	now       time.Time
}

func newRateSimulation() *rateSimulation { return &rateSimulation{now: time.Unix(1000, 0)} }

func (s *rateSimulation) processBatch(messageCount int, duration time.Duration) int {
	s.estimator.RecordSettled(s.now, 0, true)
	s.now = s.now.Add(duration)
	s.estimator.RecordSettled(s.now, messageCount, false)
	return s.estimator.GetWindow()
}

func (s *rateSimulation) processMessages(messageCount int, durationPerMessage time.Duration) int {
	for range messageCount {
		s.processBatch(1, durationPerMessage)
	}
	return s.estimator.GetWindow()
}

func (s *rateSimulation) stayIdle(duration time.Duration) int {
	s.now = s.now.Add(duration)
	s.estimator.RecordSettled(s.now, 0, false)
	return s.estimator.GetWindow()
}

func TestRateEstimatorWindowIsOneSecondOfWork(t *testing.T) {
	s := newRateSimulation()
	require.Equal(t, 1, s.stayIdle(0))
	require.Equal(t, maxWindowGrowthFactor, s.processMessages(1, time.Millisecond))
	require.InDelta(t, 1000, s.processMessages(2000, time.Millisecond), 1)
	require.InDelta(t, 1000, s.stayIdle(10*time.Second), 1, "a pause between bursts keeps the window")
	require.Equal(t, 1, s.stayIdle(time.Minute))
	require.InDelta(t, 5, s.processMessages(20, 200*time.Millisecond), 1)
	require.Equal(t, 1, s.processMessages(1, 20*time.Minute))
	require.Equal(t, limits.MaxInFlight, s.processMessages(2*limits.MaxInFlight, time.Microsecond))
}

func TestRateEstimatorWindowShrinksAfterOneSlowMessage(t *testing.T) {
	s := newRateSimulation()
	require.Equal(t, 800, s.processMessages(200, 100*time.Microsecond))
	require.LessOrEqual(t, s.processMessages(1, 300*time.Millisecond), 10)
}

func TestRateEstimatorWindowShrinksWhileNothingIsSettled(t *testing.T) {
	s := newRateSimulation()
	require.Equal(t, 800, s.processMessages(200, 100*time.Microsecond))
	require.Equal(t, 1, s.processBatch(0, 2*rateBucketDuration))
}

func TestRateEstimatorWindowRecoversAfterOneDelayedBatch(t *testing.T) {
	s := newRateSimulation()
	s.processMessages(20_000, 50*time.Microsecond)
	require.Equal(t, limits.MaxInFlight, s.processBatch(5000, 300*time.Millisecond))
}

func TestRateEstimatorWindowIsStableForBatchConsumer(t *testing.T) {
	for _, milliseconds := range []int{30, 130, 450} {
		batchDuration := time.Duration(milliseconds) * time.Millisecond
		s := newRateSimulation()
		rate := int(100 * time.Second / batchDuration)
		for i := range 100 {
			if window := s.processBatch(100, batchDuration); i >= 50 {
				require.GreaterOrEqual(t, window, rate*9/10, "batchDuration=%v", batchDuration)
			}
		}
	}
}
