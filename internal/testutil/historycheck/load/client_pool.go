package load

import (
	"context"
	"maps"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/historycheck"
)

const (
	callTimeout = 10 * time.Second
	retryDelay  = 50 * time.Millisecond
	// retryTimeout is how long an idempotent call is retried.
	retryTimeout = time.Minute
)

type stubs struct {
	leatv1.BrokerServiceClient
	leatv1.AdminServiceClient
}

// clientPool balances each call over the brokers, as a service mesh does, and counts the errors.
type clientPool struct {
	conns []*grpc.ClientConn

	mu          sync.Mutex
	errorCounts map[string]int
	lastErr     error
}

func newClientPool(addrs []string) (*clientPool, error) {
	pool := &clientPool{errorCounts: map[string]int{}}
	for _, addr := range addrs {
		conn, err := grpc.NewClient(addr,
			grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithConnectParams(grpc.ConnectParams{
				Backoff:           backoff.Config{BaseDelay: retryDelay, Multiplier: 1.5, MaxDelay: 5 * retryDelay},
				MinConnectTimeout: callTimeout,
			}))
		if err != nil {
			pool.close()
			return nil, err
		}
		pool.conns = append(pool.conns, conn)
	}
	return pool, nil
}

func (p *clientPool) close() {
	for _, conn := range p.conns {
		_ = conn.Close()
	}
}

func (p *clientPool) pickBroker() stubs {
	conn := p.conns[rand.IntN(len(p.conns))]
	return stubs{leatv1.NewBrokerServiceClient(conn), leatv1.NewAdminServiceClient(conn)}
}

// recordError counts err by its gRPC code and reason. It ignores nil and cancellation.
func (p *clientPool) recordError(err error) {
	rpcStatus := status.Convert(err)
	if rpcStatus.Code() == codes.OK || rpcStatus.Code() == codes.Canceled {
		return
	}
	labels := []string{rpcStatus.Code().String()}
	for _, detail := range rpcStatus.Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok {
			labels = append(labels, info.GetReason())
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.errorCounts[strings.Join(labels, " ")]++
	p.lastErr = err
}

func (p *clientPool) getErrorCounts() map[string]int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.errorCounts)
}

func (p *clientPool) getLastError() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lastErr
}

// unaryMethod is a method expression of either service, such as stubs.Ack.
type unaryMethod[Request, Response any] func(stubs, context.Context, Request, ...grpc.CallOption) (Response, error)

// callOnce sends request to a random broker. Cancelling ctx does not interrupt the call, because that
// would make its outcome unknown.
func (p *clientPool) callOnce[Request, Response any](
	ctx context.Context, method unaryMethod[Request, Response], request Request,
) (Response, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	response, err := method(p.pickBroker(), ctx, request)
	p.recordError(err)
	return response, err
}

// callWithRetry retries a call until its outcome is known, ctx is done or retryTimeout elapses.
func (p *clientPool) callWithRetry[Request, Response any](
	ctx context.Context, method unaryMethod[Request, Response], request Request,
) (Response, error) {
	ctx, cancel := context.WithTimeout(ctx, retryTimeout)
	defer cancel()
	for {
		response, err := p.callOnce(ctx, method, request)
		if classifyOutcome(err) != historycheck.Unknown || !sleepContext(ctx, retryDelay) {
			return response, err
		}
	}
}

func classifyOutcome(err error) historycheck.Outcome {
	switch status.Code(err) {
	case codes.OK:
		return historycheck.Confirmed
	case codes.InvalidArgument, codes.NotFound, codes.FailedPrecondition, codes.ResourceExhausted:
		return historycheck.Rejected
	default:
		return historycheck.Unknown
	}
}
