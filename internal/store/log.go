package store

import (
	"context"

	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/store/entry"
)

var readLogFunction = newFunction("read_log", idempotent)

// LogEntry is an entry with its id.
type LogEntry struct {
	*entry.Entry
	ID ident.EntryID
}

// Page is consecutive entries of a log, and the state of that log.
type Page struct {
	// Generation distinguishes the partition from an earlier one that was deleted or lost.
	Generation int64
	// PriorityMask has the PriorityBit of each priority that has a log.
	PriorityMask byte
	Last         ident.EntryID
	// Total counts the messages ever appended, and Removed those before the first entry.
	Total, Removed int64
	// CursorTrimmed reports that the log has no entry as old as the cursor.
	CursorTrimmed bool
	Entries       []LogEntry
	// Offset counts the messages before the first of Entries, or is -1 if that is unknown.
	Offset      int64
	More        bool
	NextDelayed Due
}

// ReadLog returns about maxBytes of a log, from the entry of cursor on.
func (s *Store) ReadLog(
	ctx context.Context, p *Partition, priority ident.Priority, cursor ident.LogCursor, isBackward bool, maxBytes int,
) (*Page, error) {
	start := cursor.Entry.String()
	if cursor.ConsumedCount == ident.WholeEntry {
		start = "(" + start
	}
	r, err := s.callOnPartition(ctx, p, readLogFunction, uint8(priority), start, isBackward, maxBytes)
	if err != nil {
		return nil, err
	}
	page := &Page{
		Generation:    r.readNumber(),
		PriorityMask:  byte(r.readNumber()),
		Last:          r.readEntryID(),
		Total:         r.readNumber(),
		Removed:       r.readNumber(),
		CursorTrimmed: r.readBool(),
	}
	for list := r.readList(); list.hasMore(); {
		item := list.readList()
		id := item.readEntryID()
		page.Entries = append(page.Entries, LogEntry{s.decodeEntry(p, priority, id, item.readTexts()), id})
	}
	page.Offset = r.readNumber()
	page.More = r.readBool()
	page.NextDelayed = r.readDue()
	return page, r.getError()
}
