package settle

import (
	"math/rand/v2"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/store"
)

// maxJitterDivisor adds up to a fifth to a backoff.
const maxJitterDivisor = 5

// computeBackoff returns the delay after a failed attempt.
func computeBackoff(config *leatv1.GroupConfig, attempt int32) time.Duration {
	delay, maxDelay := config.GetMinBackoff().AsDuration(), config.GetMaxBackoff().AsDuration()
	for ; attempt > 1 && delay > 0 && delay < maxDelay; attempt-- {
		delay *= 2
	}
	return min(delay+rand.N(delay/maxJitterDivisor+1), maxDelay)
}

func isLastAttempt(config *leatv1.GroupConfig, attempt int32) bool {
	return config.GetMaxAttempts() > 0 && attempt >= config.GetMaxAttempts()
}

// decideAfterNack decides on an attempt that its subscriber failed. delay is nil for the group's backoff.
func decideAfterNack(config *leatv1.GroupConfig, attempt int32, delay *durationpb.Duration) store.RetryDecision {
	decision := store.RetryDecision{
		Attempts: attempt, IsDead: isLastAttempt(config, attempt), Delay: delay.AsDuration(),
	}
	if delay == nil {
		decision.Delay = computeBackoff(config, attempt)
	}
	return decision
}

// decideAfterExpiry decides on an attempt that ended in a timeout or a crash. That does not show which message was the
// cause, so the last attempt is spent only if the message was its consumer's only delivery.
func decideAfterExpiry(config *leatv1.GroupConfig, lease store.ExpiredLease, wasOnlyDelivery bool) store.RetryDecision {
	attempt := lease.Token.Attempt
	decision := store.RetryDecision{Attempts: attempt}
	switch {
	case lease.Isolation != store.NotCandidate:
		decision.Isolation = store.Isolated
	case lease.EarlierExpiryCount > 0 || isLastAttempt(config, attempt+1):
		decision.Isolation = store.PoisonCandidate
	}
	if isLastAttempt(config, attempt) {
		decision.IsDead = wasOnlyDelivery
		if !wasOnlyDelivery {
			decision.Attempts--
		}
	}
	if lease.EarlierExpiryCount > 0 {
		decision.Delay = computeBackoff(config, attempt)
	}
	return decision
}
