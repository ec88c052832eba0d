package entry

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// The reserved fields of a plain entry, which are neither its payload nor attributes.
const (
	reservedPrefix = "leat:"
	keyField       = "leat:key"
	ttlField       = "leat:ttl"
	delayedField   = "leat:delayed"
	// escapePrefix is prepended to an attribute name that collides with the payload field or a reserved field.
	escapePrefix = "leat:attribute:"
)

func (f Format) encodePlainFields(r Record) []any {
	fields := append(make([]any, 0, 2+2*len(r.Attributes)), f.PayloadField, r.Data)
	for name, value := range r.Attributes {
		if name == f.PayloadField || strings.HasPrefix(name, reservedPrefix) {
			name = escapePrefix + name
		}
		fields = append(fields, name, value)
	}
	if r.Key != "" {
		fields = append(fields, keyField, r.Key)
	}
	if r.TTL > 0 {
		fields = append(fields, ttlField, r.TTL)
	}
	return fields
}

// decodePlain preserves every field of an entry, including one from an external client. A reserved field with an
// invalid value becomes an attribute.
func (f Format) decodePlain(fields []string) *Entry {
	var (
		entry       = &Entry{Records: make([]Record, 1)}
		r           = &entry.Records[0]
		hasPayload  bool
		otherFields []string
	)
	for i := 0; i+1 < len(fields); i += 2 {
		name, value := fields[i], fields[i+1]
		switch {
		case name == f.PayloadField && !hasPayload:
			r.Data, hasPayload = []byte(value), true
		case !entry.decodeReservedField(name, value):
			otherFields = append(otherFields, strings.TrimPrefix(name, escapePrefix), value)
		}
	}
	if !hasPayload {
		r.Data = encodeJSON(otherFields)
	} else if len(otherFields) > 0 {
		r.Attributes = toUTF8Map(otherFields)
	}
	entry.computeSize()
	return entry
}

func (e *Entry) decodeReservedField(name, value string) bool {
	r := &e.Records[0]
	switch {
	case name == keyField && r.Key == "" && value != "" && utf8.ValidString(value):
		r.Key = value
		return true
	case name == ttlField && r.TTL == 0:
		if ttl, err := strconv.ParseUint(value, 10, 48); err == nil {
			r.TTL = int64(ttl)
			return true
		}
	case name == delayedField && e.delayedIDs == nil:
		var id delayedID
		if _, err := fmt.Sscanf(value, "%d-%d-%d", &id.due, &id.serial, &id.published); err == nil {
			e.delayedIDs = []delayedID{id}
			return true
		}
	}
	return false
}

// toUTF8Map converts fields to valid protobuf and JSON strings. A value that is not UTF-8 is base64-encoded under
// "NAME:base64", a name that is not UTF-8 becomes "base64:NAME", and a duplicate name gets "#" and its 1-based index
// among the fields.
func toUTF8Map(fields []string) map[string]string {
	text := make(map[string]string, len(fields)/2)
	for i := 0; i+1 < len(fields); i += 2 {
		name, value := fields[i], fields[i+1]
		if !utf8.ValidString(name) {
			name = "base64:" + base64.StdEncoding.EncodeToString([]byte(name))
		}
		if !utf8.ValidString(value) {
			name, value = name+":base64", base64.StdEncoding.EncodeToString([]byte(value))
		}
		for _, exists := text[name]; exists; _, exists = text[name] {
			name += "#" + strconv.Itoa(i/2+1)
		}
		text[name] = value
	}
	return text
}

func encodeJSON(fields []string) []byte { return must(json.Marshal(toUTF8Map(fields))) }
