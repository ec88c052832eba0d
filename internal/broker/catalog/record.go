package catalog

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"maps"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/store"
)

// jsonMembers are the undecoded members of a JSON object.
type jsonMembers map[string]jsontext.Value

// catalogRecord is the stored JSON form of a topic or group. Whatever a newer broker has added to it survives
// decodeRecord and encode. Copies of a record share its maps, so the maps must not be modified.
type catalogRecord struct {
	// UID distinguishes the topic or group from earlier and later ones of the same name.
	UID    int64          `json:"uid"`
	Config jsontext.Value `json:"config"`
	// Tags are the hash tags of a topic's partitions.
	Tags []string `json:"tags,omitempty"`
	// Start is a new group's start position. It is cleared once the group exists in every partition.
	Start store.Start `json:"start,omitzero"`
	// Deleting marks a deletion that has begun. Lookups treat the record as missing.
	Deleting bool `json:"deleting,omitzero"`
	// UnknownMembers are the top-level members that this version does not declare.
	UnknownMembers jsonMembers `json:",embed"`

	// unknownSettings are the members of Config whose name or enum value this version does not declare.
	unknownSettings jsonMembers
}

// decodeRecord decodes the stored text of the record called name, and its known settings into config.
func decodeRecord(name, text string, config proto.Message) (catalogRecord, error) {
	var record catalogRecord
	err := json.Unmarshal([]byte(text), &record)
	if err == nil {
		record.unknownSettings, err = decodeConfig(record.Config, config)
	}
	if err != nil {
		return catalogRecord{}, newInvalidRecordError(name, err)
	}
	return record, nil
}

func newInvalidRecordError(name string, cause error) error {
	return apierror.Internal.Errorf("cannot decode catalog record %q: %.200v", name, cause)
}

// decodeConfig decodes encoded into config, and returns the members that config cannot represent.
func decodeConfig(encoded jsontext.Value, config proto.Message) (jsonMembers, error) {
	if protojson.Unmarshal(encoded, config) == nil {
		return nil, nil
	}
	if err := (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(encoded, config); err != nil {
		return nil, err
	}
	var members jsonMembers
	if err := json.Unmarshal(encoded, &members); err != nil {
		return nil, err
	}
	maps.DeleteFunc(members, func(name string, _ jsontext.Value) bool { return hasSetting(config, name) })
	return members, nil
}

// hasSetting reports whether config has a value for the field with the given JSON name.
func hasSetting(config proto.Message, jsonName string) bool {
	message := config.ProtoReflect()
	field := message.Descriptor().Fields().ByJSONName(jsonName)
	return field != nil && message.Has(field)
}

// withoutUnknownValues returns the record without the unknown enum values of the fields that change sets.
func (r catalogRecord) withoutUnknownValues(change proto.Message) catalogRecord {
	r.unknownSettings = maps.Clone(r.unknownSettings)
	change.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, _ protoreflect.Value) bool {
		delete(r.unknownSettings, field.JSONName())
		return true
	})
	return r
}

// encode returns the stored text of the record with config as its known settings. An unknown enum value takes
// precedence over the default that config has in its place.
func (r catalogRecord) encode(config proto.Message) (string, error) {
	var err error
	r.Config, err = protojson.Marshal(config)
	if err == nil && len(r.unknownSettings) > 0 {
		r.Config, err = mergeMembers(r.Config, r.unknownSettings)
	}
	if err != nil {
		return "", err
	}
	text, err := json.Marshal(r, json.Deterministic(true))
	return string(text), err
}

func mergeMembers(object jsontext.Value, overrides jsonMembers) (jsontext.Value, error) {
	members := jsonMembers{}
	if err := json.Unmarshal(object, &members); err != nil {
		return nil, err
	}
	maps.Copy(members, overrides)
	return json.Marshal(members, json.Deterministic(true))
}

// ignoreChanged discards store.ErrChanged, for a write that another caller may have made first.
func ignoreChanged(err error) error {
	if errors.Is(err, store.ErrChanged) {
		return nil
	}
	return err
}
