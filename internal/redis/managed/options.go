// Package managed runs the managed Redis: a private child process that stores its data in one
// directory, is restarted when it exits, and never outlives the broker. It imports no other package
// of this module.
package managed

import (
	"errors"
	"fmt"
	"log/slog"
	"os/exec"
	"path/filepath"
	"strings"
)

// Options configures the managed Redis.
type Options struct {
	// Dir is the data directory. It is created if it does not exist.
	Dir string
	// Program is the server to run. If empty, PATH is searched for redis-server, then valkey-server.
	Program string
	// MaxMemory is Redis's maxmemory, in bytes.
	MaxMemory int64
	// Relaxed selects appendfsync everysec instead of always.
	Relaxed bool
	// Logger receives life cycle events and Redis's own log.
	Logger *slog.Logger
}

const socketName = "redis.sock"

// findProgram returns the server's path. It is absolute because Redis has another working directory.
func (o Options) findProgram() (string, error) {
	if o.Program != "" {
		path, err := exec.LookPath(o.Program)
		if err != nil {
			return "", fmt.Errorf("redis-server: %w", err)
		}
		return filepath.Abs(path)
	}
	for _, name := range []string{"redis-server", "valkey-server"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("neither redis-server nor valkey-server is on PATH: " +
		"install one (7.0 or later), set --redis-server to its path, or use an external Redis with --redis")
}

// buildConfig returns the content of redis.conf. Its paths, including aofDir, are relative to Redis's
// working directory, so the data directory's path may have any length and any characters.
func (o Options) buildConfig(aofDir string) string {
	fsyncPolicy := "always"
	if o.Relaxed {
		fsyncPolicy = "everysec"
	}
	return strings.Join([]string{
		"port 0",
		"unixsocket " + socketName,
		"unixsocketperm 600",
		"loglevel warning",
		fmt.Sprint("maxmemory ", o.MaxMemory),
		"maxmemory-policy noeviction",
		`save ""`,
		"appendonly yes",
		"appenddirname " + aofDir,
		"appendfsync " + fsyncPolicy,
		// A write that a crash truncated was never confirmed.
		"aof-load-truncated yes",
		"auto-aof-rewrite-min-size 128mb",
		// Packed entries are already compressed.
		"rdbcompression no",
		// With the default limit, one large broadcast would disconnect the broker's subscriptions.
		"client-output-buffer-limit pubsub 256mb 64mb 60",
	}, "\n") + "\n"
}
