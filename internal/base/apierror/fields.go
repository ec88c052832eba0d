package apierror

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// RejectInMode returns InvalidField unless value is the zero value. The caller has established that field does not
// apply to the request; mode names that condition, as in "when auto_ack is true".
func RejectInMode[T comparable](field string, value T, mode string) error {
	var zero T
	if value == zero {
		return nil
	}
	return InvalidField.Errorf("%s must be unset %s, got %s", field, mode, formatValue(value))
}

func formatValue(value any) string {
	switch value := value.(type) {
	case string:
		return fmt.Sprintf("%.64q", value)
	case *durationpb.Duration:
		return value.AsDuration().String()
	case *timestamppb.Timestamp:
		return value.AsTime().Format(time.RFC3339Nano)
	default:
		return fmt.Sprint(value)
	}
}
