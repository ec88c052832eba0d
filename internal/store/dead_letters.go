package store

import (
	"context"
	"errors"

	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/store/entry"
)

var (
	listDeadLettersFunction   = newFunction("list_dead_letters", readOnly)
	removeDeadLettersFunction = newFunctionVariants("remove_dead_letters", durable)
)

const (
	maxDeadLetterIDsPerCall = 200
	// redriveBytesPerCall is about how much more memory the copies of one call take than their dead letters did.
	redriveBytesPerCall = 128 << 10
)

// DeadLetter is a dead letter.
type DeadLetter struct {
	// Serial is unique in its group and partition, and is the time of the failure in microseconds.
	Serial   int64
	Attempts int32
	Reason   string
	Message  entry.Message
}

// ListDeadLetters returns about maxCount of a group's dead letters from minSerial on. It returns none only if there are
// none.
func (s *Store) ListDeadLetters(ctx context.Context, g *Group, minSerial int64, maxCount int) ([]DeadLetter, error) {
	for {
		r, err := s.callOnGroup(ctx, g, listDeadLettersFunction, minSerial, maxCount)
		if err != nil {
			return nil, err
		}
		var letters []DeadLetter
		list := r.readList()
		isEnd := !list.hasMore()
		for list.hasMore() {
			item := list.readList()
			if item.readText() == "batch" {
				letters = s.appendDeadBatch(letters, g.Partition, &item)
				continue
			}
			letter := DeadLetter{Serial: item.readNumber(), Attempts: int32(item.readNumber()), Reason: item.readText()}
			letter.Message, _ = entry.DecodeCopy(item.readText()) // a corrupt copy is listed as its own bytes
			letters = append(letters, letter)
		}
		minSerial = r.readNumber()
		if isEnd || len(letters) > 0 || r.getError() != nil {
			return letters, r.getError()
		}
	}
}

// appendDeadBatch skips the messages whose entries another Redis client has removed.
func (s *Store) appendDeadBatch(letters []DeadLetter, p *Partition, item *reply) []DeadLetter {
	firstSerial := item.readNumber()
	token := ident.Token{Position: ident.Position{Partition: p.Index, Priority: ident.Priority(item.readNumber())}}
	firstID, isSameEntry, fields := item.readEntryID(), item.readBool(), item.readList()
	if !isSameEntry {
		return letters
	}
	content := s.readContent(p, token.Priority, firstID, &fields)
	for failures := item.readList(); failures.hasMore(); {
		token.Index = uint8(failures.readNumber())
		letter := DeadLetter{
			Serial:   firstSerial + int64(token.Index),
			Attempts: int32(failures.readNumber()), Reason: failures.readText(),
		}
		letter.Message, _ = content.Find(token) // a corrupt entry is listed as its own bytes
		if letter.Message.Record != nil {
			letters = append(letters, letter)
		}
	}
	return letters
}

// RedriveDeadLetters redrives the dead letters with these message ids or, if ids is nil, all that exist now. It
// returns their number.
func (s *Store) RedriveDeadLetters(ctx context.Context, g *Group, ids []string) (int64, error) {
	return removeDeadLetters(ids, func(args []any) (reply, error) {
		if s.ReserveCopyMemory(g.Partition, redriveBytesPerCall) {
			r, err := s.callRemoveDeadLetters(ctx, g, "redrive", false, args)
			if !errors.Is(err, apierror.RedisFull) {
				return r, err
			}
		}
		return s.callRemoveDeadLetters(ctx, g, "defer", true, args)
	})
}

// DeleteDeadLetters is RedriveDeadLetters for deleting them.
func (s *Store) DeleteDeadLetters(ctx context.Context, g *Group, ids []string) (int64, error) {
	return removeDeadLetters(ids, func(args []any) (reply, error) {
		return s.callRemoveDeadLetters(ctx, g, "delete", true, args)
	})
}

func (s *Store) callRemoveDeadLetters(
	ctx context.Context, g *Group, action string, allowsOOM bool, args []any,
) (reply, error) {
	args = append([]any{action, newNonce(), g.IsOrdered}, args...)
	return s.callOnGroup(ctx, g, removeDeadLettersFunction.choose(allowsOOM), args...)
}

// removeDeadLetters passes max_serial and some ids to call until all are handled.
func removeDeadLetters(ids []string, call func(args []any) (reply, error)) (count int64, err error) {
	var maxSerial int64
	for removesAll := ids == nil; removesAll || len(ids) > 0; {
		args := []any{maxSerial}
		for _, id := range ids[:min(len(ids), maxDeadLetterIDsPerCall)] {
			args = append(args, id)
		}
		r, err := call(args)
		if err != nil {
			return count, err
		}
		count += r.readNumber()
		if removesAll {
			removesAll = r.readNumber() > 0
		} else {
			ids = ids[r.readCount(len(ids)):]
		}
		maxSerial = r.readNumber()
		if err := r.getError(); err != nil {
			return count, err
		}
	}
	return count, nil
}
