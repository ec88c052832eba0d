package validation

import (
	"cmp"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/base/limits"
)

// CheckGroupChange validates the settings in c, which may be nil. It does not compile the filter.
func CheckGroupChange(c *leatv1.GroupConfig) error {
	if c == nil {
		return nil
	}
	if c.MaxAttempts != nil && c.GetMaxAttempts() < 1 && c.GetMaxAttempts() != -1 {
		return apierror.InvalidField.Errorf(
			"max_attempts must be at least 1, or -1 for unlimited, got %d", c.GetMaxAttempts())
	}
	if c.GetAckTimeout() != nil && c.GetAckTimeout().AsDuration() == 0 {
		return apierror.InvalidField.Errorf("ack_timeout must be greater than 0s, got 0s")
	}
	minBackoff, maxBackoff := c.GetMinBackoff().AsDuration(), c.GetMaxBackoff().AsDuration()
	if c.GetMinBackoff() != nil && c.GetMaxBackoff() != nil && minBackoff > maxBackoff {
		return apierror.InvalidField.Errorf(
			"min_backoff must be at most max_backoff (%s), got %s", maxBackoff, minBackoff)
	}
	return cmp.Or(
		checkDuration("ack_timeout", c.GetAckTimeout()),
		checkDuration("min_backoff", c.GetMinBackoff()),
		checkDuration("max_backoff", c.GetMaxBackoff()),
		checkLength("filter", c.GetFilter(), limits.MaxFilterBytes),
	)
}
