package cli

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"io"
	"iter"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/leatmq/leat/internal/cli/parse"
)

// jsonOutputOptions sort map keys, replace invalid UTF-8, and escape the line separators U+2028 and U+2029.
var jsonOutputOptions = json.JoinOptions(
	json.Deterministic(true), jsontext.AllowInvalidUTF8(true), jsontext.EscapeForJS(true))

// appendJSONLine appends value as one line of JSON that contains no raw control character.
func appendJSONLine(buffer []byte, value any) ([]byte, error) {
	encoded, err := json.Marshal(value, jsonOutputOptions)
	if err != nil {
		return buffer, err
	}
	return append(appendEscapedJSON(buffer, encoded), '\n'), nil
}

func writeJSONLine(writer io.Writer, value any) error {
	line, err := appendJSONLine(nil, value)
	if err == nil {
		_, err = writer.Write(line)
	}
	return err
}

// iterateFields yields the fields of message in declaration order, except unset fields that have explicit presence.
func iterateFields(message proto.Message) iter.Seq2[protoreflect.FieldDescriptor, protoreflect.Value] {
	return func(yield func(protoreflect.FieldDescriptor, protoreflect.Value) bool) {
		reflected := message.ProtoReflect()
		fields := reflected.Descriptor().Fields()
		for i := range fields.Len() {
			field := fields.Get(i)
			if field.HasPresence() && !reflected.Has(field) {
				continue
			}
			if !yield(field, reflected.Get(field)) {
				return
			}
		}
	}
}

// toJSONObject converts message for --json. Unlike protojson it encodes 64-bit integers as numbers and durations as
// seconds, so that jq can compare them, and enums by the short names that flags accept.
func toJSONObject[M proto.Message](message M) any {
	object := map[string]any{}
	for field, value := range iterateFields(message) {
		if !field.IsList() {
			object[string(field.Name())] = toJSONValue(field, value)
			continue
		}
		list := make([]any, value.List().Len())
		for i := range list {
			list[i] = toJSONValue(field, value.List().Get(i))
		}
		object[string(field.Name())] = list
	}
	return object
}

func toJSONValue(field protoreflect.FieldDescriptor, value protoreflect.Value) any {
	if field.Enum() != nil {
		return parse.FormatEnum(field.Enum(), value.Enum())
	}
	if field.Message() == nil {
		return value.Interface()
	}
	switch message := value.Message().Interface().(type) {
	case *durationpb.Duration:
		return message.AsDuration().Seconds()
	case *timestamppb.Timestamp:
		return message.AsTime()
	default:
		return toJSONObject(message)
	}
}
