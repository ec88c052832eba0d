package server

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/base/limits"
)

// Durability selects the failures that a confirmed write survives.
type Durability string

const (
	// Safe makes the managed Redis fsync every write. It rejects an external Redis whose settings can lose data, and
	// waits for replicas as Config.MinReplicas specifies.
	Safe Durability = "safe"
	// Relaxed makes the managed Redis fsync once per second. It accepts any external Redis, and by default does not
	// wait for replicas.
	Relaxed Durability = "relaxed"
)

// Metrics selects what /metrics reports.
type Metrics string

const (
	// MetricsAll reports the broker, Redis, and every topic and group.
	MetricsAll Metrics = "all"
	// MetricsBroker omits topics and groups, whose values are identical on every broker. Use it for sidecars.
	MetricsBroker Metrics = "broker"
	// MetricsOff records nothing, and does not serve /metrics.
	MetricsOff Metrics = "off"
)

// minMemoryBytes is several times the memory of an empty Redis.
const minMemoryBytes = 8 << 20

// MinReplicasAuto is the default of Config.MinReplicas. With Safe durability it requires one replica
// wherever Sentinel or the Cluster lists one for the primary, whether that replica is up or down.
const MinReplicasAuto = -1

// Config has a broker's settings. Start from DefaultConfig. Each field corresponds to a setting in
// docs/configuration.md, and errors use the setting's name.
type Config struct {
	// Listen has the gRPC addresses, each HOST:PORT or unix:PATH. Port 0 selects a free port.
	Listen []string
	// HTTPListen is the address of the probes, metrics and console. Empty disables them.
	HTTPListen string
	// HTTPHosts are the Host header names, besides localhost, that the metrics and the console accept.
	HTTPHosts []string
	// Console enables the web console.
	Console bool
	// Metrics selects what /metrics reports.
	Metrics Metrics
	// MetricsLimit is the number of topics, and of groups, that get all their series.
	MetricsLimit int

	// Redis is the URL of an external Redis, and RedisFile the path of a file that contains the URL. If both are
	// empty, the broker runs a managed Redis.
	Redis, RedisFile string
	// DataDir is the data directory of the managed Redis.
	DataDir string
	// MaxMemory is the maxmemory of the managed Redis, in bytes.
	MaxMemory int64
	// RedisServer is the executable of the managed Redis. If it is empty, PATH is searched.
	RedisServer string

	// Namespace is the prefix of every Redis key and channel.
	Namespace string
	// Durability selects the failures that a confirmed write survives.
	Durability Durability
	// MinReplicas is how many replicas must have a write before it is confirmed. The default is
	// MinReplicasAuto; 0 confirms on the primary alone.
	MinReplicas int
	// ClassicChannels are the classic Pub/Sub channels or patterns that are forwarded to subscribers.
	ClassicChannels []string

	// AutoCreate creates a topic or group on its first use.
	AutoCreate bool
	// MaxTopics limits the topics of the namespace, and MaxGroups the groups of each topic.
	MaxTopics, MaxGroups int
	// DrainTimeout is how long shutdown waits for subscribers to settle their in-flight deliveries.
	DrainTimeout time.Duration

	// Topics are created or updated at startup.
	Topics []Topic

	// Security has TLS, credentials, rules and per-caller limits.
	Security Security
	// AllowAnonymous permits listening on a non-loopback address without authentication.
	AllowAnonymous bool

	// Logger receives the broker's log. Nil means slog.Default.
	Logger *slog.Logger
}

// DefaultConfig returns the defaults of leat serve.
func DefaultConfig() Config {
	return Config{
		Listen:       []string{"127.0.0.1:7450"},
		HTTPListen:   "127.0.0.1:7451",
		Console:      true,
		Metrics:      MetricsAll,
		MetricsLimit: 1000,
		DataDir:      "data",
		MaxMemory:    2 << 30,
		Namespace:    "leat",
		Durability:   Safe,
		MinReplicas:  MinReplicasAuto,
		AutoCreate:   true,
		MaxTopics:    limits.DefaultMaxTopics,
		MaxGroups:    limits.DefaultMaxGroups,
		DrainTimeout: 20 * time.Second,
	}
}

func (c *Config) isRedisManaged() bool { return c.Redis == "" && c.RedisFile == "" }

func (c *Config) validate() error {
	return cmp.Or(c.validateRedis(), c.validateServing(), validateTopics(c.Topics))
}

func (c *Config) validateRedis() error {
	switch {
	case c.Redis != "" && c.RedisFile != "":
		return errors.New("redis and redis-file are mutually exclusive, got both")
	case c.isRedisManaged() && c.DataDir == "":
		return errors.New("data-dir must not be empty unless redis is set")
	case c.isRedisManaged() && c.MaxMemory < minMemoryBytes:
		return fmt.Errorf("max-memory must be at least 8MiB, got %d bytes", c.MaxMemory)
	case c.isRedisManaged() && c.MinReplicas > 0:
		return fmt.Errorf("min-replicas must be unset or 0 unless redis is set, got %d: "+
			"the managed Redis has no replicas", c.MinReplicas)
	case c.MinReplicas < MinReplicasAuto:
		return fmt.Errorf("min-replicas must be at least 0, or -1 for automatic, got %d", c.MinReplicas)
	case strings.Contains(c.Namespace, ":"):
		return fmt.Errorf("namespace must not contain a colon, got %q: "+
			"its keys could collide with another namespace's", c.Namespace)
	case c.Durability != Safe && c.Durability != Relaxed:
		return fmt.Errorf("durability must be safe or relaxed, got %q", c.Durability)
	}
	for _, channel := range c.ClassicChannels {
		if _, err := ident.ParsePattern("classic-channels", channel); err != nil {
			return err
		}
	}
	return ident.CheckName("namespace", c.Namespace)
}

func (c *Config) validateServing() error {
	switch {
	case len(c.Listen) == 0:
		return errors.New("listen must have at least one HOST:PORT or unix:PATH")
	case c.MaxTopics < 1:
		return fmt.Errorf("max-topics must be at least 1, got %d", c.MaxTopics)
	case c.MaxGroups < 1:
		return fmt.Errorf("max-groups must be at least 1, got %d", c.MaxGroups)
	case c.DrainTimeout < 0:
		return fmt.Errorf("drain-timeout must be at least 0s, got %s", c.DrainTimeout)
	case c.AllowAnonymous && c.Security.Enabled():
		return errors.New("allow-anonymous must be unset when tokens, jwt-issuer or tls-client-ca is set")
	case c.Metrics != MetricsAll && c.Metrics != MetricsBroker && c.Metrics != MetricsOff:
		return fmt.Errorf("metrics must be all, broker or off, got %q", c.Metrics)
	case c.MetricsLimit < 1:
		return fmt.Errorf("metrics-limit must be at least 1, got %d", c.MetricsLimit)
	}
	for _, host := range c.HTTPHosts {
		if host == "" || strings.ContainsAny(host, ":/* ") {
			return fmt.Errorf("http-hosts must have host names without scheme, port or wildcard, got %q", host)
		}
	}
	return nil
}
