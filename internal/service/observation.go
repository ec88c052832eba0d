package service

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/protobuf/reflect/protoreflect"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/service/telemetry"
)

// method describes an RPC for metrics and spans.
type method struct {
	name     string
	isStream bool
	// spanName is empty if the RPC creates no span. Only unary BrokerService calls do.
	spanName string
}

// methods has every leat.v1 RPC by its name.
var methods = func() map[string]*method {
	brokerService := leatv1.File_leat_v1_broker_proto.Services().ByName("BrokerService")
	adminService := leatv1.File_leat_v1_admin_proto.Services().ByName("AdminService")
	methodsByName := map[string]*method{}
	for _, service := range []protoreflect.ServiceDescriptor{brokerService, adminService} {
		for i := range service.Methods().Len() {
			rpc := service.Methods().Get(i)
			m := &method{name: string(rpc.Name()), isStream: rpc.IsStreamingClient() || rpc.IsStreamingServer()}
			if service == brokerService && !m.isStream {
				m.spanName = string(service.FullName()) + "/" + m.name
			}
			methodsByName[m.name] = m
		}
	}
	return methodsByName
}()

// observation is the telemetry state of a running call.
type observation struct {
	method    *method
	protocol  string
	startTime time.Time
	span      trace.Span // nil if the call has no span
}

func (s *Service) startObservation(ctx context.Context, method *method, call *Call) (context.Context, observation) {
	o := observation{method: method, protocol: call.Protocol}
	if s.metrics != nil {
		o.startTime = time.Now()
	}
	if method.spanName != "" {
		ctx, o.span = s.tracing.StartSpan(ctx, method.spanName, call.Trace)
	}
	return ctx, o
}

// finishObservation records the outcome of a call, and returns err converted for the caller.
func (s *Service) finishObservation(ctx context.Context, o observation, request any, err error) error {
	err = s.convertError(ctx, o.method.name, err)
	if o.span != nil {
		telemetry.EndSpan(o.span, o.protocol, request, err)
	}
	if s.metrics != nil {
		s.metrics.RecordCall(o.method.name, o.method.isStream, apierror.GetCode(err), time.Since(o.startTime))
	}
	return err
}
