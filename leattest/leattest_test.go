package leattest_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/leattest"
)

func TestStartReturnsWorkingBrokersWithSeparateData(t *testing.T) {
	first, second := leattest.Start(t), leattest.Start(t)
	request := &leatv1.PublishRequest{Topic: "orders", Messages: []*leatv1.Message{{Text: "hello"}}}
	_, err := first.Publish(t.Context(), request)
	require.NoError(t, err)
	pulled, err := first.Pull(t.Context(), &leatv1.PullRequest{Topic: "orders", Group: "billing"})
	require.NoError(t, err)
	require.Len(t, pulled.GetDeliveries(), 1)
	require.Equal(t, "hello", string(pulled.GetDeliveries()[0].GetData()))

	listed, err := second.ListTopics(t.Context(), &leatv1.ListTopicsRequest{})
	require.NoError(t, err)
	require.Empty(t, listed.GetTopics())
}
