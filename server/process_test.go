//go:build unix

package server_test

import (
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/brokertest"
	"github.com/leatmq/leat/internal/testutil/historycheck"
	"github.com/leatmq/leat/internal/testutil/historycheck/load"
	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/internal/testutil/wait"
)

// countLiveProcesses counts the processes of a process group, except zombies.
func countLiveProcesses(t *testing.T, processGroupID int) (count int) {
	t.Helper()
	table, err := exec.Command("ps", "-A", "-o", "pgid=", "-o", "stat=").Output()
	require.NoError(t, err)
	for line := range strings.Lines(string(table)) {
		fields := strings.Fields(line)
		if fields[0] == strconv.Itoa(processGroupID) && !strings.HasPrefix(fields[1], "Z") {
			count++
		}
	}
	return count
}

func TestSIGKILLStopsManagedRedisAndLosesNothing(t *testing.T) {
	t.Parallel()
	broker := brokertest.StartProcess(t)
	require.NoError(t, publishMessages(newContext(t, ""), broker.Conn, "orders", 3))
	redisPID := broker.RedisPID()
	require.Positive(t, countLiveProcesses(t, redisPID))
	broker.Kill()
	wait.Until(t, "Redis has exited", func() bool { return countLiveProcesses(t, redisPID) == 0 })

	broker.Restart()
	broker.Restart() // this one starts while the previous Redis may still be exiting
	response, err := broker.GetTopic(newContext(t, ""), &leatv1.GetTopicRequest{Topic: "orders"})
	require.NoError(t, err)
	require.EqualValues(t, 3, response.GetTopic().GetStats().GetMessages())
}

func TestDrainAcceptsAcksThenEndsStream(t *testing.T) {
	t.Parallel()
	broker, ctx := brokertest.StartProcess(t, "--drain-timeout", "50s"), newContext(t, "")
	require.NoError(t, publishMessages(ctx, broker.Conn, "orders", 2))
	request := &leatv1.SubscribeRequest{Topic: "orders", Group: "billing", MaxInFlight: 1}
	stream, err := openStream(ctx, broker.Conn, request)
	require.NoError(t, err)
	inFlight := receiveDelivery(t, stream)

	broker.Signal(syscall.SIGTERM)
	for frame := new(leatv1.SubscribeResponse); frame.GetNotice() != leatv1.Notice_NOTICE_DRAIN; {
		frame, err = stream.Recv()
		require.NoError(t, err)
	}
	assert.Equal(t, http.StatusServiceUnavailable, getHTTPStatus("http://"+broker.HTTPAddr+"/readyz", nil))
	ackTokens := []string{inFlight.GetAckToken()}
	_, err = broker.Ack(ctx, &leatv1.AckRequest{Topic: "orders", Group: "billing", AckTokens: ackTokens})
	require.NoError(t, err)
	requireCode(t, codes.Unavailable, waitForStreamEnd(stream))
	assert.Zero(t, broker.Wait(), "exit code")

	broker.Restart()
	response, err := broker.Pull(ctx, &leatv1.PullRequest{Topic: "orders", Group: "billing", MaxMessages: 10})
	require.NoError(t, err)
	require.Len(t, response.GetDeliveries(), 1)
	assert.NotEqual(t, inFlight.GetId(), response.GetDeliveries()[0].GetId())
	assert.EqualValues(t, 1, response.GetDeliveries()[0].GetAttempt())
}

func TestSIGTERMUnderLoadLosesNothing(t *testing.T) {
	t.Parallel()
	broker := brokertest.StartProcess(t, "--drain-timeout", "5s")
	workload, err := load.Start(t.Context(), load.Config{Addrs: []string{broker.Addr}})
	require.NoError(t, err)
	defer workload.Stop()
	for range 3 {
		require.NoError(t, workload.WaitForMessages(newContext(t, ""), 500))
		endFault := workload.BeginFault(historycheck.Disruption)
		broker.Terminate()
		broker.Restart()
		endFault()
	}
	report, err := workload.Finish(newContext(t, ""))
	require.NoError(t, err)
	require.NoError(t, report.Err())
}

func TestServeKeepsSecretsOutOfLogsErrorsAndStatus(t *testing.T) {
	t.Parallel()
	const password, invalidToken = "the-password-of-redis", "a-mistyped-secret-token"
	redis, directory := redistest.Start(t, redistest.Options{}), t.TempDir()
	err := redis.Client().Do(t.Context(), "ACL", "SETUSER", "leat", "on", ">"+password, "~*", "&*", "+@all").Err()
	require.NoError(t, err)
	redisURL, err := url.Parse(redis.URL())
	require.NoError(t, err)
	redisURL.User = url.UserPassword("leat", password)
	configPath := writeFile(t, directory, "leat.yaml", fmt.Appendf(nil,
		"redis-file: %s\ntokens: [{name: root, secret: %s}]\nrules: [{callers: token:root, admin: '*'}]\n",
		writeFile(t, directory, "url", []byte(redisURL.String()+"\n")), rootToken))
	broker := brokertest.StartProcess(t, "--config", configPath, "--log-level", "debug", "--log-format", "json")

	var output strings.Builder
	status, err := broker.GetStatus(newContext(t, rootToken), &leatv1.GetStatusRequest{})
	require.NoError(t, err)
	fmt.Fprintln(&output, status, publishMessages(newContext(t, invalidToken), broker.Conn, "orders", 1))
	redis.Nodes()[0].Kill()
	fmt.Fprintln(&output, publishMessages(newContext(t, rootToken), broker.Conn, "orders", 1))
	broker.Terminate()
	output.WriteString(broker.ReadLog())

	for _, unusableURL := range []string{
		redisURL.String(), redisURL.String() + "/x%zz", "redis://leat:" + password + "/x@" + redisURL.Host,
	} {
		commandOutput, err := exec.Command(brokertest.BuildBinary(t),
			"serve", "--listen", "127.0.0.1:0", "--http-listen", "", "--redis", unusableURL).CombinedOutput()
		assert.Error(t, err, "the broker started: %s", commandOutput)
		output.Write(commandOutput)
	}
	for _, secret := range []string{password, invalidToken, rootToken} {
		assert.NotContains(t, output.String(), secret)
	}
}
