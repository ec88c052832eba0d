package redistest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

func (r *Redis) startSentinels() error {
	for range r.options.Sentinels {
		n := &Node{redis: r, isSentinel: true}
		r.sentinels = append(r.sentinels, n)
		if err := n.create(); err != nil {
			return err
		}
	}
	return waitUntil("the Sentinels know the replicas and each other", func() error {
		for _, n := range r.sentinels {
			if len(n.listInstances("sentinels")) < len(r.sentinels)-1 {
				return errors.New("a Sentinel is missing")
			}
			replicas := slices.DeleteFunc(n.listInstances("replicas"), func(replica map[string]string) bool {
				return replica["master-link-status"] != "ok"
			})
			if len(replicas) < r.options.Replicas {
				return errors.New("a replica is missing")
			}
		}
		return nil
	})
}

// listInstances lists the "replicas" or "sentinels" that a Sentinel knows.
func (n *Node) listInstances(kind string) []map[string]string {
	cmd := redis.NewMapStringStringSliceCmd(context.Background(), "sentinel", kind, MasterName)
	_ = n.client.Process(context.Background(), cmd)
	return cmd.Val()
}

func (r *Redis) findNode(addr string) *Node {
	for _, n := range r.nodes {
		if strings.HasSuffix(addr, ":"+strconv.Itoa(n.port)) {
			return n
		}
	}
	return nil
}

func findRunningNode(nodes []*Node) *Node {
	if i := slices.IndexFunc(nodes, (*Node).isRunning); i >= 0 {
		return nodes[i]
	}
	return nil
}

// Primaries lists the current primaries, according to a running Cluster node or Sentinel. A failed
// primary stays in the list until a replica is promoted.
func (r *Redis) Primaries() (primaries []*Node) {
	switch r.options.Topology {
	case Single:
		return r.nodes[:1:1]
	case Sentinel:
		if n := findRunningNode(r.sentinels); n != nil {
			cmd := n.client.Do(context.Background(), "sentinel", "get-master-addr-by-name", MasterName)
			addr, _ := cmd.StringSlice()
			if len(addr) == 2 {
				return []*Node{r.findNode(net.JoinHostPort(addr[0], addr[1]))}
			}
		}
	case Cluster:
		if n := findRunningNode(r.nodes); n != nil {
			for _, s := range n.getSlots() {
				if owner := r.findNode(s.Nodes[0].Addr); !slices.Contains(primaries, owner) {
					primaries = append(primaries, owner)
				}
			}
		}
	}
	return primaries
}

// PrimaryOf returns the current primary of a key or sharded channel, or nil if no running process knows it.
func (r *Redis) PrimaryOf(key string) *Node {
	if r.options.Topology != Cluster {
		if primaries := r.Primaries(); len(primaries) > 0 {
			return primaries[0]
		}
	} else if n := findRunningNode(r.nodes); n != nil {
		return n.getSlotOwner(int(n.client.ClusterKeySlot(context.Background(), key).Val()))
	}
	return nil
}

// ReplicasOf lists the running nodes that replicate primary.
func (r *Redis) ReplicasOf(primary *Node) (replicas []*Node) {
	for _, n := range r.nodes {
		if n.isRunning() && n.hasReplicationField("master_port", strconv.Itoa(primary.port)) {
			replicas = append(replicas, n)
		}
	}
	return replicas
}

func (n *Node) hasReplicationField(name, value string) bool {
	return strings.Contains(n.client.Info(context.Background(), "replication").Val(), name+":"+value+"\r")
}

// Failover waits until a replica has replaced primary. If primary is running, it starts a manual failover. If
// primary is killed or paused, it relies on the automatic failover.
func (r *Redis) Failover(primary *Node) error {
	var err error
	switch {
	case r.options.Topology == Single:
		return errors.New("a single Redis cannot fail over")
	case !primary.isRunning():
	case r.options.Topology == Sentinel:
		err = waitUntil("Sentinel accepts the failover", func() error {
			return findRunningNode(r.sentinels).runCommand("sentinel", "failover", MasterName)
		})
	default:
		replicas := r.ReplicasOf(primary)
		if len(replicas) == 0 {
			return fmt.Errorf("%s has no running replica", primary.Addr())
		}
		err = waitUntil("the manual failover succeeds", func() error {
			if !slices.Contains(r.Primaries(), primary) {
				return nil
			}
			return replicas[0].runManualFailover()
		})
	}
	if err != nil {
		return err
	}
	return waitUntil("a replica is promoted", func() error {
		if primaries := r.Primaries(); len(primaries) == 0 || slices.Contains(primaries, primary) {
			return fmt.Errorf("%s is still a primary", primary.Addr())
		}
		return nil
	})
}

// runManualFailover sends CLUSTER FAILOVER and waits for the result. Redis abandons the attempt after 5 s.
func (n *Node) runManualFailover() error {
	if err := n.runCommand("cluster", "failover"); err != nil {
		return err
	}
	for startedAt := time.Now(); time.Since(startedAt) < 6*time.Second; time.Sleep(20 * time.Millisecond) {
		if n.hasReplicationField("role", "master") {
			return nil
		}
	}
	return errors.New("the failover timed out")
}
