package parse

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
)

// IsSizeField reports whether field is a byte count.
func IsSizeField(field protoreflect.FieldDescriptor) bool {
	return strings.HasSuffix(string(field.Name()), "_bytes")
}

// Field parses the value of a singular field of a config message. A field of message type must be a Duration.
func Field(field protoreflect.FieldDescriptor, text string) (protoreflect.Value, error) {
	if IsSizeField(field) {
		size, err := Size(text)
		return protoreflect.ValueOfInt64(size), err
	}
	switch field.Kind() {
	case protoreflect.Int32Kind:
		value, err := Int(text, 32)
		return protoreflect.ValueOfInt32(int32(value)), err
	case protoreflect.Int64Kind:
		value, err := Int(text, 64)
		return protoreflect.ValueOfInt64(value), err
	case protoreflect.BoolKind:
		value, err := Bool(text)
		return protoreflect.ValueOfBool(value), err
	case protoreflect.EnumKind:
		number, err := parseEnumNumber(field.Enum(), text)
		return protoreflect.ValueOfEnum(number), err
	case protoreflect.MessageKind:
		duration, err := Duration(text)
		return protoreflect.ValueOfMessage(durationpb.New(duration).ProtoReflect()), err
	default:
		return protoreflect.ValueOfString(text), nil
	}
}

// Enum parses a value of E by its full name (WHEN_FULL_DROP_OLDEST) or its short name (drop-oldest), in any case.
func Enum[E interface {
	~int32
	protoreflect.Enum
}](text string) (E, error) {
	number, err := parseEnumNumber(E(0).Descriptor(), text)
	return E(number), err
}

func parseEnumNumber(enum protoreflect.EnumDescriptor, text string) (protoreflect.EnumNumber, error) {
	text = strings.TrimSpace(text)
	var shortNames []string
	for i := 1; i < enum.Values().Len(); i++ { // Index 0 is the UNSPECIFIED value.
		value := enum.Values().Get(i)
		shortName := FormatEnum(enum, value.Number())
		matchesShortName := strings.EqualFold(strings.ReplaceAll(text, "_", "-"), shortName)
		if matchesShortName || strings.EqualFold(text, string(value.Name())) {
			return value.Number(), nil
		}
		shortNames = append(shortNames, shortName)
	}
	return 0, fmt.Errorf("expected one of %s", strings.Join(shortNames, ", "))
}

// FormatEnum returns the short name of an enum value, such as "drop-oldest" for WHEN_FULL_DROP_OLDEST.
func FormatEnum(enum protoreflect.EnumDescriptor, number protoreflect.EnumNumber) string {
	value := enum.Values().ByNumber(number)
	if value == nil {
		return fmt.Sprint(number)
	}
	prefix := strings.TrimSuffix(string(enum.Values().ByNumber(0).Name()), "UNSPECIFIED")
	return strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(string(value.Name()), prefix)), "_", "-")
}
