package entry

import "github.com/leatmq/leat/internal/base/ident"

// RangeEntry is one entry of an entry range. Entry is nil if it no longer exists in Redis.
type RangeEntry struct {
	*Entry
	ID ident.EntryID
}

// NewRange combines consecutive one-message entries into one Entry, the unit that a group tracks.
func NewRange(rangeEntries []RangeEntry) *Entry {
	entryRange := &Entry{rangeEntries: rangeEntries}
	for _, rangeEntry := range rangeEntries {
		entryRange.Size += entryBytes
		if rangeEntry.Entry != nil {
			entryRange.Size += rangeEntry.Size
		}
	}
	return entryRange
}

// Find returns the message at position in this entry or entry range, with its entry's DecodeErr. The Record is nil if
// the message no longer exists. e may be nil.
func (e *Entry) Find(position ident.Position) (Message, error) {
	if e != nil && int(position.Index) < len(e.rangeEntries) {
		rangeEntry := e.rangeEntries[position.Index]
		e = rangeEntry.Entry
		position.Entry = rangeEntry.ID
		position.Index = 0
	}
	if e == nil || int(position.Index) >= len(e.Records) {
		return Message{}, nil
	}
	return e.Message(position), e.DecodeErr
}
