package dispatch

import (
	"cmp"
	"time"
)

const (
	renewalsPerAckTimeout = 16
	maxRenewalInterval    = time.Second
)

// leaseRenewal is a settlement that a stream's other partitions have not been notified of. Settling a delivery renews
// the leases after it, whichever partition they are in.
type leaseRenewal struct {
	// serial is that of the earliest lease settled since the last renewal, or 0.
	serial    int64
	isRunning bool
}

// scheduleRenewal renews the leases after serial now, or after the current interval. The caller holds the group
// dispatcher's mu.
func (c *consumer) scheduleRenewal(serial int64) {
	c.renewal.serial = min(cmp.Or(c.renewal.serial, serial), serial)
	if !c.renewal.isRunning {
		c.renewal.isRunning = true
		// startGoroutine locks groupsMu, which must not be locked after mu.
		time.AfterFunc(0, func() { c.dispatcher.startGoroutine(c.renewLeases) })
	}
}

func (c *consumer) renewLeases() {
	for g := c.dispatcher; g.ctx.Err() == nil; {
		g.mu.Lock()
		group, serial := g.group, c.renewal.serial
		var partitionIndexes []int
		for i := range c.counters {
			if c.counters[i].getInFlightCount() > 0 {
				partitionIndexes = append(partitionIndexes, i)
			}
		}
		c.renewal = leaseRenewal{isRunning: serial != 0}
		g.mu.Unlock()
		if serial == 0 {
			return
		}
		for _, index := range partitionIndexes {
			partition := group.Partitions[index]
			if err := g.store.RenewLeases(g.ctx, partition, c.ID, serial); err != nil {
				g.failures.Warn(g.ctx, "cannot renew the leases of a stream", err, "partition", partition.Key())
			}
		}
		sleep(g.ctx, min(c.applyDefaults(group).AckTimeout/renewalsPerAckTimeout, maxRenewalInterval))
	}
}
