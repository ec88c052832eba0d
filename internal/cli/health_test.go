//go:build unix

package cli_test

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/leatmq/leat/internal/testutil/brokertest"
	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/internal/testutil/wait"
)

func TestHealthDistinguishesLivenessFromReadiness(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t, redistest.Options{})
	broker := brokertest.Start(t, redis.URL())
	runHealth := func(args ...string) (exitCode int) {
		args = append(args, "--addr", broker.Addr)
		cmd := exec.CommandContext(t.Context(), brokertest.BuildBinary(t), append([]string{"health"}, args...)...)
		_ = cmd.Run()
		return cmd.ProcessState.ExitCode()
	}
	assert.Equal(t, 0, runHealth())

	redis.Stop()
	wait.UntilEqual(t, 3, func() int { return runHealth() })
	assert.Equal(t, 0, runHealth("--live"))

	broker.Stop()
	assert.Equal(t, 3, runHealth("--live"))
}
