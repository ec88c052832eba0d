package redistest

import (
	"fmt"
	"path/filepath"
	"strings"
)

// failureTimeoutMs is how long a primary must be unresponsive before a failover. It is above the stalls of a
// loaded machine.
const failureTimeoutMs = 3000

func (n *Node) getPassword() string {
	switch {
	case n.redis.options.ACL == "":
		return ""
	case n.isSentinel:
		return SentinelPassword
	}
	return adminPassword
}

func (n *Node) formatConfig() string {
	var text strings.Builder
	writeLine := func(format string, args ...any) { fmt.Fprintf(&text, format+"\n", args...) }
	r, options := n.redis, n.redis.options

	writeLine("bind %s", host)
	if options.TLS {
		writeLine("port 0\ntls-port %d\ntls-replication yes\ntls-cluster yes", n.port)
		writeLine("tls-ca-cert-file %q", filepath.Join(r.dir, caFile))
		writeLine("tls-cert-file %q", filepath.Join(r.dir, certFile))
		writeLine("tls-key-file %q", filepath.Join(r.dir, keyFile))
	} else {
		writeLine("port %d", n.port)
	}
	if options.ACL != "" {
		writeLine("requirepass %s", n.getPassword())
	}
	if n.isSentinel {
		writeLine("sentinel monitor %s %s %d %d", MasterName, host, r.nodes[0].port, options.Sentinels/2+1)
		writeLine("sentinel down-after-milliseconds %s %d", MasterName, failureTimeoutMs)
		writeLine("sentinel failover-timeout %s %d", MasterName, 2*failureTimeoutMs)
		if options.ACL != "" {
			writeLine("sentinel auth-pass %s %s", MasterName, adminPassword)
		}
		return text.String()
	}

	writeLine("appendonly yes\nsave \"\"\nrepl-diskless-sync no\nrepl-ping-replica-period 1")
	if options.ACL != "" {
		writeLine("masterauth %s", adminPassword)
		writeLine("user %s on >%s %s", User, Password, strings.Join(strings.Fields(options.ACL), " "))
	}
	if options.Topology == Cluster {
		writeLine("cluster-enabled yes\ncluster-port %d", n.busPort)
		writeLine("cluster-replica-validity-factor 0\ncluster-allow-replica-migration no")
		if options.Replicas > 0 {
			writeLine("cluster-node-timeout %d", failureTimeoutMs)
		}
	}
	return text.String()
}
