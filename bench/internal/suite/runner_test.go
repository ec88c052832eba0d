package suite

import (
	"context"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/bench/internal/driver"
	"github.com/leatmq/leat/bench/internal/environment"
	"github.com/leatmq/leat/bench/internal/load"
	"github.com/leatmq/leat/bench/internal/scenario"
)

func TestRunWorkloadWithBaselineAlternatesBinariesAndOmitsPeers(t *testing.T) {
	var openedPaths []string
	recordPath := func(_ context.Context, env *environment.Environment) (*driver.Driver, error) {
		openedPaths = append(openedPaths, env.LeatPath)
		return &driver.Driver{}, nil
	}
	runner := Runner{
		Binaries: environment.Binaries{LeatPath: "new"}, BaselinePath: "old",
		RunCount: 3, ScaleFactor: 1, Log: io.Discard,
	}
	result, err := runner.RunWorkload(t.Context(), Workload{
		Scenario:   func(context.Context, *scenario.Run) error { return nil },
		Candidates: []Candidate{{Peer: Leat, Open: recordPath}, {Peer: JetStream, Open: recordPath}},
		Rows:       []Row{{Metric: scenario.Throughput}},
	})
	require.NoError(t, err)
	assert.Equal(t, []string{"new", "old", "old", "new", "new", "old"}, openedPaths)
	assert.Equal(t, []string{Leat, Baseline}, result.ListPeers())
}

func TestBuildSpecAppliesOverrides(t *testing.T) {
	workload := Workload{Spec: newBatchSpec(1000, load.Spec{})}
	runner := Runner{ScaleFactor: 1, SpecOverrides: `{"Size":2000,"Batch":20,"Groups":3,"time_limit":"1.5s"}`}
	actual, err := runner.buildSpec(workload, Candidate{})
	require.NoError(t, err)
	expected := load.Spec{
		MessageCount: 1000, PublisherCount: 8,
		PayloadBytes: 2000, BatchSize: 20, GroupCount: 3, TimeLimit: 1500 * time.Millisecond,
	}
	assert.Equal(t, expected.Scale(1), actual)

	runner.SpecOverrides = `{"unknown_field":1}`
	_, err = runner.buildSpec(workload, Candidate{})
	assert.ErrorContains(t, err, "unknown_field")
}
