package grpcapi

import (
	"context"
	"net"
	"net/netip"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/protobuf/proto"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/service"
	"github.com/leatmq/leat/internal/service/telemetry"
)

// The handlers in this file replace the generated ones, which decode the request before any other code runs. A call
// must be authenticated first, and a Publish must also wait for a read permit.

func (s *Server) newBrokerServiceDesc() *grpc.ServiceDesc {
	desc := leatv1.BrokerService_ServiceDesc
	desc.Methods = []grpc.MethodDesc{
		s.newUnaryMethod(leatv1.BrokerService_Publish_FullMethodName, (*service.Session).Publish),
		s.newUnaryMethod(leatv1.BrokerService_Cancel_FullMethodName, (*service.Session).Cancel),
		s.newUnaryMethod(leatv1.BrokerService_Pull_FullMethodName, (*service.Session).Pull),
		s.newUnaryMethod(leatv1.BrokerService_Ack_FullMethodName, (*service.Session).Ack),
		s.newUnaryMethod(leatv1.BrokerService_Nack_FullMethodName, (*service.Session).Nack),
		s.newUnaryMethod(leatv1.BrokerService_Extend_FullMethodName, (*service.Session).Extend),
	}
	desc.Streams = []grpc.StreamDesc{{
		StreamName:    "Subscribe",
		ServerStreams: true,
		Handler:       func(_ any, stream grpc.ServerStream) error { return toStatusError(s.handleSubscribe(stream)) },
	}}
	return &desc
}

func (s *Server) newAdminServiceDesc() *grpc.ServiceDesc {
	desc := leatv1.AdminService_ServiceDesc
	desc.Methods = []grpc.MethodDesc{
		s.newUnaryMethod(leatv1.AdminService_GetStatus_FullMethodName, (*service.Session).GetStatus),
		s.newUnaryMethod(leatv1.AdminService_ListTopics_FullMethodName, (*service.Session).ListTopics),
		s.newUnaryMethod(leatv1.AdminService_GetTopic_FullMethodName, (*service.Session).GetTopic),
		s.newUnaryMethod(leatv1.AdminService_ConfigureTopic_FullMethodName, (*service.Session).ConfigureTopic),
		s.newUnaryMethod(leatv1.AdminService_PurgeTopic_FullMethodName, (*service.Session).PurgeTopic),
		s.newUnaryMethod(leatv1.AdminService_DeleteTopic_FullMethodName, (*service.Session).DeleteTopic),
		s.newUnaryMethod(leatv1.AdminService_ListMessages_FullMethodName, (*service.Session).ListMessages),
		s.newUnaryMethod(leatv1.AdminService_GetMessage_FullMethodName, (*service.Session).GetMessage),
		s.newUnaryMethod(leatv1.AdminService_ListGroups_FullMethodName, (*service.Session).ListGroups),
		s.newUnaryMethod(leatv1.AdminService_GetGroup_FullMethodName, (*service.Session).GetGroup),
		s.newUnaryMethod(leatv1.AdminService_ConfigureGroup_FullMethodName, (*service.Session).ConfigureGroup),
		s.newUnaryMethod(leatv1.AdminService_DeleteGroup_FullMethodName, (*service.Session).DeleteGroup),
		s.newUnaryMethod(leatv1.AdminService_SeekGroup_FullMethodName, (*service.Session).SeekGroup),
		s.newUnaryMethod(leatv1.AdminService_ListUnsettled_FullMethodName, (*service.Session).ListUnsettled),
		s.newUnaryMethod(leatv1.AdminService_ListDeadLetters_FullMethodName, (*service.Session).ListDeadLetters),
		s.newUnaryMethod(leatv1.AdminService_RedriveDeadLetters_FullMethodName, (*service.Session).RedriveDeadLetters),
		s.newUnaryMethod(leatv1.AdminService_DeleteDeadLetters_FullMethodName, (*service.Session).DeleteDeadLetters),
	}
	return &desc
}

// decodeFunc reads and decodes the request of a call into a *decodeTarget.
type decodeFunc = func(target any) error

// messagePointer is a pointer to a generated message struct.
type messagePointer[Message any] interface {
	*Message
	proto.Message
}

// newUnaryMethod returns the descriptor of an RPC that sessionMethod serves.
func (s *Server) newUnaryMethod[Message any, Request messagePointer[Message], Response any](
	fullMethodName string, sessionMethod func(*service.Session, context.Context, Request) (Response, error),
) grpc.MethodDesc {
	methodName := fullMethodName[strings.LastIndexByte(fullMethodName, '/')+1:]
	info := &grpc.UnaryServerInfo{FullMethod: fullMethodName}
	// The interceptors run before the request is read, so their request argument carries the decodeFunc.
	handle := func(ctx context.Context, decode any) (any, error) {
		// One allocation holds the target and its message.
		var request struct {
			target  decodeTarget
			message Message
		}
		request.target.message = Request(&request.message)
		session, err := s.acceptCall(ctx, methodName, decode.(decodeFunc), &request.target)
		if err != nil {
			return nil, toStatusError(err)
		}
		response, err := sessionMethod(session, ctx, &request.message)
		if err != nil {
			return nil, toStatusError(err)
		}
		return response, nil
	}
	handler := func(_ any, ctx context.Context, decode decodeFunc, intercept grpc.UnaryServerInterceptor) (any, error) {
		return intercept(ctx, decode, info, handle)
	}
	return grpc.MethodDesc{MethodName: methodName, Handler: handler}
}

func (s *Server) handleSubscribe(stream grpc.ServerStream) error {
	request := new(leatv1.SubscribeRequest)
	session, err := s.acceptCall(stream.Context(), "Subscribe", stream.RecvMsg, &decodeTarget{message: request})
	if err != nil {
		return err
	}
	return session.Subscribe(stream.Context(), request, func(frame *leatv1.SubscribeResponse) error {
		return convertSendError(stream.SendMsg(frame))
	})
}

// acceptCall authenticates a call and then decodes its request into target. If it succeeds, the caller must call a
// method of the session, which releases the read permit.
func (s *Server) acceptCall(
	ctx context.Context, methodName string, decode decodeFunc, target *decodeTarget,
) (*service.Session, error) {
	call := newCall(ctx, methodName)
	session, err := s.service.Authenticate(ctx, call)
	if err != nil {
		return nil, err
	}
	if _, isPublish := target.message.(*leatv1.PublishRequest); isPublish {
		err = s.decodeWithPermit(ctx, call, session, decode, target)
	} else {
		err = s.decodeRequest(ctx, call, decode, target)
	}
	return session, err
}

func (s *Server) decodeRequest(ctx context.Context, call service.Call, decode decodeFunc, target *decodeTarget) error {
	if err := decode(target); err != nil {
		return err // gRPC has already sent this status
	}
	if target.limitErr != nil {
		return s.service.RejectCall(ctx, call, target.limitErr)
	}
	return nil
}

// decodeWithPermit is decodeRequest behind a read permit, which it hands to session on success.
func (s *Server) decodeWithPermit(
	ctx context.Context, call service.Call, session *service.Session, decode decodeFunc, target *decodeTarget,
) error {
	permit, err := s.readPermits.acquire(ctx)
	if err != nil {
		return s.service.RejectCall(ctx, call, err)
	}
	ownsPermit := true
	defer func() {
		if ownsPermit {
			permit.stopReading()
			permit.Release()
		}
	}()
	if err := s.service.WaitForMemory(ctx); err != nil {
		return s.service.RejectCall(ctx, call, err)
	}
	permit.startReading()
	if err := s.decodeRequest(ctx, call, decode, target); err != nil {
		return err
	}
	permit.stopReading()
	session.SetReadPermit(permit)
	ownsPermit = false
	return nil
}

func newCall(ctx context.Context, methodName string) service.Call {
	call := service.Call{Protocol: "grpc", Method: methodName}
	if values := metadata.ValueFromIncomingContext(ctx, "authorization"); len(values) > 0 {
		call.BearerToken = service.ParseBearerToken(values[0])
	}
	if values := metadata.ValueFromIncomingContext(ctx, telemetry.TraceParentKey); len(values) > 0 {
		call.Trace.Parent = values[0]
		call.Trace.State = strings.Join(metadata.ValueFromIncomingContext(ctx, telemetry.TraceStateKey), ",")
	}
	if caller, ok := peer.FromContext(ctx); ok {
		if address, ok := caller.Addr.(*net.TCPAddr); ok {
			call.PeerAddress = netip.AddrPortFrom(address.AddrPort().Addr().Unmap(), uint16(address.Port))
		}
		if tlsInfo, ok := caller.AuthInfo.(credentials.TLSInfo); ok {
			call.PeerChain = tlsInfo.State.PeerCertificates
		}
	}
	return call
}
