package redisconn

import (
	"context"
	"slices"
	"time"
)

// closeGracePeriod is how long calls in flight may continue on a node that is no longer a primary.
const closeGracePeriod = time.Second

// slotAssignment is a range of slots and the address of their primary.
type slotAssignment struct {
	SlotRange
	addr string
}

// slotMap maps each slot to its primary. It is immutable.
type slotMap struct {
	assignments  []slotAssignment
	primaries    []*node
	primaryIndex [Slots]uint16 // by slot; indexes primaries
}

func (c *Conn) getPrimary(key string) *node {
	slots := c.slotMap.Load()
	if len(slots.primaries) == 1 {
		return slots.primaries[0]
	}
	return slots.primaries[slots.primaryIndex[Slot(key)]]
}

// SlotsByPrimary returns the slot ranges of each primary. Outside a Cluster, one primary has every slot.
func (c *Conn) SlotsByPrimary(ctx context.Context) ([][]SlotRange, error) {
	slots := c.slotMap.Load()
	ranges := make([][]SlotRange, len(slots.primaries))
	for _, assignment := range slots.assignments {
		index := slots.primaryIndex[assignment.First]
		ranges[index] = append(ranges[index], assignment.SlotRange)
	}
	return ranges, ctx.Err()
}

func (c *Conn) buildSlotMap(assignments []slotAssignment) *slotMap {
	slots := &slotMap{assignments: assignments}
	for _, assignment := range assignments {
		n := c.getOrCreateNode(assignment.addr)
		index := slices.Index(slots.primaries, n)
		if index < 0 {
			index = len(slots.primaries)
			slots.primaries = append(slots.primaries, n)
		}
		for slot := assignment.First; slot <= assignment.Last; slot++ {
			slots.primaryIndex[slot] = uint16(index)
		}
	}
	return slots
}

// applySlotMap routes calls by assignments, and marks the primaries that have no slots left as demoted.
func (c *Conn) applySlotMap(assignments []slotAssignment) {
	next := c.buildSlotMap(assignments)
	for _, n := range next.primaries {
		n.demoted.Store(false)
	}
	previous := c.slotMap.Swap(next)
	for _, n := range next.primaries {
		if !slices.Contains(previous.primaries, n) {
			c.log.Info("Redis has a new primary", "addr", n.addr)
		}
	}
	c.mu.Lock()
	for _, n := range previous.primaries {
		if !slices.Contains(next.primaries, n) {
			n.demoted.Store(true)
			n.keepOpenUntil = time.Now().Add(closeGracePeriod)
		}
	}
	c.mu.Unlock()
	c.subscriber.ReassignChannels()
}

// getOrCreateNode returns the node at addr. A node that is not in the slot map, such as the target of a slot
// migration, stays open for commandTimeout.
func (c *Conn) getOrCreateNode(addr string) *node {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := c.nodes[addr]
	if n == nil {
		n = newNode(c, addr)
		if c.closed.Load() {
			n.close()
			return n
		}
		c.nodes[addr] = n
	}
	if !n.demoted.Load() {
		n.keepOpenUntil = time.Now().Add(commandTimeout)
	}
	return n
}

func (c *Conn) closeUnusedNodes(primaries []*node) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for addr, n := range c.nodes {
		if !slices.Contains(primaries, n) && time.Now().After(n.keepOpenUntil) {
			n.close()
			delete(c.nodes, addr)
		}
	}
}
