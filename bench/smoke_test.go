//go:build long

package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/bench/internal/environment"
	"github.com/leatmq/leat/bench/internal/suite"
)

func runAtMinimalScale(t *testing.T, args ...string) string {
	t.Helper()
	var output strings.Builder
	assert.NoError(t, runCommand(t.Context(), append(args, "-scale=0.002", "-runs=1"), &output, t.Output()))
	return output.String()
}

// The workloads "python" and "node" are omitted: the examples have their own tests, and "command" covers
// their driver.
func TestRunCommandMeasuresEveryWorkload(t *testing.T) {
	for _, table := range suite.ListTables() {
		var names []string
		for _, workload := range table.Workloads {
			name := workload.Name
			if !strings.HasSuffix(name, suite.LargeSuffix) && name != "python" && name != "node" {
				names = append(names, name)
			}
		}
		args := []string{"-only=^(" + strings.Join(names, "|") + ")$"}
		if table.SlowPath {
			args = append(args, "-slow")
		}
		output := runAtMinimalScale(t, args...)
		assert.NotContains(t, output, "not measured")
		for _, name := range names {
			assert.Contains(t, output, "| `"+name+"` |")
		}
	}
}

func TestRunCommandComparesWithBaseline(t *testing.T) {
	repositoryRoot, err := filepath.Abs("..")
	require.NoError(t, err)
	binaries, err := environment.BuildBinaries(t.Context(), repositoryRoot, true)
	require.NoError(t, err)
	output := runAtMinimalScale(t, "-only=^lockstep$", "-baseline="+binaries.LeatPath)
	assert.Regexp(t, `Redis time in Lua per delivery \| \S+ µs.* \| \S+ µs.* \| \S+x \|`, output)
	assert.NotContains(t, output, suite.JetStream)
}
