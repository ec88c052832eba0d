package environment

import (
	"os"
	"regexp"
	"strings"

	"github.com/google/pprof/profile"
)

// A sample is attributed to the innermost function on its stack that either pattern matches, so the
// time of a handler is not attributed to the middleware that calls it.
var (
	overheadPattern = regexp.MustCompile(strings.Join([]string{
		`leat/internal/service/(auth|quota|telemetry)\.`,
		`leat/internal/service\.\(\*Service\)\.(Authenticate|startObservation|finishObservation|convertError)\b`,
		`leat/internal/service\.(\(\*Session\)\.(run|runSteps)\b|authorize|require)`,
		`leat/internal/transport/grpcapi\.(\(\*Server\)\.acceptCall|newCall|newInterceptorOptions|toStatusError)\b`,
		`go-grpc-middleware|prometheus|opentelemetry`,
		`grpc\..*[cC]hain`,
	}, "|"))
	handlerPattern = regexp.MustCompile(`leatmq/leat/|grpc\.\(\*serverStream\)`)
)

// StopAndReadOverhead stops a profiled broker, and returns the fraction of its CPU time spent in
// interceptors, authentication, quotas and telemetry.
func (e *Environment) StopAndReadOverhead() (float64, error) {
	e.Broker.stop()
	e.Broker = nil
	data, err := os.ReadFile(e.CPUProfilePath)
	if err != nil {
		return 0, err
	}
	cpuProfile, err := profile.ParseData(data)
	if err != nil {
		return 0, err
	}
	var overheadCount, totalCount int64
	for _, sample := range cpuProfile.Sample {
		totalCount += sample.Value[0]
		if isOverhead(sample) {
			overheadCount += sample.Value[0]
		}
	}
	return float64(overheadCount) / float64(max(totalCount, 1)), nil
}

func isOverhead(sample *profile.Sample) bool {
	for _, location := range sample.Location {
		for _, line := range location.Line {
			if overheadPattern.MatchString(line.Function.Name) {
				return true
			}
			if handlerPattern.MatchString(line.Function.Name) {
				return false
			}
		}
	}
	return false
}
