package historycheck

import (
	"math"
	"slices"
	"time"
)

// FaultKind classifies a fault by the anomalies that the guarantees permit during it. Each kind
// also permits the anomalies of the kinds before it.
type FaultKind uint8

const (
	// Disruption is a crash, a pause or a network fault. It permits duplicate deliveries.
	Disruption FaultKind = iota
	// Failover may also roll back any write that was not confirmed to a publisher: an Ack, a
	// delivery, or a publish with an unknown outcome.
	Failover
)

// recoveryWindow is how long a fault may cause duplicate deliveries after it has ended. Detecting a
// dead broker and releasing its leases takes up to 20 s.
const recoveryWindow = 30 * time.Second

// faultWindow is the period, in Unix nanoseconds, in which a fault permits anomalies.
type faultWindow struct {
	kind       FaultKind
	start, end int64
}

// BeginFault records the start of a fault, and returns the function that records its end.
func (h *History) BeginFault(at time.Time, kind FaultKind) (endFault func(time.Time)) {
	window := &faultWindow{kind: kind, start: at.UnixNano(), end: math.MaxInt64}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.faults = append(h.faults, window)
	return func(at time.Time) {
		h.mu.Lock()
		defer h.mu.Unlock()
		window.end = at.Add(recoveryWindow).UnixNano()
	}
}

// overlapsFault reports whether the period from start to end overlaps a fault of minKind or above.
func (h *History) overlapsFault(minKind FaultKind, start, end int64) bool {
	return slices.ContainsFunc(h.faults, func(window *faultWindow) bool {
		return window.kind >= minKind && window.start <= end && start <= window.end
	})
}
