package redistest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

const slotCount = 16384

func (r *Redis) formCluster() error {
	primaryCount := r.options.Primaries
	for i, n := range r.nodes {
		err := n.runCommand("cluster", "set-config-epoch", i+1)
		if i < primaryCount {
			firstSlot, lastSlot := i*slotCount/primaryCount, (i+1)*slotCount/primaryCount-1
			err = errors.Join(err, n.runCommand("cluster", "addslotsrange", firstSlot, lastSlot))
		}
		for _, other := range r.nodes[:i] {
			err = errors.Join(err, n.runCommand("cluster", "meet", host, other.port, other.busPort))
		}
		if err != nil {
			return err
		}
	}
	for i, replica := range r.nodes[primaryCount:] {
		err := waitUntil("the replica knows its primary", func() error {
			return replica.runCommand("cluster", "replicate", r.nodes[i%primaryCount].getID())
		})
		if err != nil {
			return err
		}
	}
	for _, n := range r.nodes[:primaryCount] {
		if err := n.WaitForReplicas(r.options.Replicas); err != nil {
			return err
		}
	}
	// A primary votes only for a node that it knows as a replica.
	return r.waitForClusterNodes("every node knows every role", func(n *Node) error {
		view, err := n.client.ClusterNodes(context.Background()).Result()
		replicaCount := len(r.nodes) - primaryCount
		isComplete := strings.Count(view, "slave") == replicaCount && strings.Count(view, "master") == primaryCount
		if err == nil && !isComplete {
			return fmt.Errorf("CLUSTER NODES on %s returned:\n%s", n.Addr(), view)
		}
		return err
	})
}

// waitForClusterNodes waits until every running node reports cluster_state:ok and passes check.
func (r *Redis) waitForClusterNodes(description string, check func(*Node) error) error {
	return waitUntil(description, func() error {
		for _, n := range r.nodes {
			if !n.isRunning() {
				continue
			}
			state, err := n.client.ClusterInfo(context.Background()).Result()
			if err != nil || !strings.Contains(state, "cluster_state:ok") {
				return errors.Join(err, fmt.Errorf("%s reports that the Cluster is down", n.Addr()))
			}
			if err := check(n); err != nil {
				return err
			}
		}
		return nil
	})
}

func (n *Node) getID() string { return n.client.ClusterMyID(context.Background()).Val() }

// getSlots returns the CLUSTER SLOTS reply of the node, in slot order.
func (n *Node) getSlots() []redis.ClusterSlot {
	slots := n.client.ClusterSlots(context.Background()).Val() //nolint:staticcheck // The broker uses this command.
	slices.SortFunc(slots, func(a, b redis.ClusterSlot) int { return a.Start - b.Start })
	return slots
}

// getSlotOwner returns the primary of slot according to the node.
func (n *Node) getSlotOwner(slot int) *Node {
	for _, s := range n.getSlots() {
		if s.Start <= slot && slot <= s.End {
			return n.redis.findNode(s.Nodes[0].Addr)
		}
	}
	return nil
}

// MoveSlot moves a slot and its keys to another primary, as redis-cli does.
func (r *Redis) MoveSlot(slot int, to *Node) error {
	finish, err := r.BeginMove(slot, to)
	if err != nil {
		return err
	}
	return finish()
}

// BeginMove marks a slot as migrating. finish migrates its keys and assigns it to the target.
func (r *Redis) BeginMove(slot int, to *Node) (finish func() error, err error) {
	from := to.getSlotOwner(slot)
	if from == nil {
		return nil, fmt.Errorf("%s knows no owner of slot %d", to.Addr(), slot)
	}
	if from == to {
		return func() error { return nil }, nil
	}
	if err := to.runCommand("cluster", "setslot", slot, "importing", from.getID()); err != nil {
		return nil, err
	}
	finish = func() error { return r.finishMove(slot, from, to) }
	return finish, from.runCommand("cluster", "setslot", slot, "migrating", to.getID())
}

func (r *Redis) finishMove(slot int, from, to *Node) error {
	for {
		keys, err := from.client.ClusterGetKeysInSlot(context.Background(), slot, 10).Result()
		if err != nil {
			return err
		}
		if len(keys) == 0 {
			break
		}
		command := []any{"migrate", host, to.port, "", 0, replyTimeout.Milliseconds()}
		if password := to.getPassword(); password != "" {
			command = append(command, "auth", password)
		}
		command = append(command, "keys")
		for _, key := range keys {
			command = append(command, key)
		}
		if err := from.runCommand(command...); err != nil {
			return err
		}
	}
	id := to.getID()
	for _, n := range append([]*Node{to, from}, r.Primaries()...) {
		if n.isRunning() {
			if err := n.runCommand("cluster", "setslot", slot, "node", id); err != nil {
				return err
			}
		}
	}
	return r.waitForClusterNodes("every node knows the new owner", func(n *Node) error {
		if n.getSlotOwner(slot) != to {
			return fmt.Errorf("%s reports another owner of slot %d", n.Addr(), slot)
		}
		return nil
	})
}
