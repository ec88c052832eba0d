//go:build unix

package managed

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/internal/testutil/wait"
)

const testKey, testValue = "key", "stored"

func newOptions(t *testing.T) Options {
	return Options{
		Dir:       t.TempDir(),
		Program:   os.Getenv("LEAT_TEST_REDIS"),
		MaxMemory: 64 << 20,
		Logger:    slog.New(slog.NewTextHandler(t.Output(), nil)),
	}
}

func startRedis(t *testing.T, options Options) (*Redis, *redis.Client) {
	t.Helper()
	server, err := Start(t.Context(), options)
	require.NoError(t, err)
	t.Cleanup(server.Stop)
	clientOptions, err := redis.ParseURL(server.URL)
	require.NoError(t, err)
	client := redis.NewClient(clientOptions)
	t.Cleanup(func() { _ = client.Close() })
	return server, client
}

// logToFile redirects the log of options to a file, and returns the function that reads it.
func logToFile(t *testing.T, options *Options) (readLog func() string) {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = file.Close() })
	options.Logger = slog.New(slog.NewTextHandler(file, &slog.HandlerOptions{Level: slog.LevelWarn}))
	return func() string { return readFile(t, file.Name()) }
}

// requireStartError returns the error of Start, which must fail.
func requireStartError(t *testing.T, options Options) error {
	t.Helper()
	server, err := Start(t.Context(), options)
	if err == nil {
		server.Stop()
	}
	require.Error(t, err)
	return err
}

func setTestKey(t *testing.T, client *redis.Client) {
	t.Helper()
	require.NoError(t, client.Set(t.Context(), testKey, testValue, 0).Err())
}

func requireTestKey(t *testing.T, client *redis.Client) {
	t.Helper()
	actual, err := client.Get(t.Context(), testKey).Result()
	require.NoError(t, err)
	require.Equal(t, testValue, actual)
}

// getPID returns 0 while Redis is unreachable.
func getPID(t *testing.T, client *redis.Client) int {
	pid, _ := strconv.Atoi(client.InfoMap(t.Context(), "server").Item("Server", "process_id"))
	return pid
}

// killRedis sends SIGKILL to Redis, and returns its process id.
func killRedis(t *testing.T, client *redis.Client) int {
	t.Helper()
	pid := getPID(t, client)
	require.NotZero(t, pid)
	require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
	return pid
}

func waitForRestart(t *testing.T, client *redis.Client, oldPID int) {
	t.Helper()
	wait.Until(t, "Redis has restarted", func() bool {
		pid := getPID(t, client)
		return pid != 0 && pid != oldPID && client.Ping(t.Context()).Err() == nil
	})
}

func requireOwnerOnlyPermissions(t *testing.T, options Options) {
	t.Helper()
	err := filepath.Walk(filepath.Join(options.Dir, "redis"), func(path string, info os.FileInfo, err error) error {
		if err == nil {
			assert.Zero(t, info.Mode().Perm()&0o077, "%s has mode %s", path, info.Mode())
		}
		return err
	})
	require.NoError(t, err)
}

func TestStartConfiguresPrivateDurableNonEvictingRedis(t *testing.T) {
	t.Parallel()
	for relaxed, fsyncPolicy := range map[bool]string{false: "always", true: "everysec"} {
		options := newOptions(t)
		options.Relaxed = relaxed
		_, client := startRedis(t, options)
		for name, expected := range map[string]string{
			"port": "0", "appendonly": "yes", "appendfsync": fsyncPolicy,
			"maxmemory": "67108864", "maxmemory-policy": "noeviction",
		} {
			assert.Equal(t, expected, client.ConfigGet(t.Context(), name).Val()[name], name)
		}
		requireOwnerOnlyPermissions(t, options)
	}
}

func TestStopPreservesDataInDirectoryWithAnyName(t *testing.T) {
	t.Parallel()
	for _, name := range []string{`a "b" #?%$x\é`, strings.Repeat("long", 50)} {
		options := newOptions(t)
		options.Dir = filepath.Join(options.Dir, name)
		server, client := startRedis(t, options)
		setTestKey(t, client)
		pid := getPID(t, client)
		server.Stop()
		require.ErrorIs(t, syscall.Kill(pid, 0), syscall.ESRCH, "Redis is running after Stop")
		require.NoDirExists(t, server.dir.socketLinkDir)
		_, client = startRedis(t, options)
		requireTestKey(t, client)
	}
}

func TestSupervisorRestartsRedisWithItsDataAfterEachKill(t *testing.T) {
	t.Parallel()
	_, client := startRedis(t, newOptions(t))
	setTestKey(t, client)
	for range 3 {
		waitForRestart(t, client, killRedis(t, client))
		requireTestKey(t, client)
	}
}

func TestStartRejectsDirectoryInUse(t *testing.T) {
	t.Parallel()
	options := newOptions(t)
	_, client := startRedis(t, options)
	setTestKey(t, client)
	require.ErrorContains(t, requireStartError(t, options), "in use by another leat")
	requireTestKey(t, client)
}

func TestStartNamesMissingProgram(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	require.ErrorContains(t, requireStartError(t, Options{Dir: t.TempDir()}), "nor valkey-server is on PATH")
}

func TestStartIgnoresLocaleThatIsNotInstalled(t *testing.T) {
	for _, name := range []string{"LC_ALL", "LC_COLLATE", "LANG"} {
		t.Setenv(name, "xx_XX.UTF-8")
	}
	_, client := startRedis(t, newOptions(t))
	setTestKey(t, client)
}

func TestStartWithholdsBrokerEnvironmentFromRedis(t *testing.T) {
	t.Setenv("LEAT_TOKEN", "secret")
	t.Setenv("TZ", "UTC")
	options := newOptions(t)
	program, err := options.findProgram()
	require.NoError(t, err)
	options.Program = filepath.Join(t.TempDir(), "wrapper")
	script := fmt.Sprintf("#!/bin/sh\nenv >environment\nexec '%s' \"$@\"\n", program)
	require.NoError(t, os.WriteFile(options.Program, []byte(script), 0o700))

	startRedis(t, options)
	environment := readFile(t, filepath.Join(options.Dir, "redis", "environment"))
	require.NotContains(t, environment, "LEAT_TOKEN")
	require.Subset(t, strings.Split(environment, "\n"), []string{"LC_ALL=C", "TZ=UTC", "PATH=" + os.Getenv("PATH")})
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o644))
}
