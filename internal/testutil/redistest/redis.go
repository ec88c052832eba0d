// Package redistest starts real Redis processes for tests: a single server, a
// Cluster, or a primary behind Sentinel. Of this module, it imports only certtest.
//
// The server is $LEAT_TEST_REDIS, or else redis-server on the PATH.
package redistest

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"
)

// Topology is the kind of a deployment.
type Topology string

// The topologies.
const (
	Single   Topology = "single"
	Cluster  Topology = "cluster"
	Sentinel Topology = "sentinel"
)

// Topologies lists every Topology.
var Topologies = []Topology{Single, Cluster, Sentinel}

// The credentials in use when Options.ACL is set.
const (
	User             = "leat"
	Password         = "secret-of-leat"
	SentinelPassword = "secret-of-sentinels"
	adminPassword    = "secret-of-admin"
)

// stateTimeout limits each wait for a state of the deployment. It is long enough for a loaded machine.
const stateTimeout = 90 * time.Second

// MasterName is the name under which the Sentinels monitor the primary.
const MasterName = "main"

// Options describes the Redis to start. The zero value is one server with AOF on.
type Options struct {
	Topology Topology
	// Primaries is the number of primaries of a Cluster. The default is 3.
	Primaries int
	// Replicas is the number of replicas of each primary. Behind Sentinel there is at least one.
	Replicas int
	// Sentinels is the number of Sentinel processes. The default is 1.
	Sentinels int
	// Args are additional command-line arguments for each data node.
	Args []string
	// TLS makes every port require TLS and a client certificate, from a private CA.
	TLS bool
	// ACL holds the rules of the user in URL, such as "~* &* +@all". The clients of this package are exempt.
	ACL string
}

// Redis is a running deployment.
type Redis struct {
	options          Options
	dir              string
	tls              *tls.Config
	nodes, sentinels []*Node

	mu     sync.Mutex
	client redis.UniversalClient
}

// Start launches a Redis that stops when the test ends.
func Start(t testing.TB, options Options) *Redis {
	t.Helper()
	r, err := Launch(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.Stop)
	return r
}

// Launch starts a Redis and waits until it serves, with its replicas in sync.
func Launch(options Options) (*Redis, error) {
	options.Topology = cmp.Or(options.Topology, Single)
	switch options.Topology {
	case Cluster:
		options.Primaries = cmp.Or(options.Primaries, 3)
	case Sentinel:
		options.Primaries = 1
		options.Replicas = max(options.Replicas, 1)
		options.Sentinels = max(options.Sentinels, 1)
	case Single:
		options.Primaries = 1
	default:
		return nil, fmt.Errorf("unknown topology %q: use one of %v", options.Topology, Topologies)
	}
	dir, err := os.MkdirTemp("", "leat-redis-")
	if err != nil {
		return nil, err
	}
	r := &Redis{options: options, dir: dir}
	if err := r.launch(); err != nil {
		r.Stop()
		return nil, fmt.Errorf("start a %s Redis: %w", options.Topology, err)
	}
	return r, nil
}

func (r *Redis) launch() (err error) {
	options := r.options
	if options.TLS {
		if r.tls, err = issueCertificates(r.dir); err != nil {
			return err
		}
	}
	var starts errgroup.Group
	for range options.Primaries * (1 + options.Replicas) {
		n := &Node{redis: r}
		r.nodes = append(r.nodes, n)
		starts.Go(n.create)
	}
	if err := starts.Wait(); err != nil {
		return err
	}
	if options.Topology == Cluster {
		return r.formCluster()
	}
	for _, replica := range r.nodes[1:] {
		if err := replica.runCommand("replicaof", host, r.nodes[0].port); err != nil {
			return err
		}
	}
	if err := r.nodes[0].WaitForReplicas(options.Replicas); err != nil {
		return err
	}
	if options.Topology == Sentinel {
		return r.startSentinels()
	}
	return nil
}

// Stop kills every process and removes their files.
func (r *Redis) Stop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.client != nil {
		_ = r.client.Close()
	}
	for _, n := range slices.Concat(r.sentinels, r.nodes) {
		n.Kill()
		if n.client != nil {
			_ = n.client.Close()
		}
	}
	_ = os.RemoveAll(r.dir)
}

// URL returns the value for --redis.
func (r *Redis) URL() string {
	u := url.URL{Scheme: "redis"}
	query := url.Values{}
	seeds := r.nodes[:1]
	if r.options.ACL != "" {
		u.User = url.UserPassword(User, Password)
	}
	switch r.options.Topology {
	case Single:
	case Cluster:
		seeds = r.nodes
	case Sentinel:
		seeds = r.sentinels
		query.Set("master_name", MasterName)
		if u.User != nil {
			u.User = url.UserPassword("default", SentinelPassword)
			query.Set("username", User)
			query.Set("password", Password)
		}
	}
	u.Host = seeds[0].Addr()
	for _, n := range seeds[1:] {
		query.Add("addr", n.Addr())
	}
	if r.options.TLS {
		u.Scheme = "rediss"
		query.Set("tls_ca_file", filepath.Join(r.dir, caFile))
		query.Set("tls_cert_file", filepath.Join(r.dir, certFile))
		query.Set("tls_key_file", filepath.Join(r.dir, keyFile))
	}
	u.RawQuery = query.Encode()
	return u.String()
}

// Client returns a client of the whole deployment that has every permission. Stop closes it.
func (r *Redis) Client() redis.UniversalClient {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.client != nil {
		return r.client
	}
	password := r.nodes[0].getPassword()
	switch r.options.Topology {
	case Single:
		return r.nodes[0].client
	case Cluster:
		r.client = redis.NewClusterClient(&redis.ClusterOptions{
			Addrs: getAddrs(r.nodes), Password: password, TLSConfig: r.tls, Protocol: 2,
			ReadTimeout: replyTimeout, ClusterStateReloadInterval: time.Second, MaxRedirects: 8,
		})
	case Sentinel:
		r.client = redis.NewFailoverClient(&redis.FailoverOptions{
			MasterName: MasterName, SentinelAddrs: getAddrs(r.sentinels),
			SentinelPassword: r.sentinels[0].getPassword(),
			Password:         password, TLSConfig: r.tls, Protocol: 2, ReadTimeout: replyTimeout,
		})
	}
	return r.client
}

// Keys lists, in order, the keys of all primaries that match a glob pattern.
func (r *Redis) Keys(pattern string) ([]string, error) {
	var all []string
	primaries := r.Primaries()
	if len(primaries) == 0 {
		return nil, errors.New("no primary is known")
	}
	for _, n := range primaries {
		keys, err := n.client.Keys(context.Background(), pattern).Result()
		if err != nil {
			return nil, err
		}
		all = append(all, keys...)
	}
	slices.Sort(all)
	return all, nil
}

// Nodes lists the data nodes. Those that started as primaries come first.
func (r *Redis) Nodes() []*Node { return slices.Clone(r.nodes) }

// Sentinels lists the Sentinel processes.
func (r *Redis) Sentinels() []*Node { return slices.Clone(r.sentinels) }

func getAddrs(nodes []*Node) (addrs []string) {
	for _, n := range nodes {
		addrs = append(addrs, n.Addr())
	}
	return addrs
}

// await polls check until it returns nil or errExited, and returns its last error after stateTimeout.
func waitUntil(description string, check func() error) error {
	for deadline := time.Now().Add(stateTimeout); ; time.Sleep(20 * time.Millisecond) {
		err := check()
		if err == nil || errors.Is(err, errExited) {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("timed out waiting until %s: %w", description, err)
		}
	}
}
