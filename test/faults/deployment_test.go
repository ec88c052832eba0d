//go:build unix && long

package faults

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/leatmq/leat/internal/testutil/brokertest"
	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/internal/testutil/wait"
)

// deployment is a running Redis topology and its brokers.
type deployment struct {
	t             *testing.T
	brokers       []*brokertest.Process
	brokerProxies []*faultProxy

	// Exactly one of managedClient and redis is set.
	managedClient *redis.Client
	redis         *redistest.Redis
	redisOptions  redistest.Options
	// Only a single Redis has proxies: Sentinel and Cluster nodes advertise their own addresses.
	redisProxies []*faultProxy
}

// startManagedDeployment starts one broker with its managed Redis.
func startManagedDeployment(t *testing.T) *deployment {
	t.Helper()
	d := &deployment{t: t}
	socketPath := filepath.Join(d.addBroker().DataDir, "redis", "redis.sock")
	d.managedClient = redis.NewClient(&redis.Options{Network: "unix", Addr: socketPath})
	t.Cleanup(func() { _ = d.managedClient.Close() })
	return d
}

// startRedisDeployment starts Redis with appendfsync always, and no broker.
func startRedisDeployment(t *testing.T, topology redistest.Topology, replicaCount int) *deployment {
	t.Helper()
	options := redistest.Options{
		Topology:  topology,
		Primaries: 1,
		Replicas:  replicaCount,
		Args:      []string{"--appendonly", "yes", "--appendfsync", "always"},
	}
	if topology == redistest.Cluster {
		options.Primaries = 3
	}
	return &deployment{t: t, redis: redistest.Start(t, options), redisOptions: options}
}

func (d *deployment) addBroker(args ...string) *brokertest.Process {
	broker := brokertest.StartProcess(d.t, append(args, "--drain-timeout", "2s")...)
	d.brokers = append(d.brokers, broker)
	d.brokerProxies = append(d.brokerProxies, startFaultProxy(d.t, broker.Addr))
	return broker
}

// listBrokerAddrs returns the addresses of the brokers' proxies.
func (d *deployment) listBrokerAddrs() (addrs []string) {
	for _, proxy := range d.brokerProxies {
		addrs = append(addrs, proxy.Listen)
	}
	return addrs
}

func (d *deployment) listPrimaryClients() (clients []*redis.Client) {
	if d.managedClient != nil {
		return []*redis.Client{d.managedClient}
	}
	for _, node := range d.redis.Primaries() {
		clients = append(clients, node.Client())
	}
	return clients
}

func (d *deployment) listKeys() ([]string, error) {
	if d.managedClient != nil {
		return d.managedClient.Keys(d.t.Context(), "*").Result()
	}
	return d.redis.Keys("*")
}

// listTopicKeys omits the namespace's own keys, which are permanent.
func (d *deployment) listTopicKeys() ([]string, error) {
	keys, err := d.listKeys()
	return slices.DeleteFunc(keys, func(key string) bool { return strings.HasPrefix(key, "leat:{leat}:") }), err
}

// waitForReplicas waits until every primary has all its replicas in sync. A second fault before
// then would exceed what replication can tolerate.
func (d *deployment) waitForReplicas() {
	d.t.Helper()
	if d.redis != nil {
		wait.Until(d.t, "every primary has its replicas", d.isFullyReplicated)
	}
}

func (d *deployment) isFullyReplicated() bool {
	ctx := d.t.Context()
	primaries := d.redis.Primaries()
	healthyPrimaryCount := 0
	for _, node := range d.redis.Nodes() {
		info := node.Client().Info(ctx, "replication").Val()
		isPrimary := slices.Contains(primaries, node) && strings.Contains(info, "role:master")
		switch {
		case isPrimary && strings.Count(info, "state=online") == d.redisOptions.Replicas:
			healthyPrimaryCount++
		case !strings.Contains(info, "master_link_status:up"):
			return false
		}
		isCluster := d.redisOptions.Topology == redistest.Cluster
		if isCluster && strings.Contains(node.Client().ClusterNodes(ctx).Val(), "fail") {
			return false
		}
	}
	return healthyPrimaryCount == d.redisOptions.Primaries
}
