package service_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/emptypb"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/leattest"
	"github.com/leatmq/leat/server"
)

func listRPCs() []protoreflect.MethodDescriptor {
	var rpcs []protoreflect.MethodDescriptor
	protoregistry.GlobalFiles.RangeFilesByPackage("leat.v1", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			methods := file.Services().Get(i).Methods()
			for j := range methods.Len() {
				rpcs = append(rpcs, methods.Get(j))
			}
		}
		return true
	})
	return rpcs
}

// getStatusCode calls a unary or streaming RPC, and returns the code of its first response.
func getStatusCode(ctx context.Context, broker *leattest.Broker, fullMethodName string, request any) codes.Code {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := broker.Conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, fullMethodName)
	if err == nil {
		_ = stream.SendMsg(request) // RecvMsg returns the status
		err = stream.RecvMsg(new(emptypb.Empty))
	}
	return status.Code(err)
}

// The RPCs come from the proto descriptors, so a new RPC fails this test until it is served and listed here.
func TestSessionRequiresPermissionOnTopicForEveryRPC(t *testing.T) {
	t.Parallel()
	requiredPermissions := map[string]string{}
	for permission, rpcNames := range map[string]string{
		"inspect":   "GetStatus ListTopics GetTopic ListGroups GetGroup",
		"publish":   "Publish Cancel",
		"subscribe": "Subscribe Pull Ack Nack Extend ListMessages GetMessage ListDeadLetters",
		"admin": "ConfigureTopic PurgeTopic DeleteTopic ConfigureGroup DeleteGroup SeekGroup ListUnsettled " +
			"RedriveDeadLetters DeleteDeadLetters",
	} {
		for name := range strings.FieldsSeq(rpcNames) {
			requiredPermissions[name] = permission
		}
	}
	patterns := []string{"shop.*"}
	broker := leattest.Start(t, withCallers(map[string]server.Rule{
		"none":      {},
		"inspect":   {Inspect: patterns},
		"publish":   {Publish: patterns},
		"subscribe": {Subscribe: patterns},
		"admin":     {Admin: patterns},
	}))

	rpcs := listRPCs()
	require.Len(t, rpcs, len(requiredPermissions))
	for _, rpc := range rpcs {
		t.Run(string(rpc.Name()), func(t *testing.T) {
			required := requiredPermissions[string(rpc.Name())]
			require.NotEmpty(t, required)
			topicField := rpc.Input().Fields().ByName("topic")
			callAs := func(caller, topic string) codes.Code {
				request := dynamicpb.NewMessage(rpc.Input())
				if topicField != nil {
					request.Set(topicField, protoreflect.ValueOfString(topic))
				}
				fullMethodName := fmt.Sprintf("/%s/%s", rpc.Parent().FullName(), rpc.Name())
				return getStatusCode(newCallerContext(t, caller), broker, fullMethodName, request)
			}
			assert.Equal(t, codes.Unauthenticated, callAs("unknown", "shop.orders"))
			assert.Equal(t, codes.PermissionDenied, callAs("none", "shop.orders"))
			for _, granted := range []string{"inspect", "publish", "subscribe", "admin"} {
				expectedCodes := []codes.Code{codes.PermissionDenied}
				if granted == required || granted == "admin" || required == "inspect" {
					expectedCodes = []codes.Code{codes.OK, codes.InvalidArgument, codes.NotFound}
				}
				assert.Contains(t, expectedCodes, callAs(granted, "shop.orders"), granted)
				if topicField != nil {
					assert.Equal(t, codes.PermissionDenied, callAs(granted, "bank.orders"), granted)
					assert.Equal(t, codes.PermissionDenied, callAs(granted, ""), granted)
				}
			}
		})
	}
}

func TestSessionAuthorizesChannelsPatternsAndRedisKeys(t *testing.T) {
	t.Parallel()
	const (
		publish   = leatv1.BrokerService_Publish_FullMethodName
		subscribe = leatv1.BrokerService_Subscribe_FullMethodName
		configure = leatv1.AdminService_ConfigureTopic_FullMethodName
	)
	broker := leattest.Start(t, withCallers(map[string]server.Rule{
		"shop": {Admin: []string{"shop.*"}},
		"root": {Admin: []string{"*"}},
	}))
	streamKeyConfig := &leatv1.TopicConfig{StreamKey: new("bank")}
	sourceListConfig := &leatv1.TopicConfig{SourceList: new("bank")}
	for _, c := range []struct {
		method    string
		request   proto.Message
		isAllowed bool
	}{
		{publish, &leatv1.PublishRequest{Channel: "shop.news"}, true},
		{publish, &leatv1.PublishRequest{Channel: "bank.news"}, false},
		{publish, &leatv1.PublishRequest{Topic: "shop.a", Channel: "bank.news"}, false},
		{subscribe, &leatv1.SubscribeRequest{Channels: []string{"shop.news", "shop.*", "shop.eu.*.x"}}, true},
		{subscribe, &leatv1.SubscribeRequest{Channels: []string{"shop.news", "bank.news"}}, false},
		{subscribe, &leatv1.SubscribeRequest{Channels: []string{"*"}}, false},
		{subscribe, &leatv1.SubscribeRequest{Channels: []string{"shop*"}}, false},
		{subscribe, &leatv1.SubscribeRequest{Topic: "bank.a", Channels: []string{"shop.news"}}, false},
		{configure, &leatv1.ConfigureTopicRequest{Topic: "shop.a", Config: streamKeyConfig}, false},
		{configure, &leatv1.ConfigureTopicRequest{Topic: "shop.a", Config: sourceListConfig}, false},
	} {
		shopCode := getStatusCode(newCallerContext(t, "shop"), broker, c.method, c.request)
		assert.Equal(t, c.isAllowed, shopCode != codes.PermissionDenied, "%v returned %v", c.request, shopCode)
		rootCode := getStatusCode(newCallerContext(t, "root"), broker, c.method, c.request)
		assert.NotEqual(t, codes.PermissionDenied, rootCode, "%v", c.request)
	}
}
