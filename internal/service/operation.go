package service

import (
	"context"

	"github.com/leatmq/leat/internal/service/auth"
	"github.com/leatmq/leat/internal/service/quota"
)

// operation defines one RPC. Session.run applies its steps in the same order for every transport.
type operation[Request, Response any] struct {
	method    *method
	authorize func(*auth.Principal, Request) error
	// validate may be nil if the request has no fields to check.
	validate func(Request) error
	// cost may be nil if the request consumes no quota. It must accept an invalid request.
	cost    func(Request) quota.Cost
	execute func(*Session, context.Context, Request) (Response, error)
}

// run is the only path from a transport to the broker. If it returns an error, the response is the zero value.
func (s *Session) run[Request, Response any](
	ctx context.Context, op *operation[Request, Response], request Request,
) (response Response, err error) {
	if s.principal == systemPrincipal {
		return s.runSteps(ctx, op, request)
	}
	ctx, observation := s.service.startObservation(ctx, op.method, &s.call)
	defer func() {
		if panicValue := recover(); panicValue != nil {
			err = s.service.ReportPanic(ctx, panicValue)
		}
		if err = s.service.finishObservation(ctx, observation, request, err); err != nil {
			response = *new(Response)
		}
	}()
	return s.runSteps(ctx, op, request)
}

func (s *Session) runSteps[Request, Response any](
	ctx context.Context, op *operation[Request, Response], request Request,
) (response Response, err error) {
	var cost quota.Cost
	if op.cost != nil {
		cost = op.cost(request)
	}
	// Memory comes first: a decoded request occupies it whether or not the request is valid.
	if cost.MemoryBytes > 0 {
		err = s.service.memory.Reserve(ctx, cost.MemoryBytes)
	}
	if s.readPermit != nil {
		s.readPermit.Release()
		s.readPermit = nil
	}
	if err != nil {
		return response, err
	}
	if cost.MemoryBytes > 0 {
		defer s.service.memory.Release(cost.MemoryBytes)
	}

	if err := op.authorize(s.principal, request); err != nil {
		return response, err
	}
	if op.validate != nil {
		if err := op.validate(request); err != nil {
			return response, err
		}
	}
	limits := s.principal.Limits()
	if !limits.AppliesTo(cost) {
		return op.execute(s, ctx, request)
	}
	charge, err := s.service.limiter.Charge(s.getQuotaKey(), limits, cost)
	if err != nil {
		return response, err
	}
	defer charge.Release()
	response, err = op.execute(s, ctx, request)
	if isRequestRejected(err) {
		charge.RefundMessages()
	}
	return response, err
}
