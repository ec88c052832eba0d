package ident

import "github.com/leatmq/leat/internal/base/apierror"

// ErrPageToken is returned for an invalid page_token in any listing.
var ErrPageToken = apierror.InvalidCursor.Errorf(
	"page_token is malformed or belongs to another listing: pass next_page_token unchanged")

// WholeEntry is the LogCursor.ConsumedCount of an entry whose messages have all been read.
const WholeEntry = 255

// LogCursor is a reader's position in one priority log.
type LogCursor struct {
	Entry EntryID
	// Offset is the number of messages in the log before the next one to read.
	Offset int64
	// ConsumedCount is the number of messages of Entry that have been read.
	ConsumedCount uint8
}

// PartitionCursor is a reader's position in one partition.
type PartitionCursor struct {
	// Generation distinguishes the partition from an earlier incarnation that was deleted or lost.
	Generation int64
	Logs       [3]LogCursor
}

// Cursor is a reader's position in each partition of a topic.
type Cursor []PartitionCursor

const (
	// numbersPerPartition is the generation plus four numbers for each priority log.
	numbersPerPartition = 1 + 3*4
	maxCursorLength     = 64 << 10
)

// Encode returns the cursor as a printable string that is valid only in scope.
func (c Cursor) Encode(scope Scope) string {
	numbers := make([]uint64, 0, len(c)*numbersPerPartition)
	for _, partition := range c {
		numbers = append(numbers, uint64(partition.Generation))
		for _, log := range partition.Logs {
			numbers = append(numbers, log.Entry.Ms, log.Entry.Seq, uint64(log.Offset), uint64(log.ConsumedCount))
		}
	}
	return scope.EncodeNumbers(numbers...)
}

// ParseCursor decodes the result of Cursor.Encode, and reports whether text is valid in scope.
func ParseCursor(scope Scope, text string) (Cursor, bool) {
	if len(text) > maxCursorLength {
		return nil, false
	}
	numbers, ok := scope.DecodeNumbers(text)
	if !ok || len(numbers) == 0 || len(numbers)%numbersPerPartition != 0 {
		return nil, false
	}
	cursor := make(Cursor, len(numbers)/numbersPerPartition)
	for i := range cursor {
		cursor[i].Generation = int64(numbers[0])
		numbers = numbers[1:]
		for j := range cursor[i].Logs {
			cursor[i].Logs[j] = LogCursor{EntryID{numbers[0], numbers[1]}, int64(numbers[2]), uint8(numbers[3])}
			numbers = numbers[4:]
		}
	}
	return cursor, true
}
