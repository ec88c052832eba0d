// Package validation checks requests without I/O. Its errors name the field, the limit and the value received, and
// never quote a payload. It imports only base and gen.
package validation

import (
	"cmp"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/base/limits"
)

const (
	defaultPageSize = 100
	maxRetention    = 100 * 365 * 24 * time.Hour
)

// CheckGroupNames validates a topic name and a group name.
func CheckGroupNames(topic, group string) error {
	return cmp.Or(ident.CheckName("topic", topic), ident.CheckName("group", group))
}

// CheckTime rejects a timestamp that is malformed or out of range. t may be nil.
func CheckTime(field string, t *timestamppb.Timestamp) error {
	if t != nil && !t.IsValid() {
		return apierror.InvalidField.Errorf(
			"%s must be a valid timestamp in the years 1 to 9999, got seconds %d and nanos %d",
			field, t.GetSeconds(), t.GetNanos())
	}
	return nil
}

// CheckEnum rejects a non-zero value that its enum does not declare.
func CheckEnum(field string, value protoreflect.Enum) error {
	if value.Number() != 0 && value.Descriptor().Values().ByNumber(value.Number()) == nil {
		return apierror.InvalidField.Errorf(
			"%s must be a value of %s, got %d", field, value.Descriptor().Name(), value.Number())
	}
	return nil
}

// PageSize returns the effective page size for the requested page_size.
func PageSize(requested int32) (int, error) {
	if requested < 0 {
		return 0, apierror.InvalidField.Errorf("page_size must be at least 0, got %d", requested)
	}
	return int(min(cmp.Or(requested, defaultPageSize), limits.MaxPageSize)), nil
}

// CheckBatch rejects a repeated field whose itemCount is 0 or above limits.MaxBatch.
func CheckBatch(field string, itemCount int) error {
	if itemCount == 0 {
		return apierror.InvalidField.Errorf("%s must have at least 1 item, got 0", field)
	}
	return CheckItemCount(field, itemCount)
}

// CheckItemCount rejects a repeated field whose itemCount is above the field's limit. A transport can call it before
// it decodes the items.
func CheckItemCount(field string, itemCount int) error {
	if field == "channels" && itemCount > limits.MaxChannels {
		return apierror.PastLimit.Errorf(
			"channels must have at most %d items, got %d: use a pattern", limits.MaxChannels, itemCount)
	}
	if itemCount > limits.MaxBatch {
		return apierror.PastLimit.Errorf("%s must have at most %d items, got %d", field, limits.MaxBatch, itemCount)
	}
	return nil
}

func checkDuration(field string, d *durationpb.Duration) error {
	return checkDurationRange(field, d, limits.MaxDelay, "2 years")
}

func checkRetention(field string, d *durationpb.Duration) error {
	return checkDurationRange(field, d, maxRetention, "100 years")
}

func checkDurationRange(field string, d *durationpb.Duration, limit time.Duration, limitText string) error {
	switch {
	case d == nil:
		return nil
	case d.GetSeconds() <= 0 && d.GetNanos() <= 0 && d.AsDuration() < 0:
		return apierror.InvalidField.Errorf("%s must be at least 0s, got %s", field, d.AsDuration())
	case d.GetSeconds() >= 0 && d.GetNanos() >= 0 && d.AsDuration() > limit:
		return apierror.PastLimit.Errorf(
			"%s must be at most %s (%ds), got %ds", field, limitText, limit/time.Second, d.GetSeconds())
	case !d.IsValid():
		return apierror.InvalidField.Errorf(
			"%s must be a valid duration, got seconds %d and nanos %d", field, d.GetSeconds(), d.GetNanos())
	}
	return nil
}

// checkRange rejects a value outside 0..limit.
func checkRange[N int | int32 | int64](field string, value, limit N) error {
	if value < 0 {
		return apierror.InvalidField.Errorf("%s must be at least 0, got %d", field, value)
	}
	if value > limit {
		return apierror.PastLimit.Errorf("%s must be at most %d, got %d", field, limit, value)
	}
	return nil
}

func checkLength(field, text string, maxBytes int) error {
	if len(text) > maxBytes {
		return apierror.PastLimit.Errorf("%s must be at most %d bytes, got %d", field, maxBytes, len(text))
	}
	return nil
}

func checkExclusive(bothSet bool, firstField, secondField string) error {
	if bothSet {
		return apierror.InvalidField.Errorf("%s and %s are mutually exclusive, got both", firstField, secondField)
	}
	return nil
}
