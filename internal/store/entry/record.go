// Package entry encodes and decodes stored messages: packed entries, plain entries and retry copies. It does no I/O and
// imports only base and gen.
package entry

import (
	"encoding/binary"
	"errors"
	"unicode/utf8"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/base/limits"
)

// Record is the published content of a message. Records are shared and must not be modified.
type Record struct {
	Data       []byte
	Key        string
	Attributes map[string]string
	// TTL is in milliseconds. 0 means no expiry.
	TTL int64
}

// Message is a Record with its id, publish time and due time. Times are Unix milliseconds.
type Message struct {
	*Record
	ID        ident.ID
	Published int64
	Due       int64
}

// Expired reports whether the message's ttl has passed.
func (m Message) Expired(now int64) bool { return m.TTL > 0 && now > m.Due+m.TTL }

// Bytes returns an upper bound on the record's size in a frame, including its id and ack token.
func (r *Record) Bytes() int {
	bytes := 176 + len(r.Data) + len(r.Key)
	for name, value := range r.Attributes {
		bytes += 12 + len(name) + len(value)
	}
	return bytes
}

func newRecord(m *leatv1.Message) Record {
	r := Record{Data: m.GetData(), Key: m.GetKey(), Attributes: m.GetAttributes()}
	if m.GetTtl() != nil {
		r.TTL = limits.ToMillis(m.GetTtl().AsDuration())
	}
	return r
}

// A record starts with a varint: the payload length shifted left by 3 bits, combined with these flags.
const (
	hasKey = 1 << iota
	hasAttributes
	hasTTL
)

func (r *Record) append(b []byte) []byte {
	flags := uint64(len(r.Data)) << 3
	if r.Key != "" {
		flags |= hasKey
	}
	if len(r.Attributes) > 0 {
		flags |= hasAttributes
	}
	if r.TTL > 0 {
		flags |= hasTTL
	}
	b = binary.AppendUvarint(b, flags)
	if flags&hasKey != 0 {
		b = appendString(b, r.Key)
	}
	if flags&hasAttributes != 0 {
		b = binary.AppendUvarint(b, uint64(len(r.Attributes)))
		for name, value := range r.Attributes {
			b = appendString(appendString(b, name), value)
		}
	}
	if flags&hasTTL != 0 {
		b = binary.AppendUvarint(b, uint64(r.TTL))
	}
	return append(b, r.Data...)
}

func appendString(b []byte, text string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(text))), text...)
}

var errMalformed = errors.New("records are malformed")

// recordReader decodes records. On malformed input it sets failed and returns zero values.
type recordReader struct {
	rest   []byte
	failed bool
}

func (s *recordReader) readUvarint() uint64 {
	n, size := binary.Uvarint(s.rest)
	if size <= 0 {
		s.failed = true
		return 0
	}
	s.rest = s.rest[size:]
	return n
}

func (s *recordReader) readBytes(n uint64) []byte {
	if n > uint64(len(s.rest)) {
		s.failed = true
		return nil
	}
	b := s.rest[:n:n]
	s.rest = s.rest[n:]
	return b
}

func (s *recordReader) readString() string {
	b := s.readBytes(s.readUvarint())
	s.failed = s.failed || !utf8.Valid(b)
	return string(b)
}

func (s *recordReader) readRecord(r *Record) {
	flags := s.readUvarint()
	if flags&hasKey != 0 {
		r.Key = s.readString()
	}
	if flags&hasAttributes != 0 {
		count := s.readUvarint()
		r.Attributes = make(map[string]string, min(count, limits.MaxAttributes))
		for ; count > 0 && !s.failed; count-- {
			name := s.readString()
			r.Attributes[name] = s.readString()
		}
	}
	if flags&hasTTL != 0 {
		r.TTL = int64(s.readUvarint())
	}
	r.Data = s.readBytes(flags >> 3)
}

func (s *recordReader) checkEnd() error {
	if s.failed || len(s.rest) > 0 {
		return errMalformed
	}
	return nil
}
