package catalog

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"golang.org/x/time/rate"
)

const (
	finisherInterval = time.Minute
	finisherPageSize = 100
	// finisherTopicsPerSecond limits the load on Redis, since each topic costs at least one call.
	finisherTopicsPerSecond = 10
)

// PendingChangeFinisher is the maintenance job that finishes the changes which a crash or a Redis failure
// interrupted: deletions of topics and groups, and the initialization of a new group's position. Each of them is
// idempotent, so the job may overlap with the original call and with other brokers' jobs.
type PendingChangeFinisher struct {
	catalog *Catalog
	limiter *rate.Limiter
}

func newPendingChangeFinisher(catalog *Catalog) *PendingChangeFinisher {
	return &PendingChangeFinisher{catalog: catalog, limiter: rate.NewLimiter(finisherTopicsPerSecond, finisherPageSize)}
}

// Run scans the catalog immediately, and again finisherInterval after each scan, until ctx ends.
func (f *PendingChangeFinisher) Run(ctx context.Context) {
	for {
		if err := f.runOnce(ctx); err != nil && ctx.Err() == nil {
			f.catalog.options.Logger.WarnContext(ctx, "cannot finish pending catalog changes; retrying",
				"retry_delay", finisherInterval, "error", err)
		}
		select {
		case <-time.After(finisherInterval):
		case <-ctx.Done():
			return
		}
	}
}

// runOnce scans every record once. It continues after a failure in one topic, and returns the first error.
func (f *PendingChangeFinisher) runOnce(ctx context.Context) error {
	var firstErr error
	for after := ""; ; {
		topics, next, err := f.catalog.readTopicPage(ctx, "", after, finisherPageSize)
		if err != nil {
			return cmp.Or(firstErr, err)
		}
		for _, topic := range topics {
			if err := f.limiter.Wait(ctx); err != nil {
				return cmp.Or(firstErr, err)
			}
			if err := f.finishTopicChanges(ctx, topic); err != nil && firstErr == nil {
				firstErr = fmt.Errorf("topic %q: %w", topic.Name, err)
			}
		}
		if next == "" {
			return firstErr
		}
		after = next
	}
}

func (f *PendingChangeFinisher) finishTopicChanges(ctx context.Context, topic *Topic) error {
	if !topic.isLive() {
		return f.catalog.finishTopicDeletion(ctx, topic)
	}
	var firstErr error
	for after := ""; ; {
		groups, next, err := f.catalog.readGroupPage(ctx, topic, after, finisherPageSize)
		if err != nil {
			return cmp.Or(firstErr, err)
		}
		for _, group := range groups {
			firstErr = cmp.Or(firstErr, f.finishGroupChange(ctx, group))
		}
		if next == "" {
			return firstErr
		}
		after = next
	}
}

func (f *PendingChangeFinisher) finishGroupChange(ctx context.Context, group *Group) error {
	if group.isLive() && !group.hasPendingStart() {
		return nil
	}
	// The topic's snapshot is as old as its page. If the topic has been recreated since, the snapshot does not
	// describe this group's partitions, and the next scan handles the group.
	current, _, err := f.catalog.readTopic(ctx, group.Topic.Name, group.Topic)
	if err != nil || !current.isLive() || !current.HasSameUID(group.Topic) {
		return err
	}
	if group.isLive() {
		return f.catalog.RepairGroup(ctx, group)
	}
	return f.catalog.finishGroupDeletion(ctx, group)
}
