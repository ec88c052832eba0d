package store

import (
	"context"
	"crypto/sha256"

	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/store/entry"
)

var (
	promoteDelayedFunction = newFunction("promote_delayed", idempotent)
	cancelDelayedFunction  = newFunction("cancel_delayed", durable)
	findDelayedFunction    = newFunction("find_delayed", readOnly)
)

const (
	keyDigestBytes       = 16
	maxCancelArgsPerCall = 250
)

// digestKey returns the name of a key among the delayed messages. Unlike a key hash it must never collide, or Cancel
// would delete another key's messages.
func digestKey(key string) []byte {
	if key == "" {
		return nil
	}
	digest := sha256.Sum256([]byte(key))
	return digest[:keyDigestBytes]
}

// PromoteDelayed moves a bounded number of due messages to the log, and returns when the next is due.
func (s *Store) PromoteDelayed(ctx context.Context, p *Partition) (Due, error) {
	// The salt has no cache tag.
	r, err := s.callOnPartition(ctx, p, promoteDelayedFunction, p.Limits.PackSize, newNonce()%(1<<cacheTagShift))
	if err != nil {
		return Due{}, err
	}
	return r.readDue(), r.getError()
}

// CancelDelayed deletes the delayed messages with these ids or keys that are not yet due, and calls onCancelled for
// each.
func (s *Store) CancelDelayed(
	ctx context.Context, p *Partition, ids []ident.ID, keys []string, onCancelled func(ident.ID),
) error {
	for minSerial := int64(0); len(ids)+len(keys) > 0; {
		idCount := min(len(ids), maxCancelArgsPerCall)
		args := []any{minSerial, idCount}
		for _, id := range ids[:idCount] {
			args = append(args, uint8(id.Priority), id.Entry.Ms, id.Entry.Seq)
		}
		for _, key := range keys[:min(len(keys), maxCancelArgsPerCall)] {
			args = append(args, digestKey(key))
		}
		r, err := s.callOnPartition(ctx, p, cancelDelayedFunction, args...)
		if err != nil {
			return err
		}
		for list := r.readList(); list.hasMore(); {
			position := ident.Position{Partition: p.Index, Priority: ident.Priority(list.readNumber())}
			position.Entry = ident.EntryID{Ms: uint64(list.readNumber()), Seq: uint64(list.readNumber())}
			onCancelled(ident.ID{Position: position, Delayed: true})
		}
		ids = ids[r.readCount(len(ids)):]
		keys = keys[r.readCount(len(keys)):]
		minSerial = r.readNumber()
		if err := r.getError(); err != nil {
			return err
		}
	}
	return nil
}

// FindDelayed looks up a message that was published with a delay. It returns the message if it is still scheduled, or
// else the id of the only entry that can contain it, or neither.
func (s *Store) FindDelayed(
	ctx context.Context, p *Partition, id ident.ID,
) (scheduled *entry.Message, entryID *ident.EntryID, err error) {
	r, err := s.callOnPartition(ctx, p, findDelayedFunction, uint8(id.Priority), id.Entry.Ms, id.Entry.Seq)
	if err != nil {
		return nil, nil, err
	}
	switch r.readText() {
	case "scheduled":
		decoded := p.Format.DecodeScheduled(r.readTexts(), int(r.readNumber()))
		scheduled = new(decoded.Message(ident.Position{Partition: p.Index, Priority: id.Priority}))
	case "promoted":
		entryID = new(r.readEntryID())
	}
	return scheduled, entryID, r.getError()
}
