package telemetry

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

const invalidVariableMessage = "ignoring invalid value of environment variable"

func isExportEnabled(log *slog.Logger) bool {
	if readEnum(log, "OTEL_SDK_DISABLED", "true", "false") == "true" {
		return false
	}
	exporters := readEnumList(log, "OTEL_TRACES_EXPORTER", "otlp", "none")
	if len(exporters) > 0 {
		return slices.Contains(exporters, "otlp")
	}
	endpoint := os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") + os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT")
	return strings.TrimSpace(endpoint) != ""
}

func newExporter(ctx context.Context, log *slog.Logger) (sdktrace.SpanExporter, error) {
	protocols := []string{"http/protobuf", "http/json", "grpc"}
	protocol := cmp.Or(
		readEnum(log, "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", protocols...),
		readEnum(log, "OTEL_EXPORTER_OTLP_PROTOCOL", protocols...))
	switch protocol {
	case "grpc":
		return otlptracegrpc.New(ctx)
	case "http/json":
		return otlptracehttp.New(ctx, otlptracehttp.WithEncoding(otlptracehttp.EncodingJSON))
	default:
		return otlptracehttp.New(ctx, otlptracehttp.WithEncoding(otlptracehttp.EncodingProtobuf))
	}
}

// readBatchOptions overrides the variables that the SDK uses unchecked: it panics on a negative size, and spins on a
// delay of zero.
func readBatchOptions(log *slog.Logger) []sdktrace.BatchSpanProcessorOption {
	queueSize := readPositiveInt(log, "OTEL_BSP_MAX_QUEUE_SIZE", sdktrace.DefaultMaxQueueSize)
	batchSize := readPositiveInt(log, "OTEL_BSP_MAX_EXPORT_BATCH_SIZE", sdktrace.DefaultMaxExportBatchSize)
	delayMs := readPositiveInt(log, "OTEL_BSP_SCHEDULE_DELAY", sdktrace.DefaultScheduleDelay)
	return []sdktrace.BatchSpanProcessorOption{
		sdktrace.WithMaxQueueSize(queueSize),
		sdktrace.WithMaxExportBatchSize(min(batchSize, queueSize)),
		sdktrace.WithBatchTimeout(time.Duration(delayMs) * time.Millisecond),
	}
}

// readEnumList returns the comma-separated values of variable that are among supportedValues, in lower case.
func readEnumList(log *slog.Logger, variable string, supportedValues ...string) []string {
	var values []string
	for value := range strings.SplitSeq(os.Getenv(variable), ",") {
		value = strings.ToLower(strings.TrimSpace(value))
		if slices.Contains(supportedValues, value) {
			values = append(values, value)
		} else if value != "" {
			log.Warn(invalidVariableMessage, "variable", variable, "value", value, "supported", supportedValues)
		}
	}
	return values
}

// readEnum returns the value of variable in lower case, or "" if it is not among supportedValues.
func readEnum(log *slog.Logger, variable string, supportedValues ...string) string {
	return cmp.Or(readEnumList(log, variable, supportedValues...)...)
}

func readPositiveInt(log *slog.Logger, variable string, defaultValue int) int {
	text := strings.TrimSpace(os.Getenv(variable))
	if text == "" {
		return defaultValue
	}
	value, err := strconv.ParseInt(text, 10, 32)
	if err != nil || value < 1 {
		log.Warn(invalidVariableMessage, "variable", variable, "value", text, "supported", "a positive integer")
		return defaultValue
	}
	return int(value)
}
