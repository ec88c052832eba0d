package grpcapi

import (
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/logging"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/recovery"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/selector"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/leatmq/leat/internal/service"
	"github.com/leatmq/leat/internal/service/telemetry"
)

// newInterceptorOptions installs the interceptors, outermost first: logging, metrics, recovery.
func newInterceptorOptions(svc *service.Service, options Options) []grpc.ServerOption {
	var (
		unary  []grpc.UnaryServerInterceptor
		stream []grpc.StreamServerInterceptor
	)
	// The logging interceptor allocates for every call and logs at Debug only, so other levels omit it.
	if options.Logger.Enabled(context.Background(), slog.LevelDebug) {
		logger := logging.LoggerFunc(func(ctx context.Context, level logging.Level, message string, fields ...any) {
			options.Logger.Log(ctx, slog.Level(level), message, fields...)
		})
		loggingOptions := []logging.Option{logging.WithLogOnEvents(logging.FinishCall), logging.WithLevels(getLogLevel)}
		unary = append(unary, logging.UnaryServerInterceptor(logger, loggingOptions...))
		stream = append(stream, logging.StreamServerInterceptor(logger, loggingOptions...))
	}

	// The service counts leat.v1 calls for all transports. This counts gRPC's own services in the same metrics.
	if options.Metrics != nil {
		isBuiltIn := selector.MatchFunc(func(_ context.Context, call interceptors.CallMeta) bool {
			return strings.HasPrefix(call.Service, "grpc.")
		})
		reportable := interceptors.CommonReportableFunc(
			func(ctx context.Context, call interceptors.CallMeta) (interceptors.Reporter, context.Context) {
				return metricsReporter{metrics: options.Metrics, call: call}, ctx
			})
		unary = append(unary,
			selector.UnaryServerInterceptor(interceptors.UnaryServerInterceptor(reportable), isBuiltIn))
		stream = append(stream,
			selector.StreamServerInterceptor(interceptors.StreamServerInterceptor(reportable), isBuiltIn))
	}

	// This covers the codec and the built-in services. The default handler would send the stack trace to the caller.
	onPanic := recovery.WithRecoveryHandlerContext(func(ctx context.Context, panicValue any) error {
		return toStatusError(svc.ReportPanic(ctx, panicValue))
	})
	unary = append(unary, recovery.UnaryServerInterceptor(onPanic))
	stream = append(stream, recovery.StreamServerInterceptor(onPanic))
	return []grpc.ServerOption{grpc.ChainUnaryInterceptor(unary...), grpc.ChainStreamInterceptor(stream...)}
}

// getLogLevel puts successful calls below Debug, so that a debug log has only the failed ones.
func getLogLevel(code codes.Code) logging.Level {
	if code == codes.OK {
		return logging.LevelDebug - 1
	}
	return logging.LevelDebug
}

type metricsReporter struct {
	interceptors.NoopReporter
	metrics *telemetry.Metrics
	call    interceptors.CallMeta
}

func (r metricsReporter) PostCall(err error, duration time.Duration) {
	r.metrics.RecordCall(r.call.Method, r.call.Typ != interceptors.Unary, status.Code(err), duration)
}
