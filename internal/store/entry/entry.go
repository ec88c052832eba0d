package entry

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/base/limits"
)

const (
	formatVersion  = 1
	headerBytes    = 16
	delayedIDBytes = 18

	// MaxPackMessages limits the messages in a packed entry, because a group numbers the leases of an entry in one
	// byte.
	MaxPackMessages = 240
	// MaxPackBytes is the size at which a packed entry is closed. Its last message may exceed it.
	MaxPackBytes = 128 << 10
)

// The field names of a packed entry.
const (
	headerField     = "h"
	bodyField       = "p"
	keyHashesField  = "k"
	delayedIDsField = "o"
)

// Format is the layout of one topic's entries.
type Format struct {
	Plain        bool
	PayloadField string
}

// Encoded is an entry that is ready to be stored. The publish script adds the header of a packed entry.
type Encoded struct {
	Fields []any
	Count  int
	// Size is the uncompressed size of the records. Stored estimates the bytes that Redis stores.
	Size, Stored int
	// Decoded is the result that Decode would return. It is set only for a packed entry encoded with consumersCaughtUp,
	// and shares the messages' memory.
	Decoded *Entry
}

// Encode encodes messages as one entry of a priority log. A plain entry has exactly one message. consumersCaughtUp
// means that the entry will be read immediately, which selects the faster compression.
func (f Format) Encode(priority ident.Priority, messages []*leatv1.Message, consumersCaughtUp bool) Encoded {
	if f.Plain {
		fields := f.encodePlainFields(newRecord(messages[0]))
		return Encoded{Fields: fields, Count: 1, Stored: limits.MessageBytes(messages[0])}
	}
	compression := compressionZstd
	var decoded *Entry
	if consumersCaughtUp {
		compression = compressionS2
		decoded = &Entry{Records: make([]Record, len(messages))}
	}
	body, size := appendBody(nil, compression, func(b []byte) []byte {
		for i, m := range messages {
			record := newRecord(m)
			b = record.append(b)
			if consumersCaughtUp {
				decoded.Records[i] = record
			}
		}
		return b
	})
	fields := []any{bodyField, body}
	if slices.ContainsFunc(messages, func(m *leatv1.Message) bool { return m.GetKey() != "" }) {
		keyHashes := make([]byte, 0, 8*len(messages))
		for _, m := range messages {
			keyHashes = appendKeyHash(keyHashes, priority, m.GetKey())
		}
		fields = append(fields, keyHashesField, keyHashes)
	}
	if consumersCaughtUp {
		decoded.computeSize()
	}
	return Encoded{Fields: fields, Count: len(messages), Size: size, Stored: len(body), Decoded: decoded}
}

// EncodeDelayed encodes a delayed message as parts that the promotion script can concatenate into an entry.
func (f Format) EncodeDelayed(priority ident.Priority, m *leatv1.Message) []any {
	record := newRecord(m)
	if f.Plain {
		return f.encodePlainFields(record)
	}
	encoded := record.append(make([]byte, 0, len(record.Data)+len(record.Key)+16))
	return []any{encoded, appendKeyHash(nil, priority, record.Key)}
}

// appendKeyHash appends the 8 bytes that identify the queue of an ordering key. Zero means no key.
func appendKeyHash(b []byte, priority ident.Priority, key string) []byte {
	if key == "" {
		return binary.BigEndian.AppendUint64(b, 0)
	}
	return binary.BigEndian.AppendUint64(b, xxhash.Sum64String(key)<<2|uint64(priority))
}

// delayedID is the identity of a message that was published with a delay.
type delayedID struct{ due, serial, published uint64 }

// Entry is a decoded stream entry.
type Entry struct {
	Records []Record
	// DecodeErr is set if the entry could not be decoded. The payload of the first record is then the entry's fields as
	// a JSON object.
	DecodeErr error
	// Size estimates the entry's memory use in bytes.
	Size         int
	delayedIDs   []delayedID
	rangeEntries []RangeEntry
}

// entryBytes estimates the memory of an Entry without its records.
const entryBytes = 128

func (e *Entry) computeSize() {
	const recordBytes, mapBytes = 64, 300
	for i := range e.Records {
		r := &e.Records[i]
		e.Size += recordBytes + len(r.Data) + 2*len(r.Key)
		if len(r.Attributes) > 0 {
			e.Size += mapBytes + 2*(r.Bytes()-len(r.Data))
		}
	}
}

// Message returns the message at position, which must be within this entry.
func (e *Entry) Message(position ident.Position) Message {
	entryTime := int64(position.Entry.Ms)
	m := Message{Record: &e.Records[position.Index], ID: ident.ID{Position: position},
		Published: entryTime, Due: entryTime}
	if e.delayedIDs != nil {
		delayed := e.delayedIDs[position.Index]
		m.ID.Entry = ident.EntryID{Ms: delayed.due, Seq: delayed.serial}
		m.ID.Index = 0
		m.ID.Delayed = true
		m.Published = int64(delayed.published)
		m.Due = int64(delayed.due)
	}
	return m
}

type header struct {
	version     byte
	count, size int
	salt        uint32
}

// readHeader parses the header of a packed entry. It must agree with the store's scripts on which entries are packed.
func (f Format) readHeader(fields []string) (header, bool) {
	if f.Plain || len(fields) < 2 || fields[0] != headerField || len(fields[1]) != headerBytes {
		return header{count: 1}, false
	}
	b := []byte(fields[1])
	if b[1] < 1 || b[1] > MaxPackMessages {
		return header{count: 1}, false
	}
	return header{b[0], int(b[1]), int(binary.BigEndian.Uint32(b[2:])), binary.BigEndian.Uint32(b[6:])}, true
}

// Salt returns the value that distinguishes a packed entry from another with the same id, or 0 if the entry is not
// packed.
func (f Format) Salt(fields []string) uint32 {
	h, _ := f.readHeader(fields)
	return h.salt
}

// Decode decodes a stream entry's alternating field names and values.
func (f Format) Decode(fields []string) *Entry {
	if f.Plain {
		return f.decodePlain(fields)
	}
	h, ok := f.readHeader(fields)
	if !ok {
		return newUndecodableEntry(fields, 1, errors.New("entry has no packed header"))
	}
	return decodePacked(h, fields[2:])
}

// DecodeScheduled decodes the stored fields of one delayed message, whose uncompressed record has size bytes.
func (f Format) DecodeScheduled(fields []string, size int) *Entry {
	if f.Plain {
		return f.decodePlain(fields)
	}
	return decodePacked(header{version: formatVersion, count: 1, size: size}, fields)
}

func decodePacked(h header, fields []string) *Entry {
	if h.version != formatVersion {
		err := fmt.Errorf("entry has format %d, but this broker supports format %d", h.version, formatVersion)
		return newUndecodableEntry(fields, h.count, err)
	}
	records, err := decompressBody(getField(fields, bodyField), h.size)
	if err != nil {
		return newUndecodableEntry(fields, h.count, err)
	}
	entry := &Entry{Records: make([]Record, h.count)}
	s := recordReader{rest: records}
	for i := range entry.Records {
		s.readRecord(&entry.Records[i])
	}
	entry.computeSize()
	delayedIDs := getField(fields, delayedIDsField)
	s.failed = s.failed || (delayedIDs != "" && len(delayedIDs) != h.count*delayedIDBytes)
	if err := s.checkEnd(); err != nil {
		return newUndecodableEntry(fields, h.count, err)
	}
	for ; delayedIDs != ""; delayedIDs = delayedIDs[delayedIDBytes:] {
		id := delayedID{due: Uint48(delayedIDs), serial: Uint48(delayedIDs[6:]), published: Uint48(delayedIDs[12:])}
		entry.delayedIDs = append(entry.delayedIDs, id)
	}
	return entry
}

// Uint48 decodes a 6-byte big-endian time or count, as the store's scripts write it.
func Uint48(b string) uint64 {
	return binary.BigEndian.Uint64([]byte("\x00\x00" + b[:6]))
}

func getField(fields []string, name string) string {
	for i := 0; i+1 < len(fields); i += 2 {
		if fields[i] == name {
			return fields[i+1]
		}
	}
	return ""
}

func newUndecodableEntry(fields []string, count int, decodeErr error) *Entry {
	entry := &Entry{Records: make([]Record, count), DecodeErr: decodeErr}
	entry.Records[0].Data = encodeJSON(fields)
	entry.computeSize()
	return entry
}
