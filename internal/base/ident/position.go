package ident

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/leatmq/leat/internal/base/apierror"
)

// Priority selects one of a partition's priority logs. Its values equal those of leatv1.Priority.
type Priority uint8

// The priorities, highest first.
const (
	High Priority = iota + 1
	Normal
	Low
)

// EntryID is the id of a Redis stream entry.
type EntryID struct{ Ms, Seq uint64 }

// ParseEntryID parses an id in Redis's MS-SEQ format.
func ParseEntryID(text string) (EntryID, bool) {
	msText, seqText, _ := strings.Cut(text, "-")
	ms, msErr := strconv.ParseUint(msText, 10, 64)
	seq, seqErr := strconv.ParseUint(seqText, 10, 64)
	return EntryID{ms, seq}, msErr == nil && seqErr == nil
}

// Append appends the id to b in Redis's MS-SEQ format.
func (e EntryID) Append(b []byte) []byte {
	return strconv.AppendUint(append(strconv.AppendUint(b, e.Ms, 10), '-'), e.Seq, 10)
}

func (e EntryID) String() string { return string(e.Append(nil)) }

// Position is the location of a message in a topic's logs. Index is its index within the entry.
type Position struct {
	Entry     EntryID
	Partition uint8
	Priority  Priority
	Index     uint8
}

// Compare orders a topic's messages by time. Within one priority log, that is the log order.
func (p Position) Compare(q Position) int {
	return cmp.Or(
		cmp.Compare(p.Entry.Ms, q.Entry.Ms), cmp.Compare(p.Partition, q.Partition), cmp.Compare(p.Priority, q.Priority),
		cmp.Compare(p.Entry.Seq, q.Entry.Seq), cmp.Compare(p.Index, q.Index),
	)
}

// ID identifies a message permanently. It is the Position at which the message was stored, except that for a delayed
// message Entry contains the due time and a serial number.
type ID struct {
	Position
	Delayed bool
}

// priorityLetters encodes the priority in an id. Upper case marks a delayed message.
const priorityLetters = "hnlHNL"

func (id ID) appendPrefix(b []byte) []byte {
	letter := int(id.Priority) - 1
	if id.Delayed {
		letter += 3
	}
	b = append(strconv.AppendUint(b, uint64(id.Partition), 10), priorityLetters[letter])
	return append(id.Entry.Append(b), '.')
}

func (id ID) String() string {
	return string(strconv.AppendUint(id.appendPrefix(nil), uint64(id.Index), 10))
}

// ParseID parses the result of ID.String. field is the request field that the error names.
func ParseID(field, text string) (ID, error) {
	if letterIndex := strings.IndexAny(text, priorityLetters); letterIndex > 0 {
		letter := strings.IndexByte(priorityLetters, text[letterIndex])
		entryText, indexText, _ := strings.Cut(text[letterIndex+1:], ".")
		entry, _ := ParseEntryID(entryText)
		partition, _ := strconv.ParseUint(text[:letterIndex], 10, 8)
		index, _ := strconv.ParseUint(indexText, 10, 8)
		id := ID{Position{entry, uint8(partition), Priority(letter%3 + 1), uint8(index)}, letter >= 3}
		// The round trip detects every parse error above, and any non-canonical form.
		if id.String() == text {
			return id, nil
		}
	}
	return ID{}, apierror.InvalidField.Errorf(
		"%s must be a message id from Publish or a delivery, got %.64q", field, text)
}
