package cli

import (
	"cmp"
	"fmt"
	"iter"

	"google.golang.org/protobuf/proto"
)

// printItem prints jsonValue with --json, and otherwise the table to which addRows adds rows.
func (s *session) printItem(jsonValue any, addRows func(*table)) error {
	if s.jsonOutput {
		return writeJSONLine(s.stdout, jsonValue)
	}
	t := newTable(s.stdout)
	addRows(t)
	return t.flush()
}

// printResult prints response with --json, and otherwise summary.
func (s *session) printResult(response proto.Message, summary string) error {
	return s.printItem(toJSONObject(response), func(t *table) { t.addRow(summary) })
}

// printCount prints {"count":2} with --json, and otherwise a summary such as "removed 2 messages".
func (s *session) printCount(verb string, count int64, noun string) error {
	summary := verb + " " + formatCount(count, noun)
	return s.printItem(map[string]int64{"count": count}, func(t *table) { t.addRow(summary) })
}

// formatCount returns a count with its noun, such as "1 message" or "2 messages".
func formatCount(count int64, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprint(count, " ", noun)
}

// listFormat describes how a list of T is printed.
type listFormat[T any] struct {
	header []any
	toRow  func(T) []any
	toJSON func(T) any
}

// printItems prints items as JSON Lines with --json, and otherwise as a table.
func (f listFormat[T]) printItems(s *session, items iter.Seq2[T, error]) error {
	t := newTable(s.stdout)
	// The header is deferred, so that nothing is printed if the first RPC fails.
	addHeaderOnce := func() {
		if !s.jsonOutput && t.rowCount == 0 {
			t.addRow(f.header...)
		}
	}
	for item, err := range items {
		switch {
		case err != nil:
		case s.jsonOutput:
			err = writeJSONLine(t.buffer, f.toJSON(item))
		default:
			addHeaderOnce()
			t.addRow(f.toRow(item)...)
		}
		if err != nil {
			return cmp.Or(t.flush(), err)
		}
	}
	addHeaderOnce()
	return t.flush()
}

// limitItems yields at most limit of items. A limit of 0 yields all of them.
func limitItems[T any](limit uint64, items iter.Seq2[T, error]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var count uint64
		for item, err := range items {
			count++
			if !yield(item, err) || count == limit {
				return
			}
		}
	}
}
