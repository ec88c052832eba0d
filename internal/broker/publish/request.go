package publish

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/base/limits"
	"github.com/leatmq/leat/internal/store"
)

// A coalesced write has about maxWriteWeight bytes at most. A message that costs Redis a command of its own weighs
// more, so that the call stays within milliseconds.
const (
	maxWriteWeight = 2 << 20
	messageWeight  = 64
	commandWeight  = 4 << 10
	dedupWeight    = 1 << 10
	// minSharedPackSize is the pack size below which each message counts as a command.
	minSharedPackSize = 10
)

// partitionRequest is the part of a request that goes to one partition.
type partitionRequest struct {
	partition      *store.Partition
	idempotencyKey string
	messages       []*leatv1.Message
	results        []*leatv1.PublishResult
	// relativeIDs has each message's id, or that of the message that it duplicates.
	relativeIDs []relativeID
	dedupKeys   []dedupKey
	// duplicateOf maps a message's index to that of an earlier one in this request with the same idempotency key.
	duplicateOf map[int]int
	// isDone reports that the request has its results, or err.
	isDone bool
	err    error
}

// dedupKey is an idempotency key of a message, or of the request if messageIndex is wholeRequest.
type dedupKey struct {
	name         dedupName
	messageIndex int
}

const wholeRequest = -1

// dedupName is the stored name of an idempotency key.
type dedupName [16]byte

// The first byte of what a dedupName hashes.
const (
	requestKeyKind = 'r'
	messageKeyKind = 'm'
)

func newDedupName(kind byte, key, idempotencyKey string) dedupName {
	b := binary.AppendUvarint(append(make([]byte, 0, 128), kind), uint64(len(key)))
	digest := sha256.Sum256(append(append(b, key...), idempotencyKey...))
	return dedupName(digest[:])
}

func (r *partitionRequest) getWeight() int {
	weight := dedupWeight
	for _, m := range r.messages {
		weight += messageWeight + limits.MessageBytes(m)
		if r.partition.Limits.PackSize < minSharedPackSize || m.GetDelay() != nil || m.GetDeliverTime() != nil {
			weight += commandWeight
		}
		if m.GetIdempotencyKey() != "" {
			weight += dedupWeight
		}
	}
	return weight
}

// prepare collects the idempotency keys, and marks the messages that duplicate an earlier one of the request.
func (r *partitionRequest) prepare() {
	r.relativeIDs = make([]relativeID, len(r.messages))
	if r.partition.Limits.DedupWindow == 0 {
		return
	}
	if r.idempotencyKey != "" {
		r.dedupKeys = append(r.dedupKeys, dedupKey{newDedupName(requestKeyKind, "", r.idempotencyKey), wholeRequest})
	}
	var firstIndexes map[dedupName]int
	for i, m := range r.messages {
		if m.GetIdempotencyKey() == "" {
			continue
		}
		if firstIndexes == nil {
			firstIndexes = make(map[dedupName]int, len(r.messages)-i)
			r.duplicateOf = map[int]int{}
		}
		name := newDedupName(messageKeyKind, m.GetKey(), m.GetIdempotencyKey())
		if firstIndex, isDuplicate := firstIndexes[name]; isDuplicate {
			r.duplicateOf[i] = firstIndex
			r.results[i].Duplicate = true
		} else {
			firstIndexes[name] = i
			r.dedupKeys = append(r.dedupKeys, dedupKey{name, i})
		}
	}
}

// markDuplicate records the ids that an earlier write with the same idempotency key returned.
func (r *partitionRequest) markDuplicate(key dedupKey, ids []relativeID) {
	switch {
	case r.isDone:
	case key.messageIndex != wholeRequest:
		r.relativeIDs[key.messageIndex] = ids[0]
		r.results[key.messageIndex].Duplicate = true
	case len(ids) != len(r.messages):
		r.isDone = true
		r.err = apierror.InvalidField.Errorf(
			"idempotency_key must be unique to a request: it was used for %d messages in this partition, got %d",
			len(ids), len(r.messages))
	default:
		r.isDone = true
		for i, id := range ids {
			r.results[i].Id = id.String()
			r.results[i].Duplicate = true
		}
	}
}

// splitByDedupKey returns the requests that can share a write, and those that have an idempotency key of one of them
// and so must find it in Redis afterwards.
func splitByDedupKey(requests []*partitionRequest) (first, later []*partitionRequest) {
	if len(requests) == 1 {
		return requests, nil
	}
	isUsed := map[dedupName]bool{}
	for _, r := range requests {
		if slices.ContainsFunc(r.dedupKeys, func(key dedupKey) bool { return isUsed[key.name] }) {
			later = append(later, r)
			continue
		}
		for _, key := range r.dedupKeys {
			isUsed[key.name] = true
		}
		first = append(first, r)
	}
	return first, later
}
