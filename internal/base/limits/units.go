package limits

import (
	"time"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

// ToMillis converts d to milliseconds, the stored unit. It rounds up, so that no deadline or delay ends early.
func ToMillis(d time.Duration) int64 { return int64((d + time.Millisecond - 1) / time.Millisecond) }

// MessageBytes returns the size of m that MaxMessageBytes limits: its payload, key and attributes.
func MessageBytes(m *leatv1.Message) int {
	bytes := len(m.GetData()) + len(m.GetText()) + len(m.GetKey())
	for name, value := range m.GetAttributes() {
		bytes += len(name) + len(value)
	}
	return bytes
}
