package ident

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
)

const (
	// encodingVersion is the first byte. It also prevents a leading dash, which would be parsed as a flag.
	encodingVersion = 1
	checksumBytes   = 4
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	encoding   = base64.RawURLEncoding.Strict()
)

// Scope binds a token or cursor to a set of names by seeding its checksum. It detects mistakes, not forgery.
type Scope uint32

// NewScope returns the scope of names.
func NewScope(names ...string) Scope {
	var checksum uint32
	for _, name := range names {
		checksum = crc32.Update(checksum, castagnoli, append([]byte(name), 0))
	}
	return Scope(checksum)
}

func (s Scope) computeChecksum(body []byte) uint32 { return crc32.Update(uint32(s), castagnoli, body) }

// EncodeNumbers encodes numbers as a printable string with a checksum.
func (s Scope) EncodeNumbers(numbers ...uint64) string {
	text, _ := s.appendEncoded(nil, numbers)
	return string(text)
}

// appendEncoded appends the encoding of numbers to text, and also returns its checksum.
func (s Scope) appendEncoded(text []byte, numbers []uint64) ([]byte, uint32) {
	body := append(make([]byte, 0, 64), encodingVersion)
	for _, n := range numbers {
		body = binary.AppendUvarint(body, n)
	}
	checksum := s.computeChecksum(body)
	return encoding.AppendEncode(text, binary.BigEndian.AppendUint32(body, checksum)), checksum
}

// DecodeNumbers decodes the result of EncodeNumbers, and reports whether text is valid in this scope.
func (s Scope) DecodeNumbers(text string) ([]uint64, bool) {
	numbers, _, ok := s.appendDecoded(nil, text)
	return numbers, ok
}

// appendDecoded appends the numbers that text encodes, and also returns their checksum.
func (s Scope) appendDecoded(numbers []uint64, text string) ([]uint64, uint32, bool) {
	decoded, err := encoding.DecodeString(text)
	if err != nil || len(decoded) <= checksumBytes || decoded[0] != encodingVersion {
		return nil, 0, false
	}
	body := decoded[:len(decoded)-checksumBytes]
	checksum := binary.BigEndian.Uint32(decoded[len(body):])
	if s.computeChecksum(body) != checksum {
		return nil, 0, false
	}
	for body = body[1:]; len(body) > 0; {
		n, size := binary.Uvarint(body)
		if size <= 0 {
			return nil, 0, false
		}
		numbers = append(numbers, n)
		body = body[size:]
	}
	return numbers, checksum, true
}
