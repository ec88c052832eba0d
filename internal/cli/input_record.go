package cli

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/leatmq/leat/client"
	"github.com/leatmq/leat/internal/cli/parse"
)

// inputRecord is one message in the input of publish --json.
type inputRecord struct {
	Text           *string           `json:"text"`
	Data           *[]byte           `json:"data"`
	Key            string            `json:"key"`
	Attributes     map[string]string `json:"attributes"`
	IdempotencyKey string            `json:"idempotency_key"`
	Delay          string            `json:"delay"`
	DeliverTime    string            `json:"deliver_time"`
	TTL            string            `json:"ttl"`
	Priority       string            `json:"priority"`

	// The other fields of record are accepted with any value, so that the output of a command can be published.
	ID           ignoredValue `json:"id"`
	Channel      ignoredValue `json:"channel"`
	PublishTime  ignoredValue `json:"publish_time"`
	Attempt      ignoredValue `json:"attempt"`
	Cursor       ignoredValue `json:"cursor"`
	State        ignoredValue `json:"state"`
	Holder       ignoredValue `json:"holder"`
	AckToken     ignoredValue `json:"ack_token"`
	Reason       ignoredValue `json:"reason"`
	DeliveryTime ignoredValue `json:"delivery_time"`
	DueTime      ignoredValue `json:"due_time"`
	DeadTime     ignoredValue `json:"dead_time"`
	Groups       ignoredValue `json:"groups"`
}

type ignoredValue struct{}

func (*ignoredValue) UnmarshalJSONFrom(decoder *jsontext.Decoder) error { return decoder.SkipValue() }

var jsonInputOptions = json.JoinOptions(json.RejectUnknownMembers(true), json.MatchCaseInsensitiveNames(true))

const plainInputHint = "to publish each line verbatim, omit --json"

// parseRecord parses one line of JSON into message, whose current fields are the defaults.
func parseRecord(line []byte, message *client.Message) error {
	if !utf8.Valid(line) {
		return errors.New(`invalid UTF-8: save the file as UTF-8, and put a binary payload in "data" as base64`)
	}
	var input inputRecord
	if err := json.Unmarshal(line, &input, jsonInputOptions); err != nil {
		return describeJSONError(err)
	}
	return input.applyTo(message)
}

var jsonKindNames = map[jsontext.Kind]string{
	'"': "a string", '0': "a number", 't': "a boolean", 'f': "a boolean", '{': "an object", '[': "an array",
}

// describeJSONError replaces an error of json.Unmarshal with one that names the field and mentions no Go type.
func describeJSONError(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("unexpected end of JSON: put each object on one line")
	}
	if syntaxErr, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		if errors.Is(err, jsontext.ErrDuplicateName) {
			return fmt.Errorf("duplicate field %q", syntaxErr.JSONPointer.LastToken())
		}
		return fmt.Errorf("invalid JSON at byte %d: %w: put one object on each line; %s",
			syntaxErr.ByteOffset+1, syntaxErr.Err, plainInputHint)
	}
	semanticErr, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return err
	}
	field := strings.ReplaceAll(strings.TrimPrefix(string(semanticErr.JSONPointer), "/"), "/", ".")
	actualKind := jsonKindNames[semanticErr.JSONKind]
	switch {
	case errors.Is(err, json.ErrUnknownName):
		return fmt.Errorf("unknown field %q; %s", field, plainInputHint)
	case field == "":
		return fmt.Errorf("expected one JSON object on each line, got %s; %s", actualKind, plainInputHint)
	case semanticErr.GoType == reflect.TypeFor[[]byte]():
		return fmt.Errorf(`%q must be a base64 string; use "text" for a text payload`, field)
	case semanticErr.GoType == reflect.TypeFor[map[string]string]():
		return fmt.Errorf("%q must be an object, got %s", field, actualKind)
	default:
		return fmt.Errorf("%q must be a string, got %s", field, actualKind)
	}
}

func (r *inputRecord) applyTo(message *client.Message) error {
	switch {
	case r.Text != nil && r.Data != nil:
		return errors.New(`the object has both "text" and "data": set only one`)
	case r.Text != nil:
		message.Data = []byte(*r.Text)
	case r.Data != nil:
		message.Data = *r.Data
	default:
		return errors.New(`the object has neither "text" nor "data"; ` + plainInputHint)
	}
	if r.Key != "" {
		message.Key = r.Key
	}
	if len(r.Attributes) > 0 {
		merged := make(map[string]string, len(message.Attributes)+len(r.Attributes))
		maps.Copy(merged, message.Attributes)
		maps.Copy(merged, r.Attributes)
		message.Attributes = merged
	}
	message.IdempotencyKey = r.IdempotencyKey
	if r.Delay != "" || r.DeliverTime != "" {
		// Either field overrides both --delay and --deliver-time, which are mutually exclusive.
		message.Delay = 0
		message.DeliverTime = time.Time{}
	}
	return errors.Join(
		parseOptionalField(&message.Delay, "delay", r.Delay, parse.Duration),
		parseOptionalField(&message.DeliverTime, "deliver_time", r.DeliverTime, parse.Time),
		parseOptionalField(&message.TTL, "ttl", r.TTL, parse.Duration),
		parseOptionalField(&message.Priority, "priority", r.Priority, parse.Enum[client.Priority]),
	)
}

// parseOptionalField stores the parsed text in target, unless text is empty.
func parseOptionalField[T any](target *T, name, text string, parseValue func(string) (T, error)) error {
	if text == "" {
		return nil
	}
	value, err := parseValue(text)
	if err != nil {
		return fmt.Errorf("%q: %w, got %q", name, err, text)
	}
	*target = value
	return nil
}
