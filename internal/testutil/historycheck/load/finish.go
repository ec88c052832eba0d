package load

import (
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/historycheck"
)

const (
	pollInterval = 100 * time.Millisecond
	// stallTimeout is how long Finish waits without progress before it reports the remaining
	// messages or Redis keys as violations.
	stallTimeout = time.Minute
	// requiredEmptyPolls is more than one, because the counts are not read atomically.
	requiredEmptyPolls = 3
)

// Finish stops the publishers, waits for the workers to drain the topic, stops them, and checks the
// history. The error reports a failure of these steps; violations are in the report.
func (l *Load) Finish(ctx context.Context) (*historycheck.Report, error) {
	defer l.Stop()
	l.publishers.stop()
	counts, err := l.waitUntilDrained(ctx)
	if err != nil {
		return nil, fmt.Errorf("drain topic %s: %w", l.config.Topic, err)
	}
	l.workers.stop()
	for groupIndex, group := range l.config.Groups {
		listedCount, err := l.observeDeadLetters(ctx, groupIndex)
		if err != nil {
			return nil, fmt.Errorf("list the dead letters of group %s: %w", group, err)
		}
		stats, err := l.getGroupStats(ctx, group)
		if err != nil {
			return nil, fmt.Errorf("count the dead letters of group %s: %w", group, err)
		}
		counts[group+" dead minus listed dead letters"] = stats.GetDead() - listedCount
	}
	final := historycheck.FinalState{Counts: counts}
	if l.config.ListRedisKeys != nil {
		final.LeakedRedisKeys, err = l.deleteTopic(ctx)
		if err != nil {
			return nil, fmt.Errorf("delete topic %s: %w", l.config.Topic, err)
		}
	}
	return l.History.Check(final), nil
}

// waitUntilDrained waits until no message is unsettled or Acks have stalled, and returns the counts.
func (l *Load) waitUntilDrained(ctx context.Context) (map[string]int64, error) {
	var lastAckedCount int64
	var emptyPolls int
	lastProgressAt := time.Now()
	for {
		counts, err := l.getUnsettledCounts(ctx)
		if err != nil {
			return nil, err
		}
		emptyPolls++
		for _, count := range counts {
			if count != 0 {
				emptyPolls = 0
			}
		}
		if _, ackedCount := l.History.GetProgress(); ackedCount != lastAckedCount {
			lastAckedCount = ackedCount
			lastProgressAt = time.Now()
		}
		if emptyPolls == requiredEmptyPolls || time.Since(lastProgressAt) > l.config.AckTimeout+stallTimeout {
			return counts, nil
		}
		if !sleepContext(ctx, pollInterval) {
			return nil, fmt.Errorf("unsettled messages remain (%v): %w", counts, ctx.Err())
		}
	}
}

func (l *Load) getUnsettledCounts(ctx context.Context) (map[string]int64, error) {
	response, err := l.clients.callWithRetry(ctx, stubs.GetTopic, &leatv1.GetTopicRequest{Topic: l.config.Topic})
	if err != nil {
		return nil, err
	}
	counts := map[string]int64{"scheduled": response.GetTopic().GetStats().GetScheduled()}
	for _, group := range l.config.Groups {
		stats, err := l.getGroupStats(ctx, group)
		if err != nil {
			return nil, err
		}
		counts[group+" ready"] = stats.GetReady()
		counts[group+" in_flight"] = stats.GetInFlight()
		counts[group+" retrying"] = stats.GetRetrying()
	}
	return counts, nil
}

func (l *Load) getGroupStats(ctx context.Context, group string) (*leatv1.GroupStats, error) {
	request := &leatv1.GetGroupRequest{Topic: l.config.Topic, Group: group}
	response, err := l.clients.callWithRetry(ctx, stubs.GetGroup, request)
	return response.GetGroup().GetStats(), err
}

// observeDeadLetters records a group's dead letters in the history, and returns their number.
func (l *Load) observeDeadLetters(ctx context.Context, groupIndex int) (count int64, _ error) {
	request := &leatv1.ListDeadLettersRequest{Topic: l.config.Topic, Group: l.config.Groups[groupIndex], PageSize: 1000}
	for {
		page, err := l.clients.callWithRetry(ctx, stubs.ListDeadLetters, request)
		if err != nil {
			return 0, err
		}
		for _, deadLetter := range page.GetDeadLetters() {
			l.History.Observe(
				historycheck.NewObservation(time.Now(), historycheck.LeftDead, groupIndex, deadLetter.GetDelivery()))
			count++
		}
		request.PageToken = page.GetNextPageToken()
		if request.PageToken == "" {
			return count, nil
		}
	}
}

// deleteTopic deletes the topic, and returns the new Redis keys that remain after stallTimeout.
func (l *Load) deleteTopic(ctx context.Context) (leakedKeys []string, _ error) {
	_, err := l.clients.callWithRetry(ctx, stubs.DeleteTopic, &leatv1.DeleteTopicRequest{Topic: l.config.Topic})
	if err != nil && status.Code(err) != codes.NotFound {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	for {
		keys, err := l.config.ListRedisKeys()
		if err != nil {
			return nil, err
		}
		keys = slices.DeleteFunc(keys, func(key string) bool { return slices.Contains(l.initialRedisKeys, key) })
		if len(keys) == 0 || !sleepContext(ctx, pollInterval) {
			return keys, nil
		}
	}
}
