package cli

import (
	"strings"

	"github.com/spf13/pflag"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/leatmq/leat/internal/cli/parse"
)

func formatFlagName(field protoreflect.FieldDescriptor) string {
	return strings.ReplaceAll(string(field.Name()), "_", "-")
}

// defineConfigFlags defines a flag for each field of config. A field is set only if its flag is used.
func defineConfigFlags(flags *pflag.FlagSet, config proto.Message, usageByName map[string]string) {
	message := config.ProtoReflect()
	fields := message.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		defineFlag := flags.Func
		if field.Kind() == protoreflect.BoolKind {
			defineFlag = flags.BoolFunc
		}
		name := formatFlagName(field)
		defineFlag(name, usageByName[name], func(text string) error {
			value, err := parse.Field(field, text)
			if err == nil {
				message.Set(field, value)
			}
			return err
		})
	}
}
