package behaviour

import (
	"maps"
	"slices"

	pb "github.com/leatmq/leat/gen/leat/v1"
)

// This file is the reference model of a topic and its groups. It has no entries, partitions, brokers or clocks.

const modelAttempts = 3

type modelMessage struct {
	id       string
	key      string
	priority pb.Priority
	expired  bool // its ttl elapses before any group reads it
}

// pendingMessage is a message that a group has not completed.
type pendingMessage struct {
	modelMessage
	state    pb.MessageState
	failures int32
	delivery *pb.Delivery // the most recent delivery
}

type modelGroup struct {
	ignoresKeys     bool
	pendingMessages []*pendingMessage // in delivery order within each key
	dead            []modelMessage
	acked           int64
}

type modelTopic struct {
	log       []modelMessage
	scheduled []modelMessage
	firstIDs  map[[2]string]string // by key and idempotency key
	groups    []*modelGroup
}

func (m *modelTopic) append(message modelMessage) {
	m.log = append(m.log, message)
	for _, g := range m.groups {
		g.enqueue(message)
	}
}

// cancel removes the matching scheduled messages, frees their idempotency keys and returns their ids.
func (m *modelTopic) cancel(ids, keys []string) (cancelled []string) {
	m.scheduled = slices.DeleteFunc(m.scheduled, func(message modelMessage) bool {
		matches := slices.Contains(ids, message.id) || slices.Contains(keys, message.key)
		if matches {
			cancelled = append(cancelled, message.id)
		}
		return matches
	})
	maps.DeleteFunc(m.firstIDs, func(_ [2]string, id string) bool { return slices.Contains(cancelled, id) })
	return cancelled
}

func (g *modelGroup) enqueue(message modelMessage) {
	g.pendingMessages = append(g.pendingMessages,
		&pendingMessage{modelMessage: message, state: pb.MessageState_MESSAGE_STATE_READY})
}

func (g *modelGroup) filterByState(state pb.MessageState) []*pendingMessage {
	return slices.DeleteFunc(slices.Clone(g.pendingMessages),
		func(pending *pendingMessage) bool { return pending.state != state })
}

// findDeliverable returns the messages that the group may deliver now, by id.
func (g *modelGroup) findDeliverable() map[string]*pendingMessage {
	type keyQueue struct {
		key      string
		priority pb.Priority
	}
	locked, deliverable := map[keyQueue]bool{}, map[string]*pendingMessage{}
	for _, pending := range g.pendingMessages {
		if pending.expired {
			continue
		}
		queue := keyQueue{pending.key, pending.priority}
		if pending.state == pb.MessageState_MESSAGE_STATE_READY && !locked[queue] {
			deliverable[pending.id] = pending
		}
		locked[queue] = pending.key != "" && !g.ignoresKeys
	}
	return deliverable
}

func (g *modelGroup) complete(completed *pendingMessage) {
	g.pendingMessages = slices.DeleteFunc(g.pendingMessages,
		func(pending *pendingMessage) bool { return pending == completed })
}

func (g *modelGroup) deadLetter(pending *pendingMessage) {
	g.complete(pending)
	if !slices.Contains(g.dead, pending.modelMessage) { // After a seek, a message can be dead-lettered twice.
		g.dead = append(g.dead, pending.modelMessage)
	}
}

// fail counts a failed attempt and moves pending to the state next, or dead-letters it after the last attempt.
func (g *modelGroup) fail(pending *pendingMessage, next pb.MessageState) {
	if pending.failures++; pending.failures == modelAttempts {
		g.deadLetter(pending)
	}
	pending.state = next
}

// getCounts returns the counts without expired messages. The broker's ready count may be up to expiredCount
// higher.
func (g *modelGroup) getCounts() (exact groupCounts, expiredCount int64) {
	for _, pending := range g.pendingMessages {
		if pending.expired {
			expiredCount++
		}
	}
	return groupCounts{
		ready:    int64(len(g.filterByState(pb.MessageState_MESSAGE_STATE_READY))) - expiredCount,
		inFlight: int64(len(g.filterByState(pb.MessageState_MESSAGE_STATE_IN_FLIGHT))),
		retrying: int64(len(g.filterByState(pb.MessageState_MESSAGE_STATE_RETRYING))),
		dead:     int64(len(g.dead)),
	}, expiredCount
}
