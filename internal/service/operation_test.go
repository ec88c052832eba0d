package service

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/service/auth"
	"github.com/leatmq/leat/internal/service/quota"
	"github.com/leatmq/leat/internal/service/telemetry"
)

// runFixture is a session of a Service without components, for operations that a test defines.
type runFixture struct {
	session   *Session
	registry  *prometheus.Registry
	logOutput strings.Builder
}

func newRunFixture(t *testing.T, limits quota.Limits) *runFixture {
	f := &runFixture{registry: prometheus.NewRegistry()}
	log := slog.New(slog.NewTextHandler(&f.logOutput, nil))
	authenticator, err := auth.New(auth.Config{Limits: limits}, log)
	require.NoError(t, err)
	svc := New(Components{}, Options{
		Authenticator: authenticator,
		Metrics:       telemetry.NewMetrics(f.registry),
		Tracing:       new(telemetry.Tracing),
		Logger:        log,
	})
	f.session, err = svc.Authenticate(t.Context(), Call{})
	require.NoError(t, err)
	return f
}

// newTestOperation returns an operation that calls runStep with the name of each step.
func newTestOperation(cost quota.Cost, runStep func(name string) error) *operation[int, string] {
	return &operation[int, string]{
		method:    methods["Publish"],
		authorize: func(*auth.Principal, int) error { return runStep("authorize") },
		validate:  func(int) error { return runStep("validate") },
		cost:      func(int) quota.Cost { return cost },
		execute:   func(*Session, context.Context, int) (string, error) { return "response", runStep("execute") },
	}
}

func failStep(failingStep string, err error) func(string) error {
	return func(name string) error {
		if name == failingStep {
			return err
		}
		return nil
	}
}

func TestSessionHasMethodForEveryRPC(t *testing.T) {
	require.NotEmpty(t, methods)
	for name := range methods {
		_, ok := reflect.TypeFor[*Session]().MethodByName(name)
		assert.True(t, ok, name)
	}
}

func TestRunAuthorizesThenValidatesThenChargesThenExecutes(t *testing.T) {
	f := newRunFixture(t, quota.Limits{PublishRate: 1})
	var steps []string
	op := newTestOperation(quota.Cost{MessageCount: 1000}, func(name string) error {
		steps = append(steps, name)
		return nil
	})
	response, err := f.session.run(t.Context(), op, 0)
	require.NoError(t, err)
	require.Equal(t, "response", response)
	_, err = f.session.run(t.Context(), op, 0)
	require.ErrorIs(t, err, apierror.RateLimited)
	require.Equal(t, []string{"authorize", "validate", "execute", "authorize", "validate"}, steps)
}

func TestRunChargesRateOnlyIfMessagesMayHaveBeenStored(t *testing.T) {
	for _, c := range []struct {
		step      string
		kind      apierror.Kind
		isCharged bool
	}{
		{"authorize", apierror.PermissionDenied, false},
		{"validate", apierror.InvalidField, false},
		{"execute", apierror.InvalidKey, false},
		{"execute", apierror.TopicNotFound, false},
		{"execute", apierror.TooMany, false},
		{"execute", apierror.TopicFull, true},
		{"execute", apierror.RedisUnavailable, true},
	} {
		f := newRunFixture(t, quota.Limits{PublishRate: 1})
		op := newTestOperation(quota.Cost{MessageCount: 1000}, failStep(c.step, c.kind.Errorf("failed")))
		_, err := f.session.run(t.Context(), op, 0)
		require.ErrorIs(t, err, c.kind)
		_, err = f.session.run(t.Context(), newTestOperation(quota.Cost{MessageCount: 1}, failStep("", nil)), 0)
		assert.Equal(t, c.isCharged, errors.Is(err, apierror.RateLimited), "after %v", c.kind)
	}
}

func TestRunConvertsEveryErrorAndHidesInternalDetails(t *testing.T) {
	for _, c := range []struct {
		err      error
		expected apierror.Kind
	}{
		{fmt.Errorf("secret: %w", apierror.TopicFull.Errorf("full")), apierror.TopicFull},
		{fmt.Errorf("secret: %w", context.DeadlineExceeded), apierror.DeadlineExceeded},
		{context.Canceled, apierror.Cancelled},
		{errors.New("secret"), apierror.Internal},
	} {
		f := newRunFixture(t, quota.Limits{})
		response, err := f.session.run(t.Context(), newTestOperation(quota.Cost{}, failStep("execute", c.err)), 0)
		require.ErrorIs(t, err, c.expected)
		assert.Empty(t, response)
		assert.NotContains(t, err.Error(), "secret")
		assert.Equal(t, c.expected == apierror.Internal, strings.Contains(f.logOutput.String(), "secret"))
	}
}

func TestRunRecoversPanicAndReleasesQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newRunFixture(t, quota.Limits{MaxStreams: 1})
		cost := quota.Cost{MemoryBytes: quota.MemoryBudgetBytes, IsStream: true}
		op := newTestOperation(cost, func(name string) error {
			if name == "execute" {
				panic("secret")
			}
			return nil
		})
		for range 2 {
			_, err := f.session.run(t.Context(), op, 0)
			require.Equal(t, errInternal, err)
		}
		require.Contains(t, f.logOutput.String(), "secret")
		require.NoError(t, testutil.GatherAndCompare(f.registry, strings.NewReader(`
# HELP leat_calls_total Finished calls.
# TYPE leat_calls_total counter
leat_calls_total{code="Internal",method="Publish"} 2
`), "leat_calls_total"))
	})
}

// channelPermit is a ReadPermit whose releases are counted by its length.
type channelPermit chan struct{}

func (p channelPermit) Release() { p <- struct{}{} }

func TestRunBoundsMemoryAndHoldsReadPermitUntilReserved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const requestCount, expectedConcurrency = 12, 3
		f := newRunFixture(t, quota.Limits{})
		permit := make(channelPermit, requestCount)
		executed := make(chan struct{}, requestCount)
		unblock := make(chan struct{})
		cost := quota.Cost{MemoryBytes: quota.MemoryBudgetBytes / expectedConcurrency}
		op := newTestOperation(cost, func(name string) error {
			if name == "execute" {
				executed <- struct{}{}
				<-unblock
			}
			return nil
		})
		for range requestCount {
			session := *f.session
			session.SetReadPermit(permit)
			go func() {
				_, err := session.run(t.Context(), op, 0)
				assert.NoError(t, err)
			}()
		}
		synctest.Wait()
		assert.Len(t, executed, expectedConcurrency)
		assert.Len(t, permit, expectedConcurrency)

		close(unblock)
		synctest.Wait()
		assert.Len(t, executed, requestCount)
		assert.Len(t, permit, requestCount)
	})
}

func TestRunDoesNotAllocate(t *testing.T) {
	f := newRunFixture(t, quota.Limits{})
	op := newTestOperation(quota.Cost{MemoryBytes: 100, MessageCount: 1}, failStep("", nil))
	require.Zero(t, testing.AllocsPerRun(100, func() { _, _ = f.session.run(t.Context(), op, 0) }))
}
