package quota

import (
	"context"

	"golang.org/x/sync/semaphore"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/limits"
)

const (
	// MemoryBudgetBytes is the total size of the Publish requests that a broker executes concurrently.
	MemoryBudgetBytes = limits.MaxRequestBytes + limits.MaxRequestBytes/4
	// messageOverheadBytes estimates the memory of a decoded message and its result, beyond its encoded size.
	messageOverheadBytes = 256
)

// GetPublishCost returns the cost of request. Its MemoryBytes is at most MemoryBudgetBytes.
func GetPublishCost(request *leatv1.PublishRequest) Cost {
	messageCount := len(request.GetMessages())
	memoryBytes := int64(request.SizeVT() + messageOverheadBytes*messageCount)
	return Cost{MemoryBytes: min(memoryBytes, MemoryBudgetBytes), MessageCount: messageCount}
}

// MemoryBudget hands out MemoryBudgetBytes to the requests of every transport, in arrival order.
type MemoryBudget struct{ bytes *semaphore.Weighted }

// NewMemoryBudget returns a budget with nothing reserved.
func NewMemoryBudget() MemoryBudget { return MemoryBudget{semaphore.NewWeighted(MemoryBudgetBytes)} }

// Reserve blocks until byteCount bytes are available or ctx is done.
func (b MemoryBudget) Reserve(ctx context.Context, byteCount int64) error {
	return b.bytes.Acquire(ctx, byteCount)
}

// Release returns byteCount reserved bytes to the budget.
func (b MemoryBudget) Release(byteCount int64) { b.bytes.Release(byteCount) }

// WaitForQueue blocks until every earlier Reserve call has returned or ctx is done.
func (b MemoryBudget) WaitForQueue(ctx context.Context) error { return b.bytes.Acquire(ctx, 0) }
