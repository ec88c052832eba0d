package load

import (
	"context"
	"time"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/historycheck"
)

// runOperator compares each group's backlog with MaxBacklog once a second. In a mixed load it also
// redrives dead letters.
func (l *Load) runOperator(ctx context.Context) {
	for sleepContext(ctx, time.Second) {
		backlogExceeded := false
		for groupIndex, group := range l.config.Groups {
			request := &leatv1.GetGroupRequest{Topic: l.config.Topic, Group: group}
			response, err := l.clients.callOnce(ctx, stubs.GetGroup, request)
			if err != nil {
				continue
			}
			if response.GetGroup().GetStats().GetReady() > l.config.MaxBacklog {
				backlogExceeded = true
			}
			if l.config.Mixed {
				l.redriveDeadLetters(ctx, groupIndex)
			}
		}
		l.backlogExceeded.Store(backlogExceeded)
	}
}

// redriveDeadLetters redrives a group's three oldest dead letters.
func (l *Load) redriveDeadLetters(ctx context.Context, groupIndex int) {
	topic, group := l.config.Topic, l.config.Groups[groupIndex]
	page, err := l.clients.callOnce(ctx, stubs.ListDeadLetters,
		&leatv1.ListDeadLettersRequest{Topic: topic, Group: group, PageSize: 3})
	if err != nil {
		return
	}
	var ids []string
	for _, deadLetter := range page.GetDeadLetters() {
		l.History.Observe(
			historycheck.NewObservation(time.Now(), historycheck.Redriving, groupIndex, deadLetter.GetDelivery()))
		ids = append(ids, deadLetter.GetDelivery().GetId())
	}
	if len(ids) > 0 {
		// The outcome is irrelevant: each message must end as acknowledged or as a dead letter.
		_, _ = l.clients.callOnce(ctx, stubs.RedriveDeadLetters,
			&leatv1.RedriveDeadLettersRequest{Topic: topic, Group: group, Ids: ids})
	}
}
