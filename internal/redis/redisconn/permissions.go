package redisconn

import (
	"context"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"
)

// checkPermissions returns an error with the ACL SETUSER line to run if the Redis user may not manage and call
// functions, delete stream entries, or list the replicas of a Cluster. It sends each command with an argument that
// makes it a no-op. Redis checks the ACL before the arguments, so only a missing permission results in NOPERM.
func (n *node) checkPermissions(ctx context.Context) error {
	type probe struct {
		rule string
		cmd  *redis.Cmd
	}
	const invalidName = "-"
	pipe := n.client.Pipeline()
	probes := []probe{
		{"+fcall", pipe.Do(ctx, "fcall", invalidName, 0)},
		{"+function|load", pipe.Do(ctx, "function", "load", invalidName)},
		{"+function|list", pipe.Do(ctx, "function", "list", "libraryname", invalidName)},
		{"+function|delete", pipe.Do(ctx, "function", "delete", invalidName)},
	}
	if key := n.conn.options.PermissionProbeKey; key != "" {
		probes = append(probes, probe{"+xdel", pipe.Do(ctx, "xdel", key, invalidName)})
	}
	if n.conn.IsCluster() {
		probes = append(probes, probe{"+cluster|nodes", pipe.Do(ctx, "cluster", "nodes")})
	}
	_, _ = pipe.Exec(ctx) // each command holds its own error
	var missingRules []string
	for _, probe := range probes {
		// A denied key is also NOPERM, but the rule of the command would not fix it.
		if code, message := parseErrorReply(probe.cmd.Err()); code == "NOPERM" && strings.Contains(message, "command") {
			missingRules = append(missingRules, probe.rule)
		}
	}
	if len(missingRules) == 0 {
		return nil
	}
	user := n.conn.target.credentials.getACLUser()
	return fmt.Errorf("the Redis user %s lacks required permissions; on every primary and replica, run: "+
		"ACL SETUSER %s %s", user, user, strings.Join(missingRules, " "))
}
