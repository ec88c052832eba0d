package publish

import (
	"cmp"
	"maps"
	"slices"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/base/limits"
	"github.com/leatmq/leat/internal/store"
	"github.com/leatmq/leat/internal/store/entry"
)

// The approximate Redis memory of a dedup record, and of a delayed message beyond its content.
const (
	dedupRecordBytes    = 100
	delayedMessageBytes = 250
)

// clockToleranceMs is how far in the past a deliver_time must be for the broker to treat it as passed. Only Redis's
// clock can decide on a later one.
const clockToleranceMs = 1000

// writeBuilder builds the write for some requests.
type writeBuilder struct {
	store.Write
	partition *store.Partition
	nowMs     int64
	// dedupOwners has the origin of each of the write's dedup records.
	dedupOwners []dedupOwner
	// bytes is about the memory that the write adds to Redis.
	bytes int
	// areGroupsCaughtUp reports that the write will be read immediately.
	areGroupsCaughtUp bool
	packs             [ident.Low + 1]openPack
}

type dedupOwner struct {
	request *partitionRequest
	key     dedupKey
}

// openPack is the entry that is being filled for one priority.
type openPack struct {
	messages []*leatv1.Message
	ids      []*relativeID
	bytes    int
	// earlierCount is the number of the write's messages in earlier entries of the priority.
	earlierCount uint64
}

// buildWrite encodes the messages that are not known to be duplicates. nowMs estimates Redis's clock.
func buildWrite(p *store.Partition, requests []*partitionRequest, nowMs int64) *writeBuilder {
	b := &writeBuilder{partition: p, nowMs: nowMs, areGroupsCaughtUp: p.AreGroupsCaughtUp()}
	for _, request := range requests {
		for i, message := range request.messages {
			if !request.isDone && !request.results[i].GetDuplicate() {
				b.addMessage(message, &request.relativeIDs[i])
			}
		}
	}
	for priority := ident.High; priority <= ident.Low; priority++ {
		b.closePack(priority)
	}
	var values []byte
	for _, request := range requests {
		if !request.isDone {
			values = b.addDedupRecords(values, request)
		}
	}
	return b
}

func (b *writeBuilder) addMessage(m *leatv1.Message, id *relativeID) {
	*id = relativeID{}
	id.Priority = cmp.Or(ident.Priority(m.GetPriority()), ident.Normal)
	if m.GetTtl() != nil {
		if ttl := limits.ToMillis(m.GetTtl().AsDuration()); ttl > 0 {
			b.MinTTL = min(cmp.Or(b.MinTTL, ttl), ttl)
		}
	}
	if m.GetDelay() != nil && m.GetDelay().AsDuration() > 0 {
		id.kind = afterDelay
		id.Entry.Ms = uint64(limits.ToMillis(m.GetDelay().AsDuration()))
	} else if m.GetDeliverTime() != nil {
		if dueMs := m.GetDeliverTime().AsTime().UnixMilli(); dueMs > b.nowMs-clockToleranceMs {
			id.kind = atTime
			id.Entry.Ms = uint64(dueMs)
		}
	}
	if id.kind != inLog {
		b.addDelayedMessage(m, id)
		return
	}

	pack := &b.packs[id.Priority]
	id.Index = uint8(len(pack.messages))
	pack.messages = append(pack.messages, m)
	pack.ids = append(pack.ids, id)
	pack.bytes += limits.MessageBytes(m)
	b.HasKeys = b.HasKeys || m.GetKey() != ""
	if len(pack.messages) >= int(b.partition.Limits.PackSize) || pack.bytes >= entry.MaxPackBytes {
		b.closePack(id.Priority)
	}
}

func (b *writeBuilder) addDelayedMessage(m *leatv1.Message, id *relativeID) {
	id.Delayed = true
	id.Entry.Seq = uint64(len(b.Delayed))
	b.Delayed = append(b.Delayed, store.DelayedMessage{
		Fields:     b.partition.Format.EncodeDelayed(id.Priority, m),
		Key:        m.GetKey(),
		TimeMs:     id.Entry.Ms,
		IsRelative: id.kind == afterDelay,
		Priority:   id.Priority,
	})
	b.bytes += delayedMessageBytes + limits.MessageBytes(m)
}

func (b *writeBuilder) closePack(priority ident.Priority) {
	pack := &b.packs[priority]
	if len(pack.messages) == 0 {
		return
	}
	encoded := b.partition.Format.Encode(priority, pack.messages, b.areGroupsCaughtUp)
	b.Entries = append(b.Entries, store.NewEntry{Encoded: encoded, Priority: priority})
	b.bytes += encoded.Stored
	pack.earlierCount += uint64(len(pack.messages))
	for _, id := range pack.ids {
		id.Entry.Seq = pack.earlierCount
	}
	pack.messages = pack.messages[:0]
	pack.ids = pack.ids[:0]
	pack.bytes = 0
}

// addDedupRecords appends the records' values to the buffer values, and returns it.
func (b *writeBuilder) addDedupRecords(values []byte, request *partitionRequest) []byte {
	for index, firstIndex := range request.duplicateOf {
		request.relativeIDs[index] = request.relativeIDs[firstIndex]
	}
	for i, key := range request.dedupKeys {
		name, ids, mask := request.dedupKeys[i].name[:], request.relativeIDs, byte(0)
		if key.messageIndex != wholeRequest {
			ids = ids[key.messageIndex : key.messageIndex+1]
			mask = store.MessageKeyBit
			if ids[0].kind == absolute {
				continue
			}
			if ids[0].Delayed {
				b.Delayed[ids[0].Entry.Seq].DedupName = name
			}
		}
		start := len(values)
		values = appendDedupValue(values, mask, ids)
		b.DedupRecords = append(b.DedupRecords, store.DedupRecord{Name: name, Value: values[start:]})
		b.dedupOwners = append(b.dedupOwners, dedupOwner{request, key})
		b.bytes += dedupRecordBytes
	}
	return values
}

func (b *writeBuilder) isEmpty() bool { return len(b.Entries)+len(b.Delayed)+len(b.DedupRecords) == 0 }

// listKeys returns the distinct ordering keys of requests.
func listKeys(requests []*partitionRequest) []string {
	keys := map[string]bool{}
	for _, request := range requests {
		for _, message := range request.messages {
			keys[message.GetKey()] = true
		}
	}
	delete(keys, "")
	return slices.Collect(maps.Keys(keys))
}
