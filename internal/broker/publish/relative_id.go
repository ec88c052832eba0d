package publish

import (
	"encoding/binary"

	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/store"
)

// relativeID is a message id relative to the offsets of its write.
type relativeID struct {
	kind relativeKind
	// ID has the priority and the index. The meaning of its Entry depends on kind.
	ident.ID
}

// relativeKind values are stored in dedup records.
type relativeKind uint8

const (
	// inLog: Seq counts the write's messages of the priority up to the end of the entry.
	inLog relativeKind = iota
	// afterDelay: Ms is the delay, and Seq counts the write's earlier delayed messages.
	afterDelay
	// atTime: as afterDelay, but Ms is the due time.
	atTime
	// absolute: the id is that of an earlier write.
	absolute
)

// The first byte of an encoded run has the kind, a delayed flag and the priority.
const (
	kindShift    = 3
	delayedFlag  = 1 << 2
	priorityMask = 3
	runHeadBytes = 3
)

func (r relativeID) resolve(partition uint8, offsets *store.WriteOffsets) ident.ID {
	id := r.ID
	id.Partition = partition
	firstSerial := offsets.Before[store.DelayedPriority].Seq
	switch r.kind {
	case inLog:
		before := offsets.Before[r.Priority]
		id.Entry = ident.EntryID{Ms: before.Ms, Seq: before.Seq + r.Entry.Seq}
	case afterDelay:
		id.Entry = ident.EntryID{Ms: offsets.NowMs + r.Entry.Ms, Seq: firstSerial + r.Entry.Seq}
	case atTime:
		id.Entry = ident.EntryID{Ms: max(offsets.NowMs, r.Entry.Ms), Seq: firstSerial + r.Entry.Seq}
	case absolute:
	}
	return id
}

// appendDedupValue appends the value of a store.DedupRecord, from which a duplicate gets the same ids: mask with the
// bits of the offsets that ids need, then the runs of ids that differ only in their index.
func appendDedupValue(b []byte, mask byte, ids []relativeID) []byte {
	maskIndex := len(b)
	b = append(b, mask)
	for len(ids) > 0 {
		first, count := ids[0], 1
		next := first
		for next.Index++; count < len(ids) && ids[count] == next; next.Index++ {
			count++
		}
		head := byte(first.kind)<<kindShift | byte(first.Priority)
		if first.Delayed {
			head |= delayedFlag
		}
		if first.kind == inLog {
			b[maskIndex] |= store.PriorityBit(first.Priority)
		} else if first.kind != absolute {
			b[maskIndex] |= store.PriorityBit(store.DelayedPriority)
		}
		b = append(b, head, first.Index, byte(count))
		b = binary.AppendUvarint(binary.AppendUvarint(b, first.Entry.Ms), first.Entry.Seq)
		ids = ids[count:]
	}
	return b
}

// decodeDedupValue returns the absolute ids of an earlier write.
func decodeDedupValue(partition uint8, record *store.ExistingRecord) []relativeID {
	var ids []relativeID
	for value := []byte(record.Value); len(value) > runHeadBytes; {
		id := relativeID{kind: relativeKind(value[0] >> kindShift)}
		id.Priority = ident.Priority(value[0] & priorityMask)
		id.Delayed = value[0]&delayedFlag != 0
		id.Index = value[1]
		count := value[2]
		ms, msBytes := binary.Uvarint(value[runHeadBytes:])
		seq, seqBytes := binary.Uvarint(value[runHeadBytes+msBytes:])
		id.Entry = ident.EntryID{Ms: ms, Seq: seq}
		value = value[runHeadBytes+msBytes+seqBytes:]
		for range count {
			ids = append(ids, relativeID{absolute, id.resolve(partition, &record.Offsets)})
			id.Index++
		}
	}
	return ids
}
