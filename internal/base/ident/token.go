package ident

import (
	"strconv"
	"strings"

	"github.com/leatmq/leat/internal/base/apierror"
)

// StorageKind identifies where a group stores an unsettled message.
type StorageKind uint8

// The storage kinds. Their values are encoded in ack tokens.
const (
	StoredInLog     StorageKind = iota // as a reference to its log entry
	StoredAsCopy                       // as a retry copy outside the log, after a failure
	StoredAsRedrive                    // as a retry copy, at a position assigned by the redrive
)

// Token identifies one delivery.
type Token struct {
	Position
	// Serial distinguishes this lease from other leases of the same message.
	Serial uint64
	// Nonce distinguishes this read of the entry from one before a seek or a flush.
	Nonce uint32
	// Salt distinguishes the entry from a lost entry with the same id.
	Salt    uint32
	Attempt int32
	Storage StorageKind
}

// An encoded token is a prefix, shared by all messages of a lease, and a suffix with an 8-bit index and 12 check bits.
const (
	suffixLength   = 4
	maxTokenLength = 128
	suffixDigits   = "0123456789abcdefghijklmnopqrstuv"
)

func appendSuffix(b []byte, checksum uint32, index uint8) []byte {
	n := uint32(index)<<12 | (checksum+uint32(index))*0x9E3779B1>>20
	return append(b, suffixDigits[n>>15], suffixDigits[n>>10&31], suffixDigits[n>>5&31], suffixDigits[n&31])
}

// TokenEncoder encodes the ids and tokens of many messages with few allocations. It is fastest when the messages of one
// entry are consecutive.
type TokenEncoder struct {
	Scope Scope

	text        strings.Builder
	lastID      ID
	idPrefix    []byte
	lastToken   Token
	tokenPrefix []byte
	checksum    uint32
}

// Grow reserves capacity for that many more bytes of ids and tokens.
func (e *TokenEncoder) Grow(bytes int) { e.text.Grow(bytes) }

// copyToString copies b into the shared buffer, and returns the copy.
func (e *TokenEncoder) copyToString(b []byte) string {
	e.text.Write(b)
	return e.text.String()[e.text.Len()-len(b):]
}

// EncodeID returns id.String().
func (e *TokenEncoder) EncodeID(id ID) string {
	index := id.Index
	id.Index = 0
	if id != e.lastID {
		e.lastID = id
		e.idPrefix = id.appendPrefix(resetPrefixBuffer(e.idPrefix))
	}
	return e.copyToString(strconv.AppendUint(e.idPrefix, uint64(index), 10))
}

// EncodeToken encodes t in e.Scope.
func (e *TokenEncoder) EncodeToken(t Token) string {
	index := t.Index
	t.Index = 0
	if t != e.lastToken {
		e.lastToken = t
		e.tokenPrefix, e.checksum = e.Scope.appendEncoded(resetPrefixBuffer(e.tokenPrefix), []uint64{
			uint64(t.Partition)<<4 | uint64(t.Storage)<<2 | uint64(t.Priority), t.Entry.Ms, t.Entry.Seq,
			t.Serial, uint64(t.Nonce), uint64(t.Salt), uint64(t.Attempt),
		})
	}
	return e.copyToString(appendSuffix(e.tokenPrefix, e.checksum, index))
}

// resetPrefixBuffer returns an empty buffer with capacity for any prefix and its suffix.
func resetPrefixBuffer(prefix []byte) []byte {
	if prefix == nil {
		return make([]byte, 0, maxTokenLength)
	}
	return prefix[:0]
}

// ParseTokens parses tokens of this scope. It returns InvalidToken if any of texts is invalid.
func (s Scope) ParseTokens(texts []string) ([]Token, error) {
	var (
		tokens   = make([]Token, len(texts))
		prefix   string
		token    Token
		checksum uint32
	)
	for i, text := range texts {
		ok := len(text) > suffixLength && len(text) <= maxTokenLength
		suffixStart := len(text) - suffixLength
		if ok && text[:suffixStart] != prefix {
			prefix = text[:suffixStart]
			token, checksum, ok = s.parsePrefix(prefix)
		}
		if ok {
			high := strings.IndexByte(suffixDigits, text[suffixStart])
			low := strings.IndexByte(suffixDigits, text[suffixStart+1])
			token.Index = uint8(high<<3 | low>>2)
			ok = string(appendSuffix(make([]byte, 0, suffixLength), checksum, token.Index)) == text[suffixStart:]
		}
		if !ok {
			return nil, apierror.InvalidToken.Errorf(
				"ack_tokens[%d] is malformed or belongs to another topic or group: "+
					"pass a delivery's ack_token unchanged, with its topic and group", i)
		}
		tokens[i] = token
	}
	return tokens, nil
}

func (s Scope) parsePrefix(prefix string) (Token, uint32, bool) {
	n, checksum, ok := s.appendDecoded(make([]uint64, 0, 7), prefix)
	if !ok || len(n) != 7 {
		return Token{}, 0, false
	}
	t := Token{
		Entry: EntryID{n[1], n[2]}, Partition: uint8(n[0] >> 4), Priority: Priority(n[0] & 3),
		Serial: n[3], Nonce: uint32(n[4]), Salt: uint32(n[5]), Attempt: int32(n[6]),
		Storage: StorageKind(n[0] >> 2 & 3),
	}
	return t, checksum, t.Priority != 0 && t.Storage <= StoredAsRedrive
}
