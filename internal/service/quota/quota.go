// Package quota enforces one broker's limits: the publish rate and stream count of each caller, and the memory
// that Publish requests may occupy. It may import only base.
package quota

import (
	"maps"
	"sync"
	"time"

	"github.com/leatmq/leat/internal/base/apierror"
)

// maxBurst is how far a caller may run ahead of its publish rate.
const maxBurst = time.Second

// Limits are the limits of one caller on one broker. Zero means no limit.
type Limits struct {
	// PublishRate is in messages per second.
	PublishRate int
	// MaxStreams limits open Subscribe streams and long-polling Pull calls together.
	MaxStreams int
}

// Cost is what one request consumes.
type Cost struct {
	// MemoryBytes is reserved from the MemoryBudget while the request runs.
	MemoryBytes int64
	// MessageCount is charged to Limits.PublishRate.
	MessageCount int
	// IsStream counts the request against Limits.MaxStreams while it runs.
	IsStream bool
}

// AppliesTo reports whether cost consumes anything that l limits.
func (l Limits) AppliesTo(cost Cost) bool {
	return (l.PublishRate > 0 && cost.MessageCount > 0) || (l.MaxStreams > 0 && cost.IsStream)
}

// Limiter tracks the usage of callers. It has entries only for callers that are using part of a limit.
type Limiter struct {
	mu sync.Mutex
	// theoreticalArrivalTimes has the GCRA state of each caller: the time at which its publish rate has covered
	// every message charged so far.
	theoreticalArrivalTimes map[string]time.Time
	streamCounts            map[string]int
}

// NewLimiter returns a Limiter with no usage.
func NewLimiter() *Limiter {
	return &Limiter{theoreticalArrivalTimes: map[string]time.Time{}, streamCounts: map[string]int{}}
}

// Charge is the usage that Limiter.Charge recorded for one request. The zero Charge is empty.
type Charge struct {
	limiter         *Limiter
	caller          string
	publishDuration time.Duration
	isStream        bool
}

// Charge records cost for caller, or returns a RESOURCE_EXHAUSTED error and records nothing. Release the result
// when the request ends.
//
// A caller that is less than maxBurst ahead of its rate is admitted whatever cost.MessageCount is, and its next
// request is delayed accordingly. A token bucket would never admit a batch larger than the bucket.
func (l *Limiter) Charge(caller string, limits Limits, cost Cost) (Charge, error) {
	charge := Charge{limiter: l, caller: caller, isStream: cost.IsStream && limits.MaxStreams > 0}
	l.mu.Lock()
	defer l.mu.Unlock()
	if charge.isStream && l.streamCounts[caller] >= limits.MaxStreams {
		return Charge{}, apierror.TooMany.Errorf(
			"caller %q has reached its max-streams of %d (Subscribe streams and waiting Pull calls)",
			caller, limits.MaxStreams)
	}
	if cost.MessageCount > 0 && limits.PublishRate > 0 {
		now := time.Now()
		debt := max(l.theoreticalArrivalTimes[caller].Sub(now), 0)
		if debt >= maxBurst {
			retryDelay := (debt - maxBurst).Truncate(time.Millisecond) + time.Millisecond
			return Charge{}, apierror.RateLimited.Errorf(
				"caller %q exceeded its publish-rate of %d messages per second: retry in %s",
				caller, limits.PublishRate, retryDelay)
		}
		charge.publishDuration = time.Duration(cost.MessageCount) * time.Second / time.Duration(limits.PublishRate)
		l.theoreticalArrivalTimes[caller] = now.Add(debt + charge.publishDuration)
	}
	if charge.isStream {
		l.streamCounts[caller]++
	}
	return charge, nil
}

// Release removes the request from the caller's stream count. Its messages stay charged.
func (c Charge) Release() {
	if !c.isStream {
		return
	}
	c.limiter.mu.Lock()
	defer c.limiter.mu.Unlock()
	c.limiter.streamCounts[c.caller]--
	if c.limiter.streamCounts[c.caller] == 0 {
		delete(c.limiter.streamCounts, c.caller)
	}
}

// RefundMessages removes the request's messages from the caller's publish rate.
func (c Charge) RefundMessages() {
	if c.publishDuration == 0 {
		return
	}
	c.limiter.mu.Lock()
	defer c.limiter.mu.Unlock()
	if arrivalTime, ok := c.limiter.theoreticalArrivalTimes[c.caller]; ok {
		c.limiter.theoreticalArrivalTimes[c.caller] = arrivalTime.Add(-c.publishDuration)
	}
}

// RemoveIdleCallers frees the entries of callers that are no longer ahead of their publish rate.
func (l *Limiter) RemoveIdleCallers() {
	now := time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.theoreticalArrivalTimes, func(_ string, arrivalTime time.Time) bool {
		return arrivalTime.Before(now)
	})
}
