package redisconn

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/redis/go-redis/v9"
)

// querySentinel reads the primary, its replicas and the other Sentinels from the current seed.
func (r *topologyResolver) querySentinel(ctx context.Context) (*topologyView, error) {
	name := r.conn.target.masterName
	primaryCmd := redis.NewStringSliceCmd(ctx, "sentinel", "get-master-addr-by-name", name)
	replicasCmd := redis.NewMapStringStringSliceCmd(ctx, "sentinel", "replicas", name)
	sentinelsCmd := redis.NewMapStringStringSliceCmd(ctx, "sentinel", "sentinels", name)
	pipe := r.getSeedClient().Pipeline()
	_ = pipe.BatchProcess(ctx, primaryCmd, replicasCmd, sentinelsCmd)
	_, pipeErr := pipe.Exec(ctx)

	hostAndPort, err := primaryCmd.Result()
	switch {
	case errors.Is(err, redis.Nil):
		return nil, fmt.Errorf("it monitors no primary named %q: correct master_name in --redis", name)
	case redis.HasErrorPrefix(err, "unknown command"):
		return nil, errors.New("it is not a Sentinel: use the address of a Sentinel, or remove master_name " +
			"from --redis")
	case err != nil:
		return nil, err
	case len(hostAndPort) != 2 && pipeErr != nil:
		return nil, pipeErr // A failed handshake sets no error on the commands.
	case len(hostAndPort) != 2:
		return nil, fmt.Errorf("expected a host and a port as the address of the primary, got %q", hostAndPort)
	}
	primaryAddr := net.JoinHostPort(hostAndPort[0], hostAndPort[1])

	replicas := &listedReplicas{addrs: getInstanceAddrs(replicasCmd)}
	if err := replicasCmd.Err(); isCommandDenied(err) {
		replicas.missingACLRule = "+sentinel|replicas"
	} else if err != nil {
		return nil, err
	}
	// Until a failover ends, Sentinel lists the promoted node as a replica, and not the old primary.
	if index := slices.Index(replicas.addrs, primaryAddr); index >= 0 {
		replicas.addrs[index] = "the previous primary"
	}
	// The other Sentinels are optional, because an ACL may hide them.
	if sentinelsCmd.Err() == nil {
		r.updateSeeds(getInstanceAddrs(sentinelsCmd))
	}
	return newSinglePrimaryView(primaryAddr, replicas), nil
}

func getInstanceAddrs(cmd *redis.MapStringStringSliceCmd) []string {
	var addrs []string
	for _, instance := range cmd.Val() {
		addrs = append(addrs, net.JoinHostPort(instance["ip"], instance["port"]))
	}
	return addrs
}
