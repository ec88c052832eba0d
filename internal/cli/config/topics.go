package config

import (
	"cmp"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/proto"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/cli/parse"
	"github.com/leatmq/leat/server"
)

func readTopicKey(topic *server.Topic, key string, value *yaml.Node) (err error) {
	topic.Config = cmp.Or(topic.Config, &leatv1.TopicConfig{})
	switch key {
	case "name":
		topic.Name, err = readScalar(value)
		return err
	case "groups":
		return readMappingList(value, &topic.Groups, readGroupKey)
	default:
		return readProtoField(topic.Config, key, value)
	}
}

func readGroupKey(group *server.Group, key string, value *yaml.Node) (err error) {
	group.Config = cmp.Or(group.Config, &leatv1.GroupConfig{})
	switch key {
	case "name":
		group.Name, err = readScalar(value)
		return err
	case "start":
		var request leatv1.ConfigureGroupRequest
		err = readProtoField(&request, key, value)
		group.Start = request.GetStart()
		return err
	default:
		return readProtoField(group.Config, key, value)
	}
}

// readProtoField sets the field of message that key names. It uses reflection, so a field added to the .proto
// needs no code here.
func readProtoField(message proto.Message, key string, node *yaml.Node) error {
	fields := message.ProtoReflect().Descriptor().Fields()
	field := cmp.Or(fields.ByTextName(strings.ReplaceAll(key, "-", "_")), fields.ByJSONName(key))
	if field == nil {
		names := make([]string, fields.Len())
		for i := range names {
			names[i] = fields.Get(i).TextName()
		}
		return fmt.Errorf("unknown field: expected one of %s", strings.Join(names, ", "))
	}
	text, err := readScalar(node)
	if err != nil || isNull(node) {
		return err
	}
	value, err := parse.Field(field, text)
	if err != nil {
		return fmt.Errorf("%w, got %q", err, text)
	}
	message.ProtoReflect().Set(field, value)
	return nil
}
