// Package config builds the server.Config of leat serve. It defines each setting once, as a flag, and sets the same
// flags from LEAT_ environment variables and from a YAML file. It imports server, gen and cli/parse.
package config

import (
	"fmt"
	"io"
	"log/slog"

	"github.com/spf13/pflag"

	"github.com/leatmq/leat/server"
)

// Loader collects the settings of one run of leat serve.
type Loader struct {
	flags      *pflag.FlagSet
	config     server.Config
	configPath string
	logLevel   slog.Level
	logFormat  string
}

// NewLoader adds a flag for every setting to commandFlags. Call Load after parsing them.
func NewLoader(commandFlags *pflag.FlagSet) *Loader {
	flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	flags.SortFlags = false
	commandFlags.SortFlags = false
	l := &Loader{flags: flags, config: server.DefaultConfig()}

	flags.StringVar(&l.configPath, "config", "", "YAML `file` of settings, topics and access rules")
	defineListenerFlags(flags, &l.config)
	defineRedisFlags(flags, &l.config)
	defineBrokerFlags(flags, &l.config)
	defineSecurityFlags(flags, &l.config)
	flags.TextVar(&l.logLevel, "log-level", slog.LevelInfo, "`level`: debug, info, warn or error")
	flags.StringVar(&l.logFormat, "log-format", "text", "`format`: text or json")

	commandFlags.AddFlagSet(flags)
	return l
}

func defineListenerFlags(flags *pflag.FlagSet, config *server.Config) {
	flags.StringSliceVar(&config.Listen, "listen", config.Listen, "gRPC `addresses`, each HOST:PORT or unix:PATH")
	flags.StringVar(&config.HTTPListen, "http-listen", config.HTTPListen,
		"`address` of the probes, metrics and console; empty disables them")
	flags.StringSliceVar(&config.HTTPHosts, "http-hosts", nil,
		"host `names` that the metrics and console accept, in addition to localhost and IP addresses")
	flags.BoolVar(&config.Console, "console", config.Console, "serve the web console")
	flags.StringVar((*string)(&config.Metrics), "metrics", string(config.Metrics),
		"`scope` of /metrics: all, broker (no topics or groups) or off")
	flags.IntVar(&config.MetricsLimit, "metrics-limit", config.MetricsLimit,
		"maximum number of topics, and of groups, that export all their series")
}

func defineRedisFlags(flags *pflag.FlagSet, config *server.Config) {
	flags.StringVar(&config.DataDir, "data-dir", config.DataDir, "`directory` of the managed Redis")
	flags.Var((*sizeValue)(&config.MaxMemory), "max-memory", "memory limit of the managed Redis")
	flags.StringVar(&config.RedisServer, "redis-server", "",
		"`program` to run as the managed Redis, instead of redis-server or valkey-server on PATH")
	flags.StringVar(&config.Redis, "redis", "", "`URL` of your own Redis: redis://, rediss:// or unix://")
	flags.StringVar(&config.RedisFile, "redis-file", "",
		"`file` that contains the URL of your own Redis, to keep its password secret")
	flags.StringVar(&config.Namespace, "namespace", config.Namespace, "`prefix` of every Redis key and channel")
	flags.StringVar((*string)(&config.Durability), "durability", string(config.Durability), "`mode`: safe or relaxed")
	flags.IntVar(&config.MinReplicas, "min-replicas", config.MinReplicas,
		"replicas that must have a write before it is confirmed; -1 requires one wherever the primary has any")
	flags.StringSliceVar(&config.ClassicChannels, "classic-channels", nil,
		"classic Pub/Sub channels or `patterns` to forward to channel subscribers")
}

func defineBrokerFlags(flags *pflag.FlagSet, config *server.Config) {
	flags.BoolVar(&config.AutoCreate, "auto-create", config.AutoCreate, "create topics and groups on first use")
	flags.IntVar(&config.MaxTopics, "max-topics", config.MaxTopics, "maximum number of topics in the namespace")
	flags.IntVar(&config.MaxGroups, "max-groups", config.MaxGroups, "maximum number of groups per topic")
	flags.Var((*durationValue)(&config.DrainTimeout), "drain-timeout",
		"maximum time that a stopping broker waits for acknowledgements")
}

func defineSecurityFlags(flags *pflag.FlagSet, config *server.Config) {
	security := &config.Security
	flags.BoolVar(&config.AllowAnonymous, "allow-anonymous", false,
		"listen on non-loopback addresses without authentication, as behind a service mesh")
	flags.StringVar(&security.TLSCert, "tls-cert", "", "PEM `file` of the broker's certificate chain")
	flags.StringVar(&security.TLSKey, "tls-key", "", "PEM `file` of the private key of --tls-cert")
	flags.StringVar(&security.TLSClientCA, "tls-client-ca", "", "PEM `file` of the CAs that issue client certificates")
	flags.StringVar(&security.JWTIssuer, "jwt-issuer", "", "`issuer` of the JWTs that authenticate callers")
	flags.StringVar(&security.JWTAudience, "jwt-audience", "", "`audience` that a JWT must have")
	flags.StringVar(&security.JWTKeys, "jwt-keys", "", "`file` or URL of the issuer's JWKS, instead of OIDC discovery")
	defineLimitFlags(flags, &security.Limits)
}

// defineLimitFlags defines the limits, which exist both as global settings and in each rule.
func defineLimitFlags(flags *pflag.FlagSet, limits *server.Limits) {
	flags.IntVar(&limits.PublishRate, "publish-rate", limits.PublishRate,
		"maximum messages per second from one caller; 0 is unlimited")
	flags.IntVar(&limits.MaxStreams, "max-streams", limits.MaxStreams,
		"maximum open streams and waiting Pull calls of one caller; 0 is unlimited")
}

// Load sets the remaining flags from environ and then from the config file. The Config's logger writes to logOutput.
func (l *Loader) Load(environ []string, logOutput io.Writer) (server.Config, error) {
	unknownVariables, err := l.readEnvironment(environ)
	if err != nil {
		return server.Config{}, err
	}
	if l.configPath != "" {
		if err := l.readFile(); err != nil {
			return server.Config{}, fmt.Errorf("%s: %w", l.configPath, err)
		}
	}
	options := &slog.HandlerOptions{Level: l.logLevel}
	switch l.logFormat {
	case "text":
		l.config.Logger = slog.New(slog.NewTextHandler(logOutput, options))
	case "json":
		l.config.Logger = slog.New(slog.NewJSONHandler(logOutput, options))
	default:
		return server.Config{}, fmt.Errorf("log-format must be text or json, got %q", l.logFormat)
	}
	for _, name := range unknownVariables {
		l.config.Logger.Warn("ignoring unknown environment variable", "variable", name)
	}
	return l.config, nil
}
