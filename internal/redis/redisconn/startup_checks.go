package redisconn

import (
	"context"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"
)

const minMajorVersion = 7

// checkPrimaries runs the start-up checks on each reachable primary. It fails if no primary is reachable.
func (c *Conn) checkPrimaries(ctx context.Context) error {
	var unreachableErr error
	anyReachable := false
	for _, n := range c.slotMap.Load().primaries {
		info, err := n.getInfo(ctx, 0)
		if err != nil {
			unreachableErr = c.newStartupError(n.addr, err)
			continue
		}
		if err := c.checkServer(n.addr, info); err != nil {
			return err
		}
		if err := n.checkWaitCommand(ctx); err != nil {
			return err
		}
		anyReachable = true
	}
	if !anyReachable {
		return unreachableErr
	}
	return nil
}

// checkServer checks the version, role and durability settings of the server at addr.
func (c *Conn) checkServer(addr string, info *nodeInfo) error {
	if info.majorVersion < minMajorVersion {
		return fmt.Errorf("the server at %s is %s: leat requires Redis 7.0 or later, or Valkey", addr, info.server)
	}
	if !info.isPrimary && c.isSingle() {
		return fmt.Errorf("the Redis at %s is a replica: set --redis to the address of its primary", addr)
	}
	var problems []string
	if !info.aofEnabled {
		problems = append(problems,
			"has no append-only file (AOF), so a restart would lose confirmed messages: set appendonly yes")
	}
	if info.mayEvict() {
		problems = append(problems, fmt.Sprintf(
			"has maxmemory-policy %s, so it may evict whole topics: set maxmemory-policy noeviction",
			info.evictionPolicy))
	}
	if len(problems) == 0 || c.options.Relaxed {
		return nil
	}
	return fmt.Errorf("the Redis at %s %s. To accept the risk, start with --durability relaxed "+
		"(on hosted Redis without AOF, add --min-replicas 1)", addr, strings.Join(problems, ". It also "))
}

// checkWaitCommand fails if writes to the node need WAIT and the node does not allow it.
func (n *node) checkWaitCommand(ctx context.Context) error {
	if required, _ := n.getQuorum(); required == 0 {
		return nil
	}
	if err := n.client.Do(ctx, "wait", 0, 1).Err(); isWaitDisabled(err) {
		return n.newWaitDisabledError(err)
	}
	return nil
}

// newStartupError adds the likely remedy to an error from the server at addr.
func (c *Conn) newStartupError(addr string, err error) error {
	var remedy string
	switch {
	case redis.IsAuthError(err) && c.target.masterName != "":
		remedy = "; in --redis, user:password@ is for the Sentinels, and ?username= and ?password= are for the primary"
	case redis.IsAuthError(err):
		remedy = "; correct the user and password in --redis"
	case redis.IsPermissionError(err):
		remedy = "; grant the ACL in docs/redis.md"
	case isConnectionError(err) && c.target.tls == nil:
		remedy = "; if it uses TLS, start --redis with rediss://"
	case strings.Contains(err.Error(), "tls: "):
		remedy = "; see tls_ca_file, tls_cert_file and tls_server_name in docs/redis.md"
	}
	return fmt.Errorf("cannot use the Redis at %s: %w%s", addr, err, remedy)
}
