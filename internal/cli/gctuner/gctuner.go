// Package gctuner adjusts GOGC for a broker, which has a small live heap and a high allocation rate under load.
// It imports nothing of leat.
//
// With the default GOGC such a process collects after about every 4 MiB of allocation. A fixed high GOGC would
// also multiply a large live heap, and GOMEMLIMIT would cause continuous collection near the limit. This package
// keeps a constant headroom above the live heap under load, and returns that memory to the OS when idle.
package gctuner

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	headroomBytes = 48 << 20
	// minHeapBytes is the runtime's minimum heap goal, which GOGC also scales.
	minHeapBytes  = 4 << 20
	idleGCPercent = 100
	// minGCPercent keeps the cost of collection proportional to the allocation rate for a large live heap.
	minGCPercent = 50
	// idleCheckInterval is the period in which less than minHeapBytes of allocation counts as idle.
	idleCheckInterval = 5 * time.Second
)

// Start adjusts GOGC until stop is called. It does nothing if the GOGC or GOMEMLIMIT variable is set.
func Start(ctx context.Context) (stop func()) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		runTuner(ctx)
	}()
	return func() {
		cancel()
		<-done
	}
}

func runTuner(ctx context.Context) {
	defer debug.SetGCPercent(idleGCPercent)
	debug.FreeOSMemory() // Release the garbage of package initialization.
	idleCheck := time.NewTicker(idleCheckInterval)
	defer idleCheck.Stop()

	collected := watchNextCollection()
	allocatedAtLastCheck := readMetric("/gc/heap/allocs:bytes")
	readRecentAllocation := func() uint64 { return readMetric("/gc/heap/allocs:bytes") - allocatedAtLastCheck }
	busy := false
	for {
		select {
		case <-ctx.Done():
			return
		case <-collected:
			collected = watchNextCollection()
			busy = busy || readRecentAllocation() > minHeapBytes
			if busy {
				liveBytes := readMetric("/gc/heap/live:bytes") + readMetric("/gc/scan/stack:bytes")
				debug.SetGCPercent(computeGCPercent(liveBytes))
			}
		case <-idleCheck.C:
			if busy && readRecentAllocation() < minHeapBytes {
				busy = false
				debug.SetGCPercent(idleGCPercent)
				runtime.GC() // A sync.Pool releases its buffers only at the second collection.
				debug.FreeOSMemory()
			}
			allocatedAtLastCheck += readRecentAllocation()
		}
	}
}

// computeGCPercent returns the GOGC value that sets the heap goal headroomBytes above liveBytes.
func computeGCPercent(liveBytes uint64) int {
	return int(max(minGCPercent, 100*headroomBytes/max(liveBytes, minHeapBytes)))
}

// watchNextCollection returns a channel that is closed after the next garbage collection.
func watchNextCollection() <-chan struct{} {
	done := make(chan struct{})
	// The tiny allocator never batches an object that contains a pointer with other, reachable objects.
	runtime.AddCleanup(new(*byte), func(done chan struct{}) { close(done) }, done)
	return done
}

func readMetric(name string) uint64 {
	samples := []metrics.Sample{{Name: name}}
	metrics.Read(samples)
	return samples[0].Value.Uint64()
}
