package logreader

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/base/parallel"
	"github.com/leatmq/leat/internal/broker/catalog"
	"github.com/leatmq/leat/internal/broker/frame"
	"github.com/leatmq/leat/internal/store"
)

const (
	maxFrameMessages = 2000
	// pollInterval bounds the delay that an undetected loss of an event can cause.
	pollInterval = 2 * time.Minute
	retryDelay   = 250 * time.Millisecond
)

var errTopicDeleted = errors.New("topic was deleted")

// Follower is a Subscribe stream without a group. It is not safe for concurrent use.
type Follower struct {
	*scan
	scope      ident.Scope
	asText     bool
	frameSizer frame.Sizer
	// lastFrameLength is the number of deliveries in the previous frame, which sizes the next one's buffers.
	lastFrameLength int
	lastPollTime    time.Time
	watches         []*store.Watch
	// hasNewEntries marks the partitions that may have unread entries. wake is signalled when an event marks one.
	hasNewEntries []atomic.Bool
	wake          chan struct{}
}

// Follow opens a stream. req must have passed validation.CheckSubscribe.
func (r *Reader) Follow(ctx context.Context, req *leatv1.SubscribeRequest) (*Follower, error) {
	f := &Follower{
		scope:        ident.NewScope(req.GetTopic()),
		asText:       req.GetAsText(),
		wake:         make(chan struct{}, 1),
		lastPollTime: time.Now(),
	}
	cursor, ok := ident.ParseCursor(f.scope, req.GetStartCursor())
	if !ok && req.GetStartCursor() != "" {
		return nil, apierror.InvalidCursor.Errorf(
			"start_cursor is malformed or belongs to another topic: pass a frame's cursor unchanged")
	}
	err := r.catalog.WithTopic(ctx, req.GetTopic(), catalog.MustExist, func(topic *catalog.Topic) error {
		if err := f.startScan(ctx, r.newScan(topic, cursor, modeFollow)); err != nil || cursor != nil {
			return err
		}
		return f.seekToStart(ctx, store.NewStart(req.GetStart(), req.GetStartTime()))
	})
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// startScan replaces the follower's scan with s, and watches the partitions of its topic.
func (f *Follower) startScan(ctx context.Context, s *scan) error {
	f.Close()
	// Handlers of closed watches may still run, so they must not read f.hasNewEntries.
	hasNewEntries := make([]atomic.Bool, len(s.cursor))
	f.scan = s
	f.hasNewEntries = hasNewEntries
	for i, partition := range s.topic.Partitions {
		f.watches = append(f.watches, s.store.Watch(partition, func(event store.Event) {
			if event.Kind == store.LogChanged || event.Kind == store.EventsLost || event.Kind == store.BrokersChanged {
				hasNewEntries[i].Store(true)
				select {
				case f.wake <- struct{}{}:
				default:
				}
			}
		}))
	}
	return parallel.ForEach(f.watches, func(watch *store.Watch) error { return watch.WaitUntilReady(ctx) })
}

// Close releases the follower's watches.
func (f *Follower) Close() {
	for _, watch := range f.watches {
		watch.Close()
	}
	f.watches = nil
}

// Notice returns a frame with notice and the current cursor, and no deliveries.
func (f *Follower) Notice(notice leatv1.Notice) *leatv1.SubscribeResponse {
	return &leatv1.SubscribeResponse{Notice: notice, Cursor: f.cursor.Encode(f.scope)}
}

// Next waits for a frame of 1 to maxMessages deliveries, or a NOTICE_GAP. It retries transient failures, and returns
// an error if the topic was deleted, the failure is permanent, or ctx ends. No message is lost when ctx ends.
func (f *Follower) Next(ctx context.Context, maxMessages int) (*leatv1.SubscribeResponse, error) {
	for {
		if f.hasGap {
			return f.takeGapNotice(), nil
		}
		response, err := f.readFrame(ctx, maxMessages)
		if response != nil {
			return response, nil
		}
		if errors.Is(err, store.ErrStale) {
			err = f.reloadTopic(ctx)
		}
		if err == nil && !f.hasGap && f.isAtEnd() {
			err = f.waitForEntries(ctx)
		}
		switch {
		case errors.Is(err, errTopicDeleted):
			return nil, apierror.TopicNotFound.Errorf("topic %q was deleted", f.topic.Name)
		case apierror.IsPermanent(err):
			return nil, err
		case err != nil:
			f.waitBeforeRetry(ctx, f.topic.Name, err)
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
}

func (f *Follower) takeGapNotice() *leatv1.SubscribeResponse {
	notice := f.Notice(leatv1.Notice_NOTICE_GAP)
	notice.Missed = f.missedCount
	f.hasGap = false
	f.missedCount = 0
	return notice
}

// readFrame returns the messages that are available now, or nil if there are none.
func (f *Follower) readFrame(ctx context.Context, maxMessages int) (*leatv1.SubscribeResponse, error) {
	for i := range f.hasNewEntries {
		if f.hasNewEntries[i].Swap(false) {
			for _, log := range f.getPartitionLogs(i) {
				log.exhausted = false
			}
		}
	}
	response := frame.New(0, f.asText, min(f.lastFrameLength, maxMessages))
	err := f.fillFrame(ctx, response, min(maxMessages, maxFrameMessages), f.frameSizer.Bytes())
	f.lastFrameLength = len(response.Deliveries)
	if f.lastFrameLength == 0 {
		return nil, err
	}
	f.frameSizer.RecordSent(response.Bytes)
	return &leatv1.SubscribeResponse{Deliveries: response.Deliveries, Cursor: f.cursor.Encode(f.scope)}, nil
}

// reloadTopic resumes after Redis has lost the topic's state. A follower creates no topic, so if the record is lost
// too, reloadTopic fails until another caller has restored it.
func (f *Follower) reloadTopic(ctx context.Context) error {
	isDeleted, err := f.catalog.IsTopicDeleted(ctx, f.topic)
	if err != nil {
		return err
	}
	if isDeleted {
		return errTopicDeleted
	}
	if err := f.catalog.RepairTopic(ctx, f.topic); err != nil {
		return err
	}
	topic, err := f.catalog.GetTopic(ctx, f.topic.Name, catalog.MustExist)
	if err != nil {
		return err
	}
	return f.startScan(ctx, f.newScan(topic, f.cursor, modeFollow))
}

// waitForEntries returns when a partition may have new entries, ctx ends, or a permanent error occurs.
func (f *Follower) waitForEntries(ctx context.Context) error {
	ctx, cancel := context.WithDeadline(ctx, f.lastPollTime.Add(pollInterval))
	var blockingReads errgroup.Group
	for _, partition := range f.topic.Partitions {
		if !partition.Format.Plain {
			break
		}
		blockingReads.Go(func() error {
			defer cancel()
			return f.waitForExternalEntry(ctx, partition)
		})
	}
	select {
	case <-f.wake:
	case <-ctx.Done():
	}
	cancel()
	if time.Since(f.lastPollTime) >= pollInterval {
		f.lastPollTime = time.Now()
		for i := range f.hasNewEntries {
			f.hasNewEntries[i].Store(true)
		}
	}
	return blockingReads.Wait()
}

// waitForExternalEntry blocks on a plain partition, to which external clients append without emitting an event. It
// returns only permanent errors.
func (f *Follower) waitForExternalEntry(ctx context.Context, partition *store.Partition) error {
	lastEntry := f.cursor[partition.Index].Logs[ident.Normal-1].Entry
	for ctx.Err() == nil {
		hasEntry, err := f.store.WaitForEntry(ctx, partition, lastEntry)
		switch {
		case hasEntry:
			f.hasNewEntries[partition.Index].Store(true)
			return nil
		case apierror.IsPermanent(err):
			return err
		case err != nil:
			f.waitBeforeRetry(ctx, f.topic.Name, err)
		}
	}
	return nil
}
