//go:build long

// Package install_test tests the binary as users install it, outside the checkout. It may import testutil.
package install_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/internal/testutil/wait"
)

const checkout = "../.."

func runCommand(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), env...)
	cmd.Stderr = t.Output()
	output, err := cmd.Output()
	require.NoError(t, err, "%s %v\n%s", program, args, output)
	return strings.TrimSpace(string(output))
}

func TestReleaseArchiveContainsWorkingBinary(t *testing.T) {
	dir := t.TempDir()
	runCommand(t, checkout, []string{"DIST=" + dir, "TARGETS=" + runtime.GOOS + "/" + runtime.GOARCH}, "make", "dist")
	name := "leat-" + runtime.GOOS + "-" + runtime.GOARCH
	runCommand(t, dir, nil, "tar", "-xzf", name+".tar.gz")
	assert.FileExists(t, filepath.Join(dir, name, "proto", "leat", "v1", "broker.proto"))
	verifyPublishSurvivesRestart(t, filepath.Join(dir, name, "leat"))
}

func TestGoInstallBuildsWorkingBinary(t *testing.T) {
	// A local repository of the working tree replaces the public repository.
	dir := t.TempDir()
	repository := filepath.Join(dir, "leat.git")
	runCommand(t, dir, nil, "git", "init", "--quiet", "--bare", repository)
	gitEnv := []string{"GIT_DIR=" + repository, "GIT_WORK_TREE=."}
	runCommand(t, checkout, gitEnv, "git", "add", "--all")
	runCommand(t, checkout, gitEnv, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c",
		"commit.gpgsign=false", "commit", "--quiet", "--message=test")
	runCommand(t, checkout, gitEnv, "git", "update-ref", "refs/tags/v0.0.1", "HEAD")

	// A separate module cache keeps the test version out of the user's cache. The flags match those of make dist,
	// so both builds share compiled packages.
	moduleCacheURL := "file://" + runCommand(t, dir, nil, "go", "env", "GOMODCACHE") + "/cache/download"
	runCommand(t, dir, []string{
		"GOBIN=" + dir,
		"GOMODCACHE=" + filepath.Join(dir, "modules"),
		"GOFLAGS=-modcacherw -trimpath",
		"CGO_ENABLED=0",
		"GOPROXY=" + moduleCacheURL + "," + runCommand(t, dir, nil, "go", "env", "GOPROXY"),
		"GONOPROXY=github.com/leatmq/leat",
		"GOSUMDB=off",
		"GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://" + repository + ".insteadOf",
		"GIT_CONFIG_VALUE_0=https://github.com/leatmq/leat",
	}, "go", "install", "github.com/leatmq/leat/cmd/leat@v0.0.1")
	program := filepath.Join(dir, "leat")
	assert.Equal(t, "leat v0.0.1", runCommand(t, dir, nil, program, "version"))
	verifyPublishSurvivesRestart(t, program)
}

// verifyPublishSurvivesRestart publishes, restarts the broker and consumes the messages.
func verifyPublishSurvivesRestart(t *testing.T, program string) {
	t.Helper()
	dir := t.TempDir()
	addr, stop := startBroker(t, program, dir)
	runCommand(t, dir, nil, program, "publish", "--addr", addr, "orders", "one", "two")
	stop()
	addr, stop = startBroker(t, program, dir)
	output := runCommand(t, dir, nil, program, "subscribe", "--addr", addr, "orders", "billing", "--max-messages", "2")
	assert.Equal(t, "one\ntwo", output)
	stop()
}

var readyLine = regexp.MustCompile(`ready.*?(127\.0\.0\.1:\d+)`)

func startBroker(t *testing.T, program, dir string) (addr string, stop func()) {
	t.Helper()
	log, err := os.Create(filepath.Join(dir, "log"))
	require.NoError(t, err)
	defer log.Close()
	cmd := exec.CommandContext(t.Context(), program, "serve", "--listen", "127.0.0.1:0", "--http-listen", "127.0.0.1:0",
		"--data-dir", "data")
	cmd.Dir, cmd.Stderr = dir, log
	require.NoError(t, cmd.Start())
	wait.Until(t, "the broker is ready", func() bool {
		text, _ := os.ReadFile(log.Name())
		if found := readyLine.FindSubmatch(text); found != nil {
			addr = string(found[1])
		}
		return addr != ""
	})
	return addr, func() {
		_ = cmd.Process.Signal(os.Interrupt)
		assert.NoError(t, cmd.Wait(), "leat serve")
	}
}
