package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/durationpb"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

const maxConcurrentNacks = 32

// settlements is a set of unsent acks and nacks. The broker's in-flight window bounds its size.
type settlements struct {
	ackTokens  []string
	nackTokens map[nackParams][]string
}

func (s *settlements) isEmpty() bool { return len(s.ackTokens) == 0 && len(s.nackTokens) == 0 }

func (s *settlements) addAck(d *delivery) {
	d.source.activeCount--
	s.ackTokens = append(s.ackTokens, d.token)
}

func (s *settlements) addNack(d *delivery, params nackParams) {
	d.source.activeCount--
	if s.nackTokens == nil {
		s.nackTokens = map[nackParams][]string{}
	}
	s.nackTokens[params] = append(s.nackTokens[params], d.token)
}

// isSettled reports whether every received delivery is either running or settled. s.mu must be held.
func (s *subscription) isSettled() bool {
	return len(s.buffer) == 0 && s.pending.isEmpty() && !s.isSettling
}

// runSettler sends s.pending in batches, each with everything queued while the previous one was sent,
// until s.isFinished. It logs every failure, and returns one that occurred after the last delivery.
func (s *subscription) runSettler(ctx, shutdownCtx context.Context) (finalErr error) {
	var reusableTokens []string
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		// Settling gives the stream credit for more deliveries. During a shutdown the settlements are
		// therefore sent after the stream is closed, within the broker's grace period.
		isDeferred := shutdownCtx.Err() != nil && !s.isFlushRequested
		if (isDeferred || s.isValidating) && !s.isFinished {
			s.settlerCond.Wait()
			continue
		}
		s.isFlushRequested = false
		drainedSources := s.takeDrainedSources()
		if s.pending.isEmpty() && len(drainedSources) == 0 {
			if s.isFinished {
				return finalErr
			}
			s.settlerCond.Wait()
			continue
		}
		current := s.pending
		s.pending = settlements{ackTokens: reusableTokens[:0]}
		s.isSettling = true
		s.mu.Unlock()

		err := s.sendSettlements(ctx, current)
		for _, source := range drainedSources {
			source.stream.close()
		}
		if err != nil {
			s.logger.Warn("leat: Ack or Nack failed; the messages may be redelivered", "error", err)
		}
		reusableTokens = current.ackTokens

		s.mu.Lock()
		s.isSettling = false
		s.lastActiveAt = time.Now()
		if errors.Is(err, ErrNotFound) {
			s.notFoundErr = err
		}
		if err != nil && (s.isStopping || s.isInputClosed || (s.hasMessageLimit && s.remainingCount <= 0)) {
			finalErr = fmt.Errorf("settling the last messages: %w", err)
		}
		s.readerCond.Signal()
	}
}

// takeDrainedSources removes and returns the drainingSources without buffered or running deliveries.
// A draining broker waits for its streams to close, so they stay open until then. s.mu must be held.
func (s *subscription) takeDrainedSources() (drained []*deliverySource) {
	s.drainingSources = slices.DeleteFunc(s.drainingSources, func(source *deliverySource) bool {
		if source.activeCount > 0 {
			return false
		}
		drained = append(drained, source)
		return true
	})
	return drained
}

func (s *subscription) sendSettlements(ctx context.Context, current settlements) error {
	topic, group := s.request.GetTopic(), s.request.GetGroup()
	deadline := time.Now().Add(s.client.retryTimeout)
	var nacks errgroup.Group
	nacks.SetLimit(maxConcurrentNacks)
	for params, allTokens := range current.nackTokens {
		for tokens := range slices.Chunk(allTokens, maxTokenCount) {
			request := &leatv1.NackRequest{
				Topic: topic, Group: group, AckTokens: tokens, Action: params.action, Reason: params.reason,
			}
			if params.hasDelay {
				request.Delay = durationpb.New(params.delay)
			}
			nacks.Go(func() error {
				return retryRPC(ctx, deadline, isTransientError, func(ctx context.Context) error {
					_, err := s.client.broker.Nack(ctx, request)
					return err
				})
			})
		}
	}
	var ackErr error
	for tokens := range slices.Chunk(current.ackTokens, maxTokenCount) {
		err := retryRPC(ctx, deadline, isTransientError, func(ctx context.Context) error {
			_, err := s.client.broker.Ack(ctx, &leatv1.AckRequest{Topic: topic, Group: group, AckTokens: tokens})
			return err
		})
		ackErr = cmp.Or(err, ackErr)
	}
	return cmp.Or(nacks.Wait(), ackErr)
}
