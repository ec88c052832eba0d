package store

import (
	"context"
	"math"
	"time"

	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/store/entry"
)

var publishFunction = newFunctionVariants("publish", durable)

const (
	cacheTagShift = 24
	// caughtUpTTL is how long the lag that a write reports is assumed to hold.
	caughtUpTTL = time.Second
)

// Write is what one call stores in a partition, completely or not at all.
type Write struct {
	Entries      []NewEntry
	Delayed      []DelayedMessage
	DedupRecords []DedupRecord
	// HasKeys reports that a message in Entries has an ordering key, and so must follow the due messages of that key.
	HasKeys bool
	// Keys optionally lists those keys. The write then waits for due messages only if one of the keys has a delayed
	// one.
	Keys []string
	// MinTTL is the shortest ttl of a message in milliseconds, or 0 if none has one.
	MinTTL int64
	// ListItems, if set, are removed from their source list by the write. Redis accepts such a write past maxmemory.
	ListItems *ListItems
}

// NewEntry is an entry to append to the log of a priority.
type NewEntry struct {
	entry.Encoded
	Priority ident.Priority
}

// DelayedMessage is a message to store until it is due.
type DelayedMessage struct {
	Fields []any
	Key    string
	// DedupName is the name of the message's own DedupRecord, or nil.
	DedupName []byte
	// TimeMs is the delay if IsRelative, and otherwise the due time.
	TimeMs     uint64
	IsRelative bool
	Priority   ident.Priority
}

// DedupRecord is an idempotency key that a write stores.
type DedupRecord struct {
	Name []byte
	// Value is a mask, then the caller's own bytes. The mask has the PriorityBit of each WriteOffsets element to keep,
	// and MessageKeyBit.
	Value []byte
}

const (
	// DelayedPriority stands for the delayed messages in PriorityBit and WriteOffsets.
	DelayedPriority = ident.Low + 1
	// MessageKeyBit marks the DedupRecord of a message, which a purge frees, as opposed to that of a request.
	MessageKeyBit = 32
)

// PriorityBit returns a priority's bit in a mask.
func PriorityBit(priority ident.Priority) byte { return 1 << (priority - 1) }

// WriteOffsets locates a write.
type WriteOffsets struct {
	// NowMs is the time of the write.
	NowMs uint64
	// Before has, for each priority, the time of the new entry ids and the number of earlier messages. For
	// DelayedPriority it has the first serial.
	Before [DelayedPriority + 1]ident.EntryID
}

// readWriteOffsets also returns the bytes that follow the offsets.
func (r *reply) readWriteOffsets() (WriteOffsets, string) {
	const numberBytes = 6
	encoded := wireReader{rest: r.readText()}
	mask := byte(encoded.readUint(1))
	offsets := WriteOffsets{NowMs: encoded.readUint(numberBytes)}
	for priority := ident.High; priority <= DelayedPriority; priority++ {
		if mask&PriorityBit(priority) != 0 {
			offsets.Before[priority] = ident.EntryID{
				Ms: encoded.readUint(numberBytes), Seq: encoded.readUint(numberBytes),
			}
		}
	}
	if encoded.isTruncated {
		r.reject("write offsets", encoded.rest)
	}
	return offsets, encoded.rest
}

// WriteOutcome is the outcome of Publish. Only with Stored was the write stored.
type WriteOutcome string

// The outcomes.
const (
	Stored WriteOutcome = "stored"
	// Duplicate reports that some dedup records exist.
	Duplicate WriteOutcome = "duplicate"
	// Full reports that the partition is at a limit.
	Full WriteOutcome = "full"
	// TrimInProgress reports that capacity is being freed.
	TrimInProgress WriteOutcome = "trimming"
	// PromotionInProgress reports that due messages must enter the log before the write's keys.
	PromotionInProgress WriteOutcome = "promoting"
	// SourceListChanged reports that the items are no longer the oldest of their list.
	SourceListChanged WriteOutcome = "list changed"
	// EntryIDOverflow reports that the ids of an external stream are too large to be times.
	EntryIDOverflow WriteOutcome = "id overflow"
)

// ExistingRecord is a dedup record that an earlier write stored.
type ExistingRecord struct {
	// Index is that of the record in Write.DedupRecords.
	Index   int
	Offsets WriteOffsets
	// Value is the earlier writer's own bytes.
	Value string
}

// WriteResult is the result of Publish.
type WriteResult struct {
	Outcome     WriteOutcome
	StoredBytes int64

	// Offsets and NextDelayed are set with Stored.
	Offsets     WriteOffsets
	NextDelayed Due

	// ExistingRecords is set with Duplicate.
	ExistingRecords []ExistingRecord

	// The remaining fields are set with Full.
	ExceedsMaxMessages bool
	SlowestGroup       string
	NextExpiry         Due
}

// Publish stores a write.
func (s *Store) Publish(ctx context.Context, p *Partition, w *Write) (WriteResult, error) {
	// Caching the packs saves this broker's readers the transfer from Redis and the decoding.
	cachesPacks := len(w.Entries) > 0 && w.Entries[0].Decoded != nil && len(s.events.getWatches(&p.keyspace)) > 0
	salt := newNonce() & (math.MaxUint32 >> 8)
	if cachesPacks {
		salt |= uint32(s.cacheTag) << cacheTagShift
	}
	function := publishFunction.choose(w.ListItems != nil)
	r, events, err := s.callWithoutEvents(ctx, &p.keyspace, function, s.encodeWrite(p, w, salt)...)
	if err != nil {
		return WriteResult{}, err
	}
	// Readers must be notified only after the packs are cached.
	defer s.events.emit(&p.keyspace, events)

	result := WriteResult{StoredBytes: r.readNumber(), Outcome: WriteOutcome(r.readText())}
	switch result.Outcome {
	case Stored:
		result.Offsets, _ = r.readWriteOffsets()
		result.NextDelayed = r.readDue()
		if areGroupsCaughtUp := r.readBool(); areGroupsCaughtUp {
			p.caughtUpUntilMs.Store(time.Now().Add(caughtUpTTL).UnixMilli())
		} else {
			p.caughtUpUntilMs.Store(0)
		}
		if cachesPacks {
			s.cacheWrittenPacks(p, w.Entries, salt, result.Offsets)
		}
	case Duplicate:
		for list := r.readList(); list.hasMore(); {
			var existing ExistingRecord
			existing.Index, _ = list.readIndex(len(w.DedupRecords))
			existing.Offsets, existing.Value = list.readWriteOffsets()
			result.ExistingRecords = append(result.ExistingRecords, existing)
		}
	case Full:
		result.ExceedsMaxMessages = r.readBool()
		result.SlowestGroup = r.readText()
		result.NextExpiry = r.readDue()
	case TrimInProgress, PromotionInProgress, SourceListChanged, EntryIDOverflow:
	default:
		r.reject("an outcome", result.Outcome)
	}
	return result, r.getError()
}

func (s *Store) encodeWrite(p *Partition, w *Write, salt uint32) []any {
	header := wirePublishHeader{
		Salt: salt, DedupCount: uint32(len(w.DedupRecords)), MinTTL: uint64(w.MinTTL), HasKeys: w.HasKeys,
	}
	keyDigests := []byte{}
	for _, key := range w.Keys {
		keyDigests = append(keyDigests, digestKey(key)...)
	}
	args := s.newPartitionArgs(p, 8+2*len(w.DedupRecords)+5*(len(w.Entries)+len(w.Delayed)))
	args = w.ListItems.appendArgs(append(args, wireLimits(p.Limits).encode(), header.encode(), keyDigests))
	for _, record := range w.DedupRecords {
		args = append(args, record.Name)
	}
	for _, record := range w.DedupRecords {
		args = append(args, record.Value)
	}

	entryHeaders := []byte{}
	for _, e := range w.Entries {
		entryHeaders = append(entryHeaders, wireEntryHeader{
			Priority:     uint8(e.Priority),
			MessageCount: uint8(e.Count),
			RawBytes:     uint32(e.Size),
			FieldCount:   uint8(len(e.Fields)),
		}.encode()...)
	}
	args = append(args, entryHeaders)
	for _, e := range w.Entries {
		args = append(args, e.Fields...)
	}
	for _, m := range w.Delayed {
		delayedHeader := wireDelayedHeader{
			Priority: uint8(m.Priority), IsRelative: m.IsRelative, Time: m.TimeMs, FieldCount: uint8(len(m.Fields)),
		}
		args = append(append(args, delayedHeader.encode(), digestKey(m.Key), m.DedupName), m.Fields...)
	}
	return args
}
