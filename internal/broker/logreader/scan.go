package logreader

import (
	"context"
	"math"
	"slices"
	"strconv"

	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/base/limits"
	"github.com/leatmq/leat/internal/base/parallel"
	"github.com/leatmq/leat/internal/broker/catalog"
	"github.com/leatmq/leat/internal/broker/frame"
	"github.com/leatmq/leat/internal/store"
)

// readOrder starts with the normal log, because reading it reveals which other logs the partition has.
var readOrder = [...]ident.Priority{ident.Normal, ident.High, ident.Low}

// scanMode determines the direction of a scan, and its treatment of messages that cannot be delivered.
type scanMode uint8

const (
	// modeFollow skips expired messages, and reports undecodable and oversized ones as a gap.
	modeFollow scanMode = iota
	// modeList and modeListBackwards include every stored message.
	modeList
	modeListBackwards
)

// scan merges the priority logs of a topic's partitions by time.
type scan struct {
	*Reader
	topic  *catalog.Topic
	mode   scanMode
	cursor ident.Cursor
	// logs has one element for each priority of each partition, by partition and then in readOrder.
	logs []*priorityLog
	// hasGap reports that messages were missed. missedCount counts those whose number is known.
	hasGap      bool
	missedCount int64
}

// priorityLog is the read state of one Redis stream.
type priorityLog struct {
	partition *store.Partition
	priority  ident.Priority
	// cursor points into scan.cursor.
	cursor *ident.LogCursor
	// entries have been read from Redis, and not yet consumed completely.
	entries []store.LogEntry
	// exhausted reports that the last read reached the end of the log.
	exhausted bool
	// priorityMask is the partition's latest store.Page.PriorityMask, shared by its logs.
	priorityMask *byte
}

func (l *priorityLog) exists() bool { return *l.priorityMask&store.PriorityBit(l.priority) != 0 }

// newScan returns a scan that resumes at cursor. If cursor is nil, the caller must call seekToStart.
func (r *Reader) newScan(topic *catalog.Topic, cursor ident.Cursor, mode scanMode) *scan {
	s := &scan{Reader: r, topic: topic, mode: mode, cursor: make(ident.Cursor, len(topic.Partitions))}
	// A cursor with another partition count belongs to an earlier incarnation of the topic.
	s.hasGap = cursor != nil && len(cursor) != len(s.cursor)
	if !s.hasGap {
		copy(s.cursor, cursor)
	}
	for i, partition := range topic.Partitions {
		priorityMask := new(store.PriorityBit(ident.Normal))
		for _, priority := range readOrder {
			s.logs = append(s.logs, &priorityLog{
				partition:    partition,
				priority:     priority,
				cursor:       &s.cursor[i].Logs[priority-1],
				priorityMask: priorityMask,
			})
		}
	}
	return s
}

func (s *scan) isBackwards() bool { return s.mode == modeListBackwards }

func (s *scan) getPartitionLogs(partitionIndex int) []*priorityLog {
	return s.logs[len(readOrder)*partitionIndex:][:len(readOrder)]
}

// seekToStart positions a new scan at start.
func (s *scan) seekToStart(ctx context.Context, start store.Start) error {
	return parallel.ForEach(s.topic.Partitions, func(partition *store.Partition) error {
		for _, log := range s.getPartitionLogs(int(partition.Index)) {
			if err := s.seekLog(ctx, log, start); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *scan) seekLog(ctx context.Context, log *priorityLog, start store.Start) error {
	startMs, err := strconv.ParseUint(string(start), 10, 64)
	hasStartTime := err == nil && (startMs > 0 || s.isBackwards())
	*log.cursor = ident.LogCursor{}
	switch {
	case hasStartTime && s.isBackwards():
		log.cursor.Entry = ident.EntryID{Ms: startMs, Seq: math.MaxUint64}
	case hasStartTime:
		log.cursor.Entry = ident.EntryID{Ms: startMs - 1, Seq: math.MaxUint64}
		log.cursor.ConsumedCount = ident.WholeEntry
	case !log.exists():
		return nil
	}
	page, err := s.store.ReadLog(ctx, log.partition, log.priority, *log.cursor, s.isBackwards(), 1)
	if err != nil {
		return err
	}
	s.cursor[log.partition.Index].Generation = page.Generation
	*log.priorityMask = page.PriorityMask
	switch {
	case hasStartTime && page.Offset >= 0:
		log.cursor.Offset = page.Offset
	case hasStartTime:
		log.cursor.Offset = page.Total
	case s.isBackwards():
		log.cursor.Entry = page.Last
	case start == store.Latest:
		*log.cursor = ident.LogCursor{Entry: page.Last, Offset: page.Total, ConsumedCount: ident.WholeEntry}
	default:
		log.cursor.Offset = page.Removed
	}
	return nil
}

// readEntries reads about maxBytes of entries into a log whose buffered entries have all been consumed.
func (s *scan) readEntries(ctx context.Context, log *priorityLog, maxBytes int) error {
	if !log.exists() {
		log.exhausted = true
		return nil
	}
	page, err := s.store.ReadLog(ctx, log.partition, log.priority, *log.cursor, s.isBackwards(), maxBytes)
	if err != nil {
		return err
	}
	if s.cursor[log.partition.Index].Generation != page.Generation && !s.isBackwards() {
		s.resetPartition(int(log.partition.Index), page.Generation)
		return s.readEntries(ctx, log, maxBytes)
	}
	*log.priorityMask = page.PriorityMask
	log.entries = page.Entries
	log.exhausted = !page.More
	if page.CursorTrimmed && page.Removed > log.cursor.Offset {
		s.hasGap = true
		s.missedCount += page.Removed - log.cursor.Offset
		log.cursor.Offset = page.Removed
	}
	if len(log.entries) > 0 && log.entries[0].ID != log.cursor.Entry {
		log.cursor.Entry = log.entries[0].ID
		log.cursor.ConsumedCount = 0
		if page.Offset >= 0 {
			log.cursor.Offset = page.Offset
		}
	}
	s.promoter.ScheduleAt(log.partition, page.NextDelayed.At)
	return nil
}

// resetPartition restarts a partition whose cursor belongs to an incarnation that was deleted or lost.
func (s *scan) resetPartition(partitionIndex int, generation int64) {
	if s.cursor[partitionIndex].Generation != 0 {
		s.hasGap = true
	}
	s.cursor[partitionIndex] = ident.PartitionCursor{Generation: generation}
	for _, log := range s.getPartitionLogs(partitionIndex) {
		log.entries = nil
		log.exhausted = false
	}
}

// getNextPosition returns the position of the next message. l.entries must not be empty. In a backwards scan, Index
// counts from the end of the entry.
func (l *priorityLog) getNextPosition() ident.Position {
	position := ident.Position{Partition: l.partition.Index, Priority: l.priority, Entry: l.entries[0].ID}
	if position.Entry == l.cursor.Entry {
		position.Index = l.cursor.ConsumedCount
	}
	return position
}

// fillFrame adds messages to response until it has maxMessages or about maxBytes, a gap occurs, or the scan ends.
// In modeFollow it does not read from Redis once response has a message.
func (s *scan) fillFrame(ctx context.Context, response *frame.Frame, maxMessages, maxBytes int) error {
	for len(response.Deliveries) < maxMessages && response.Bytes < maxBytes && !s.hasGap {
		var next *priorityLog
		for _, log := range s.logs {
			for len(log.entries) == 0 && !log.exhausted {
				if s.mode == modeFollow && len(response.Deliveries) > 0 {
					return nil
				}
				if err := s.readEntries(ctx, log, maxBytes/len(s.cursor)+1); err != nil || s.hasGap {
					return err
				}
			}
			if len(log.entries) > 0 && (next == nil || s.precedes(log, next)) {
				next = log
			}
		}
		if next == nil || !s.consumeEntry(next, response, maxMessages) {
			return nil
		}
	}
	return nil
}

// precedes reports whether the next message of a comes before that of b in the scan's direction.
func (s *scan) precedes(a, b *priorityLog) bool {
	isOlder := a.getNextPosition().Compare(b.getNextPosition()) < 0
	return isOlder != s.isBackwards()
}

// consumeEntry moves the messages of log's first entry to response, and reports whether it consumed all of them.
func (s *scan) consumeEntry(log *priorityLog, response *frame.Frame, maxMessages int) bool {
	logEntry, position := log.entries[0], log.getNextPosition()
	isFollowing := s.mode == modeFollow
	log.cursor.Entry = logEntry.ID
	log.cursor.ConsumedCount = position.Index
	for ; int(log.cursor.ConsumedCount) < len(logEntry.Records); log.cursor.ConsumedCount++ {
		position.Index = log.cursor.ConsumedCount
		if s.isBackwards() {
			position.Index = uint8(len(logEntry.Records)-1) - log.cursor.ConsumedCount
		}
		message := logEntry.Message(position)
		messageBytes := message.Bytes()
		if len(response.Deliveries) == maxMessages || !response.Fits(messageBytes) {
			return false
		}
		// A gap has a frame of its own, so that it is reported at its position in the stream.
		isUndeliverable := isFollowing && (logEntry.DecodeErr != nil || messageBytes > limits.MaxDeliveryBytes)
		if (isUndeliverable && len(response.Deliveries) > 0) || (!isUndeliverable && s.hasGap) {
			return false
		}
		log.cursor.Offset++
		if isUndeliverable {
			s.hasGap = true
			s.missedCount++
		} else if !isFollowing || message.TTL == 0 || !message.Expired(s.store.Now()) {
			response.Add(message)
		}
	}
	log.cursor.ConsumedCount = ident.WholeEntry
	log.entries[0] = store.LogEntry{} // releases the entry's memory
	log.entries = log.entries[1:]
	return true
}

func (s *scan) isAtEnd() bool {
	return !slices.ContainsFunc(s.logs, func(log *priorityLog) bool { return len(log.entries) > 0 || !log.exhausted })
}
