package store

import (
	"context"
	"strings"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/store/entry"
)

var getMessageStatusFunction = newFunction("get_message_status", readOnly)

// MessageStatus is the status of a message in a group.
type MessageStatus struct {
	*leatv1.Standing
	// Token has no nonce if leat cannot settle the message.
	Token ident.Token
	// Position is where a listed message is, or was, in the log.
	Position ident.Position
	// Copy is the encoded message, if the group stores it outside the log.
	Copy string
}

// readMessageStatus reads a status of lua/lib/message_status.lua, and the copy that follows it.
func (r *reply) readMessageStatus(g *Group) MessageStatus {
	item := r.readList()
	standing := &leatv1.Standing{
		Group:   g.Name,
		State:   leatv1.MessageState(item.readNumber()),
		Attempt: int32(item.readNumber()),
		// The name of an external consumer can be any bytes.
		Holder:     strings.ToValidUTF8(item.readText(), "\uFFFD"),
		LastReason: item.readText(),
	}
	serial := item.readNumber()
	standing.SinceTime = entry.ToTimestamp(serial / 1000)
	standing.DueTime = entry.ToTimestamp(item.readNumber())
	token := ident.Token{Serial: uint64(serial), Nonce: uint32(item.readNumber()), Attempt: standing.GetAttempt()}
	return MessageStatus{Standing: standing, Token: token, Copy: r.readText()}
}

// GetMessageStatus returns the status of a message. position is nil if it is not in the log.
func (s *Store) GetMessageStatus(
	ctx context.Context, g *Group, id ident.ID, position *ident.Position,
) (MessageStatus, error) {
	entryID, index := "", uint8(0)
	if position != nil {
		entryID, index = position.Entry.String(), position.Index
	}
	r, err := s.callOnGroup(ctx, g, getMessageStatusFunction, id.String(), uint8(id.Priority), entryID, index)
	if err != nil {
		return MessageStatus{}, err
	}
	return r.readMessageStatus(g), r.getError()
}
