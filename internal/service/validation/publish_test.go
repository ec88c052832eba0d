package validation

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"
	"pgregory.net/rapid"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/limits"
	_ "github.com/leatmq/leat/internal/testutil/rapidseed"
)

func TestHasOnlyValidDataAgreesWithCheckMessage(t *testing.T) {
	sizes := rapid.SampledFrom([]int{0, limits.MaxMessageBytes, limits.MaxMessageBytes + 1})
	rapid.Check(t, func(t *rapid.T) {
		m := &leatv1.Message{Data: make([]byte, sizes.Draw(t, "size"))}
		switch rapid.IntRange(0, 6).Draw(t, "invalidField") {
		case 0:
			m.Key = "\xff"
		case 1:
			m.Text = "\xff"
		case 2:
			m.Attributes = map[string]string{"": ""}
		case 3:
			m.Ttl = durationpb.New(-1)
		case 4:
			m.Priority = 9
		}
		require.Equal(t, checkMessage(m, rapid.Bool().Draw(t, "isChannel")) == nil, hasOnlyValidData(m))
	})
}

func TestCheckPublishErrorNamesFieldLimitAndValue(t *testing.T) {
	for expected, message := range map[string]*leatv1.Message{
		"ttl must be at least 0s, got -1s":                         {Ttl: durationpb.New(-time.Second)},
		"key must be at most 1024 bytes, got 1025":                 {Key: strings.Repeat("k", 1025)},
		"priority must be a value of Priority, got 9":              {Priority: 9},
		"data and text are mutually exclusive, got both":           {Data: []byte("a"), Text: "b"},
		"delay must be at most 2 years (63244800s), got 70000000s": {Delay: &durationpb.Duration{Seconds: 7e7}},
		"delay must be a valid duration, got seconds 1 and nanos -1": {
			Delay: &durationpb.Duration{Seconds: 1, Nanos: -1},
		},
	} {
		request := &leatv1.PublishRequest{Topic: "orders", Messages: []*leatv1.Message{{}, message}}
		require.EqualError(t, CheckPublish(request), "messages[1]."+expected)
	}
	request := &leatv1.PublishRequest{Channel: "news", Messages: []*leatv1.Message{{Ttl: durationpb.New(time.Second)}}}
	require.EqualError(t, CheckPublish(request), "messages[0].ttl must be unset for a channel, got 1s")
}
