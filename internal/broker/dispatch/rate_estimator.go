package dispatch

import (
	"time"

	"github.com/leatmq/leat/internal/base/limits"
)

const (
	rateBucketCount    = 10
	rateBucketDuration = time.Second / rateBucketCount
	// idleTimeDivisor scales down the time without in-flight deliveries: 30 s of it ages the
	// samples as much as 1 s of busy time.
	idleTimeDivisor = 30
	// maxWindowGrowthFactor limits the window to this multiple of the sampled settle count.
	maxWindowGrowthFactor = 4
	// recentRateHeadroom limits the window to this multiple of the most recent settle rate.
	recentRateHeadroom = 2
)

// rateSample is the number of messages that a consumer settled during busyTime.
type rateSample struct {
	settledCount int
	busyTime     time.Duration
}

func (s *rateSample) add(other rateSample) {
	s.settledCount += other.settledCount
	s.busyTime += other.busyTime
}

// getRate returns messages per second, with minBusyTime as the lower bound of the divisor.
func (s *rateSample) getRate(minBusyTime time.Duration) int {
	return int(time.Duration(s.settledCount) * time.Second / max(s.busyTime, minBusyTime))
}

// RateEstimator derives a consumer's in-flight window from its settle rate. Only busy time, in
// which the consumer has in-flight deliveries, enters the rate, so the window stays open between
// bursts. The zero value is ready to use. It is not safe for concurrent use.
type RateEstimator struct {
	// buckets is a ring buffer. currentElapsed is how much of buckets[currentIndex] has elapsed.
	buckets        [rateBucketCount]rateSample
	currentIndex   int
	currentElapsed time.Duration
	updatedAt      time.Time
	hasInFlight    bool
}

// RecordSettled records that the consumer settled settledCount messages at now, and whether it has
// in-flight deliveries from now on. A settledCount of 0 only advances the time.
func (e *RateEstimator) RecordSettled(now time.Time, settledCount int, hasInFlight bool) {
	elapsed := now.Sub(e.updatedAt)
	if !e.hasInFlight {
		elapsed /= idleTimeDivisor
	}
	e.advanceTime(min(elapsed, (rateBucketCount+1)*rateBucketDuration))
	e.buckets[e.currentIndex].settledCount += settledCount
	e.updatedAt = now
	e.hasInFlight = hasInFlight
}

func (e *RateEstimator) advanceTime(elapsed time.Duration) {
	for elapsed > 0 {
		step := min(elapsed, rateBucketDuration-e.currentElapsed)
		elapsed -= step
		e.currentElapsed += step
		if e.hasInFlight {
			e.buckets[e.currentIndex].busyTime += step
		}
		if e.currentElapsed == rateBucketDuration {
			e.currentIndex = (e.currentIndex + 1) % rateBucketCount
			e.currentElapsed = 0
			e.buckets[e.currentIndex] = rateSample{}
		}
	}
}

// GetWindow returns about one second of the consumer's work as of the last RecordSettled, between
// 1 and limits.MaxInFlight. It is the lower of the average rate and recentRateHeadroom times the
// recent rate, so one slow message shrinks the window just as one fast round trip grows it.
func (e *RateEstimator) GetWindow() int {
	var total, recent rateSample
	isRecent := true
	for age := range rateBucketCount {
		bucket := e.buckets[(e.currentIndex+rateBucketCount-age)%rateBucketCount]
		total.add(bucket)
		// The recent sample has at least rateBucketDuration of busy time, and extends back to the
		// previous settlement, because its messages were being processed since then.
		if recent.busyTime >= rateBucketDuration && bucket.settledCount > 0 {
			isRecent = false
		}
		if isRecent {
			recent.add(bucket)
		}
	}
	averageRate := total.getRate(time.Second / maxWindowGrowthFactor)
	recentRate := recent.getRate(rateBucketDuration)
	return max(min(averageRate, recentRateHeadroom*recentRate, limits.MaxInFlight), 1)
}
