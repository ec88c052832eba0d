package catalog

import (
	"cmp"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/base/limits"
)

// The retention of settled messages in a topic whose history is unset.
const (
	DefaultHistory      = 24 * time.Hour
	DefaultHistoryBytes = 64 << 20
)

const (
	defaultMaxBytes                 = 1 << 30
	defaultClusterPartitionMaxBytes = 256 << 20
	defaultDedupWindow              = 2 * time.Minute
	defaultPayloadField             = "data"
)

// Overlay returns a copy of base with the fields that are set in change. An enum that is set to 0 is cleared.
func Overlay[M proto.Message](base, change M) M {
	result := proto.CloneOf(base)
	change.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		if field.Kind() != protoreflect.EnumKind || value.Enum() != 0 {
			result.ProtoReflect().Set(field, value)
		} else {
			result.ProtoReflect().Clear(field)
		}
		return true
	})
	return result
}

// NewTopic returns the settings of a topic that is created with change. primaryCount is 0 unless Redis is a Cluster.
func NewTopic(change *leatv1.TopicConfig, primaryCount int) (*leatv1.TopicConfig, error) {
	isCluster := primaryCount > 0
	partitions := cmp.Or(change.GetPartitions(), int32(min(max(primaryCount, 1), limits.MaxPartitions)))
	// An external key determines a slot, which the topic's only partition must share.
	if change.GetStreamKey() != "" || (isCluster && change.GetSourceList() != "") {
		partitions = cmp.Or(change.GetPartitions(), 1)
		if partitions != 1 {
			return nil, apierror.InvalidField.Errorf(
				"partitions must be 1 with stream_key, or with source_list on a Cluster, got %d", partitions)
		}
	}
	layout := leatv1.Layout_LAYOUT_PACKED
	if change.GetStreamKey() != "" {
		layout = leatv1.Layout_LAYOUT_PLAIN
	}
	layout = cmp.Or(change.GetLayout(), layout)
	if layout != leatv1.Layout_LAYOUT_PLAIN {
		if err := rejectPlainOnlyFields(change); err != nil {
			return nil, err
		}
	}
	maxBytes := int64(defaultMaxBytes)
	if isCluster {
		maxBytes = int64(partitions) * defaultClusterPartitionMaxBytes
	}
	return ChangeTopic(&leatv1.TopicConfig{
		Partitions:   &partitions,
		Layout:       &layout,
		MaxBytes:     &maxBytes,
		DedupWindow:  durationpb.New(defaultDedupWindow),
		StreamKey:    new(change.GetStreamKey()),
		PayloadField: new(cmp.Or(change.GetPayloadField(), defaultPayloadField)),
	}, change)
}

func rejectPlainOnlyFields(change *leatv1.TopicConfig) error {
	const mode = "unless layout is LAYOUT_PLAIN"
	err := apierror.RejectInMode("stream_key", change.GetStreamKey(), mode)
	if err == nil && change.GetPayloadField() != defaultPayloadField {
		return apierror.RejectInMode("payload_field", change.GetPayloadField(), mode)
	}
	return err
}

// ChangeTopic returns the result of applying change to the settings current.
func ChangeTopic(current, change *leatv1.TopicConfig) (*leatv1.TopicConfig, error) {
	config := Overlay(current, change)
	config.Layout = new(cmp.Or(config.GetLayout(), current.GetLayout()))
	config.WhenFull = new(cmp.Or(config.GetWhenFull(), leatv1.WhenFull_WHEN_FULL_REFUSE))
	if config.GetStreamKey() == "" {
		config.StreamKey = nil
	}
	// A source_list without a source_list_push has one that only a newer broker knows.
	keepsUnknownPush := current.GetSourceList() != "" && !hasSetting(change, "sourceListPush")
	if config.GetSourceList() == "" {
		err := apierror.RejectInMode("source_list_push", change.GetSourceListPush(), "when source_list is empty")
		if err != nil {
			return nil, err
		}
		config.SourceList = nil
		config.SourceListPush = nil
	} else if config.GetSourceListPush() == 0 && !keepsUnknownPush {
		return nil, apierror.InvalidField.Errorf("source_list_push must be set with source_list: " +
			"LIST_PUSH_LEFT if producers call LPUSH, or LIST_PUSH_RIGHT if they call RPUSH")
	}
	return config, cmp.Or(
		checkImmutable("partitions", current.GetPartitions(), config.GetPartitions()),
		checkImmutable("layout", current.GetLayout(), config.GetLayout()),
		checkImmutable("stream_key", current.GetStreamKey(), config.GetStreamKey()),
		checkImmutable("payload_field", current.GetPayloadField(), config.GetPayloadField()),
	)
}

func checkImmutable[T comparable](field string, current, requested T) error {
	if current != requested {
		return apierror.FixedSetting.Errorf("%s is immutable and must stay %q, got %q: "+
			"create another topic, or delete this one first", field, fmt.Sprint(current), fmt.Sprint(requested))
	}
	return nil
}

// DefaultGroup returns the default settings of a group.
func DefaultGroup() *leatv1.GroupConfig {
	return &leatv1.GroupConfig{
		AckTimeout:  durationpb.New(5 * time.Minute),
		MaxAttempts: new(int32(10)),
		MinBackoff:  durationpb.New(time.Second),
		MaxBackoff:  durationpb.New(5 * time.Minute),
		IgnoreKeys:  new(false),
	}
}

// ChangeGroup returns the result of applying change to the settings current. If change moves one backoff bound past
// the other, both take the new value.
func ChangeGroup(current, change *leatv1.GroupConfig) *leatv1.GroupConfig {
	config := Overlay(current, change)
	if config.GetMinBackoff().AsDuration() > config.GetMaxBackoff().AsDuration() {
		bound := cmp.Or(change.GetMinBackoff(), change.GetMaxBackoff())
		config.MinBackoff = bound
		config.MaxBackoff = bound
	}
	if config.GetFilter() == "" {
		config.Filter = nil
	}
	return config
}
