package gctuner

import (
	"testing"

	"github.com/leatmq/leat/internal/testutil/wait"
)

// allocationSink makes the test's allocations escape to the heap.
var allocationSink []byte

func TestStartRaisesHeapGoalUnderLoadAndLowersItWhenIdle(t *testing.T) {
	t.Setenv("GOGC", "")
	t.Setenv("GOMEMLIMIT", "")
	defer Start(t.Context())()
	wait.Until(t, "the heap goal includes the headroom", func() bool {
		allocationSink = make([]byte, 256<<10)
		goal := readMetric("/gc/heap/goal:bytes")
		return goal >= headroomBytes && goal < 2*headroomBytes
	})
	wait.Until(t, "the heap goal returns to the minimum", func() bool {
		allocationSink = allocationSink[:0]
		return readMetric("/gc/heap/goal:bytes") <= 2*minHeapBytes
	})
}
