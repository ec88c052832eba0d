package redisconn

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"strings"
)

// queryCluster reads the slots, their primaries and the replicas from the current seed. CLUSTER SLOTS has the
// addresses that clients must use, but omits failed replicas, so those come from CLUSTER NODES.
func (r *topologyResolver) queryCluster(ctx context.Context) (*topologyView, error) {
	seedAddr := r.seeds[0]
	pipe := r.getSeedClient().Pipeline()
	infoCmd, slotsCmd, nodesCmd := pipe.ClusterInfo(ctx), pipe.ClusterSlots(ctx), pipe.ClusterNodes(ctx)
	_, err := pipe.Exec(ctx)
	nodesDenied := infoCmd.Err() == nil && slotsCmd.Err() == nil && isCommandDenied(nodesCmd.Err())
	if err != nil && !nodesDenied {
		return nil, err
	}
	view := &topologyView{
		replicasByPrimary: map[string]*listedReplicas{},
		clusterDown:       parseInfo(infoCmd.Val())["cluster_state"] != "ok",
	}
	members := parseClusterNodes(nodesCmd.Val(), seedAddr)
	var memberAddrs []string
	for _, slots := range slotsCmd.Val() {
		if len(slots.Nodes) == 0 {
			continue
		}
		for _, member := range slots.Nodes {
			memberAddrs = append(memberAddrs, normalizeAddr(member.Addr, seedAddr))
		}
		primaryAddr := normalizeAddr(slots.Nodes[0].Addr, seedAddr)
		view.assignments = append(view.assignments, slotAssignment{SlotRange{slots.Start, slots.End}, primaryAddr})
		replicas := &listedReplicas{addrs: members.getReplicaAddrs(slots.Nodes[0].ID)}
		if nodesDenied {
			replicas.missingACLRule = "+cluster|nodes"
		}
		view.replicasByPrimary[primaryAddr] = replicas
	}
	if len(view.assignments) == 0 {
		return nil, errors.New("its Cluster has no slots assigned: run redis-cli --cluster create")
	}
	r.updateSeeds(memberAddrs)
	slices.SortFunc(view.assignments, func(a, b slotAssignment) int { return a.First - b.First })
	return view, nil
}

// clusterMembers is a parsed CLUSTER NODES reply.
type clusterMembers struct {
	replicaAddrsByPrimaryID map[string][]string
	replacedPrimaryAddrs    []string // failed primaries that have no slots
}

// getReplicaAddrs returns the nodes that can be promoted in place of a primary. A failed primary that was replaced
// returns as a replica of its successor, which CLUSTER NODES does not identify. It is therefore counted for each
// primary that has no other replica.
func (m *clusterMembers) getReplicaAddrs(primaryID string) []string {
	if addrs := m.replicaAddrsByPrimaryID[primaryID]; len(addrs) > 0 {
		return addrs
	}
	return m.replacedPrimaryAddrs
}

// parseClusterNodes parses lines of the form:
//
//	id ip:port@busport[,hostname] flags primary-id ping-sent pong-received epoch link-state [slots...]
func parseClusterNodes(text, seedAddr string) *clusterMembers {
	const fieldsBeforeSlots = 8
	members := &clusterMembers{replicaAddrsByPrimaryID: map[string][]string{}}
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		if len(fields) < fieldsBeforeSlots {
			continue
		}
		flags, primaryID := strings.Split(fields[2], ","), fields[3]
		addr, _, _ := strings.Cut(fields[1], "@")
		addr = normalizeAddr(addr, seedAddr)
		if slices.Contains(flags, "noaddr") {
			addr = "node " + fields[0]
		}
		hasFailed := slices.Contains(flags, "fail") || slices.Contains(flags, "fail?")
		if primaryID != "-" {
			members.replicaAddrsByPrimaryID[primaryID] = append(members.replicaAddrsByPrimaryID[primaryID], addr)
		} else if hasFailed && len(fields) == fieldsBeforeSlots {
			members.replacedPrimaryAddrs = append(members.replacedPrimaryAddrs, addr)
		}
	}
	return members
}

// normalizeAddr makes an address from the Cluster node at sourceAddr dialable. In such an address, an empty host
// means the host of that node, and an IPv6 host has no brackets.
func normalizeAddr(addr, sourceAddr string) string {
	host, port, found := strings.CutLast(addr, ":")
	if !found {
		return addr
	}
	return net.JoinHostPort(cmp.Or(strings.Trim(host, "[]"), getHost(sourceAddr), "127.0.0.1"), port)
}
