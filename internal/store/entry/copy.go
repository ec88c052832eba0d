package entry

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/leatmq/leat/internal/base/ident"
)

// A retry copy is the format version (1 byte), the uncompressed size of the body (4 bytes), and a body with the
// message's id, publish time, due time and record.
const copyHeaderBytes = 5

// EncodeCopy encodes m as a retry copy or dead letter, which a group stores outside the log.
func EncodeCopy(m Message) []byte {
	b, size := appendBody([]byte{formatVersion, 0, 0, 0, 0}, compressionZstd, func(b []byte) []byte {
		b = appendString(b, m.ID.String())
		return m.append(binary.AppendUvarint(binary.AppendUvarint(b, uint64(m.Published)), uint64(m.Due)))
	})
	binary.BigEndian.PutUint32(b[1:], uint32(size))
	return b
}

// DecodeCopy decodes the result of EncodeCopy. On error, the payload of the returned message is stored itself, so that
// no data is lost.
func DecodeCopy(stored string) (Message, error) {
	m, err := decodeCopy(stored)
	if err != nil {
		return Message{Record: &Record{Data: []byte(stored)}, ID: ident.ID{Priority: ident.Normal}}, err
	}
	return m, nil
}

func decodeCopy(stored string) (Message, error) {
	if len(stored) < copyHeaderBytes || stored[0] != formatVersion {
		return Message{}, fmt.Errorf("value is not a retry copy in format %d", formatVersion)
	}
	size := int(binary.BigEndian.Uint32([]byte(stored[1:copyHeaderBytes])))
	records, err := decompressBody(stored[copyHeaderBytes:], size)
	if err != nil {
		return Message{}, err
	}
	s := recordReader{rest: records}
	m := Message{Record: new(Record)}
	m.ID, err = ident.ParseID("stored id", s.readString())
	m.Published = int64(s.readUvarint())
	m.Due = int64(s.readUvarint())
	s.readRecord(m.Record)
	return m, errors.Join(err, s.checkEnd())
}
