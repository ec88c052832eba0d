package environment

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/bench/internal/load"
)

func TestLuaStatisticsIncludeScriptsAndFunctions(t *testing.T) {
	ctx := t.Context()
	env, err := New(Binaries{}, load.Spec{})
	require.NoError(t, err)
	defer env.Close()
	_, err = env.StartRedis(ctx)
	require.NoError(t, err)
	client := env.Redis[0]
	require.NoError(t, client.ConfigSet(ctx, "slowlog-log-slower-than", "0").Err())

	const body = "local sum = 0 for i = 1, 100000 do sum = sum + i end return 1"
	library := "#!lua name=test\nredis.register_function('sum', function() " + body + " end)"
	require.NoError(t, client.FunctionLoad(ctx, library).Err())
	require.NoError(t, client.FCall(ctx, "sum", nil).Err())
	longest, err := env.FindLongestLuaCall(ctx)
	require.NoError(t, err)
	assert.Positive(t, longest)
	functionUsage, err := env.ReadLuaUsage(ctx)
	require.NoError(t, err)
	assert.EqualValues(t, 1, functionUsage.CallCount)
	assert.Positive(t, functionUsage.Microseconds)

	require.NoError(t, client.Eval(ctx, body, nil).Err())
	require.NoError(t, client.EvalSha(ctx, client.ScriptLoad(ctx, body).Val(), nil).Err())
	totalUsage, err := env.ReadLuaUsage(ctx)
	require.NoError(t, err)
	assert.EqualValues(t, 3, totalUsage.CallCount)
	assert.Greater(t, totalUsage.Microseconds, functionUsage.Microseconds)
}
