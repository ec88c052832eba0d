package redisconn

import (
	"context"

	"github.com/leatmq/leat/internal/base/apierror"
)

// Thresholds, in percent of maxmemory. The space above the publish threshold lets a full Redis be drained.
const (
	publishMemoryPercent  = 75
	copyMemoryPercent     = 85
	pressureMemoryPercent = 90
)

// uncheckedMemoryDivisor limits what one broker reserves between two INFO replies to this fraction of the available
// memory, because other brokers reserve from the same memory.
const uncheckedMemoryDivisor = 8

const memoryRemedy = "consume the backlog, purge a topic, or raise maxmemory"

// CheckMemory reserves bytes on the primary of key for a publish, or returns RedisFull if that would exceed 75% of
// its maxmemory.
func (c *Conn) CheckMemory(key string, bytes int) error {
	n := c.getPrimary(key)
	reserved, err := n.reserveMemory(int64(bytes), publishMemoryPercent)
	if err != nil || reserved {
		return toAPIError(err)
	}
	info := n.info.Load()
	return apierror.RedisFull.Errorf("Redis at %s uses %d bytes, and %d more would exceed %d%% of its maxmemory of "+
		"%d: %s", n.addr, info.usedBytes, bytes, publishMemoryPercent, info.maxBytes, memoryRemedy)
}

// ReserveCopyMemory reserves bytes on the primary of key for retry copies or dead letters. It returns false if that
// would exceed 85% of its maxmemory, and true if no limit is known.
func (c *Conn) ReserveCopyMemory(key string, bytes int) bool {
	reserved, _ := c.getPrimary(key).reserveMemory(int64(bytes), copyMemoryPercent)
	return reserved
}

// UnderMemoryPressure reports whether the primary of key was above 90% of its maxmemory at the last INFO reply.
func (c *Conn) UnderMemoryPressure(key string) bool {
	info := c.getPrimary(key).info.Load()
	return info.maxBytes > 0 && info.getAvailableBytes(pressureMemoryPercent) < 0
}

// reserveMemory reports whether size more bytes fit below percent of maxmemory, and if so counts them as used until
// the next INFO reply. It sends INFO only if the last reply leaves little margin.
func (n *node) reserveMemory(size, percent int64) (bool, error) {
	info := n.info.Load()
	if info.maxBytes == 0 {
		return true, nil
	}
	reservedBytes := n.reservedBytes.Load()
	if reservedBytes+size > info.getAvailableBytes(percent)/uncheckedMemoryDivisor && !n.unreachable.Load() {
		maxAge := maxInfoAge
		if reservedBytes > 0 {
			maxAge = 0
		}
		info, err := n.getInfo(context.Background(), maxAge)
		if err != nil {
			return false, err
		}
		if info.maxBytes > 0 && n.reservedBytes.Load()+size > info.getAvailableBytes(percent) {
			return false, nil
		}
	}
	n.reservedBytes.Add(size)
	return true, nil
}

// getAvailableBytes returns the unused memory below percent of maxmemory. It is negative above that threshold.
func (i *nodeInfo) getAvailableBytes(percent int64) int64 {
	return i.maxBytes/100*percent - i.usedBytes
}
