package store

import (
	"strings"

	"github.com/leatmq/leat/internal/base/ident"
)

// storageMarks has, for each StorageKind of a copy, the byte between the entry id and the index in its batch name.
// lua/lib/batch.lua describes the names.
const storageMarks = "?.!"

func formatBatchName(position ident.Position, storage ident.StorageKind) string {
	name := position.Entry.Append(append(make([]byte, 0, 48), '0'+byte(position.Priority)))
	if storage != ident.StoredInLog {
		name = append(name, storageMarks[storage], position.Index)
	}
	return string(name)
}

// parseBatchName returns a token with the position and the storage kind of the message at index in a batch.
func (r *reply) parseBatchName(p *Partition, name string, index uint8) ident.Token {
	const minLength = len("20-0")
	if len(name) < minLength {
		r.reject("a batch name", name)
		return ident.Token{}
	}
	token := ident.Token{
		Position: ident.Position{Partition: p.Index, Priority: ident.Priority(name[0] - '0'), Index: index},
	}
	if storage := strings.IndexByte(storageMarks, name[len(name)-2]); storage > 0 {
		token.Storage = ident.StorageKind(storage)
		token.Index = name[len(name)-1]
		name = name[:len(name)-2]
	}
	var ok bool
	if token.Entry, ok = ident.ParseEntryID(name[1:]); !ok {
		r.reject("a batch name", name)
	}
	return token
}

// countTokenRange returns how many of the first tokens are consecutive messages of one lease.
func countTokenRange(tokens []ident.Token) int {
	next := tokens[0]
	for count, token := range tokens {
		if token != next || (count > 0 && token.Storage != ident.StoredInLog) {
			return count
		}
		next.Index++
	}
	return len(tokens)
}

func encodeTokenRange(first ident.Token, count int) []byte {
	tokenRange := wireTokenRange{
		Nonce:     first.Nonce,
		Serial:    first.Serial,
		Attempt:   uint32(first.Attempt),
		First:     1,
		BatchName: formatBatchName(first.Position, first.Storage),
	}
	// A copy is the only message of its batch.
	if first.Storage == ident.StoredInLog {
		tokenRange.First += uint32(first.Index)
	}
	tokenRange.Last = tokenRange.First + uint32(count) - 1
	return tokenRange.encode()
}
