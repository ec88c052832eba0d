package environment

import (
	"testing"

	"github.com/google/pprof/profile"
	"github.com/stretchr/testify/assert"
)

func TestIsOverheadExcludesHandlersThatMiddlewareCalls(t *testing.T) {
	const (
		internal    = "github.com/leatmq/leat/internal/"
		handler     = internal + "broker/publish.(*Publisher).Publish"
		middleware  = internal + "service/telemetry.(*Metrics).RecordCall"
		sendMessage = "google.golang.org/grpc.(*serverStream).SendMsg"
	)
	for _, testCase := range []struct {
		stack    []string // innermost first
		expected bool
	}{
		{[]string{"runtime.mallocgc", middleware}, true},
		{[]string{middleware, handler}, true},
		{[]string{internal + "service/auth.(*Authenticator).Authenticate", handler}, true},
		{[]string{internal + "service/quota.(*Limiter).Charge", handler}, true},
		{[]string{internal + "service.(*Session).run[...]", handler}, true},
		{[]string{internal + "service.(*Service).finishObservation", handler}, true},
		{[]string{internal + "transport/grpcapi.newCall", handler}, true},
		{[]string{internal + "transport/grpcapi.codec.Unmarshal", middleware}, false},
		{[]string{internal + "service/validation.CheckPublish", internal + "service.(*Session).run[...]"}, false},
		{[]string{"runtime.mallocgc", handler, middleware}, false},
		{[]string{sendMessage, middleware, handler}, false},
		{[]string{"runtime.gcBgMarkWorker"}, false},
	} {
		var sample profile.Sample
		for _, name := range testCase.stack {
			line := profile.Line{Function: &profile.Function{Name: name}}
			sample.Location = append(sample.Location, &profile.Location{Line: []profile.Line{line}})
		}
		assert.Equal(t, testCase.expected, isOverhead(&sample), "%v", testCase.stack)
	}
}
