// Package settle ends deliveries: acknowledged, released, retried, dead-lettered or expired. It imports catalog,
// maintenance, store and base.
package settle

import (
	"context"
	"slices"
	"sync"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/coalesce"
	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/base/limits"
	"github.com/leatmq/leat/internal/base/parallel"
	"github.com/leatmq/leat/internal/broker/catalog"
	"github.com/leatmq/leat/internal/broker/maintenance"
	"github.com/leatmq/leat/internal/store"
)

// Settler settles the deliveries of any broker.
type Settler struct {
	store   *store.Store
	catalog *catalog.Catalog
	trimmer *maintenance.Trimmer
	acks    coalesce.Queue[*store.Group, []ident.Token]
	nacks   coalesce.Queue[*store.Group, []*store.Failure]
}

// New returns a Settler.
func New(s *store.Store, c *catalog.Catalog, trimmer *maintenance.Trimmer) *Settler {
	settler := &Settler{store: s, catalog: c, trimmer: trimmer}
	settler.acks.MaxWeight = limits.MaxBatch
	settler.acks.Write = func(ctx context.Context, g *store.Group, requests [][]ident.Token) error {
		return settler.Complete(ctx, g, store.Acked, flatten(requests))
	}
	settler.nacks.MaxWeight = maxFailuresPerStep
	settler.nacks.Write = func(ctx context.Context, g *store.Group, requests [][]*store.Failure) error {
		return settler.Fail(ctx, g, flatten(requests), false)
	}
	return settler
}

// flatten is slices.Concat without the copy of a single slice.
func flatten[T any](lists [][]T) []T {
	if len(lists) == 1 {
		return lists[0]
	}
	return slices.Concat(lists...)
}

// tokenRequest is implemented by the requests of Ack, Nack and Extend.
type tokenRequest interface {
	GetTopic() string
	GetGroup() string
	GetAckTokens() []string
}

// partitionTokens is the tokens of a request that belong to one partition.
type partitionTokens struct {
	group  *store.Group
	tokens []ident.Token
	// requestIndexes has each token's index in the request. It is nil if tokens is the whole request.
	requestIndexes []int
}

func splitByPartition(group *catalog.Group, tokens []ident.Token) []*partitionTokens {
	first := tokens[0].Partition
	hasOtherPartition := slices.ContainsFunc(tokens, func(t ident.Token) bool { return t.Partition != first })
	if int(first) < len(group.Partitions) && !hasOtherPartition {
		return []*partitionTokens{{group: group.Partitions[first], tokens: tokens}}
	}
	var parts []*partitionTokens
	byPartition := make([]*partitionTokens, len(group.Partitions))
	for i, token := range tokens {
		// An earlier topic of this name had more partitions.
		if int(token.Partition) >= len(byPartition) {
			continue
		}
		part := byPartition[token.Partition]
		if part == nil {
			part = &partitionTokens{group: group.Partitions[token.Partition]}
			byPartition[token.Partition] = part
			parts = append(parts, part)
		}
		part.tokens = append(part.tokens, token)
		part.requestIndexes = append(part.requestIndexes, i)
	}
	return parts
}

func (s *Settler) forEachPartition(
	ctx context.Context, request tokenRequest, settle func(*catalog.Group, *partitionTokens) error,
) error {
	tokens, err := ident.NewScope(request.GetTopic(), request.GetGroup()).ParseTokens(request.GetAckTokens())
	if err != nil {
		return err
	}
	return s.catalog.WithGroup(ctx, request.GetTopic(), request.GetGroup(), func(group *catalog.Group) error {
		return parallel.ForEach(splitByPartition(group, tokens), func(part *partitionTokens) error {
			return settle(group, part)
		})
	})
}

// collectStaleTokens is forEachPartition for a function that reports which tokens were current. It returns the others.
func (s *Settler) collectStaleTokens(
	ctx context.Context, request tokenRequest, settle func(*catalog.Group, *partitionTokens) ([]bool, error),
) ([]string, error) {
	var (
		mu         sync.Mutex
		tokens     = request.GetAckTokens()
		wasCurrent = make(map[string]bool, len(tokens))
	)
	err := s.forEachPartition(ctx, request, func(group *catalog.Group, part *partitionTokens) error {
		results, err := settle(group, part)
		mu.Lock()
		defer mu.Unlock()
		for i, isCurrent := range results {
			if part.requestIndexes != nil {
				i = part.requestIndexes[i]
			}
			wasCurrent[tokens[i]] = wasCurrent[tokens[i]] || isCurrent
		}
		return err
	})
	return slices.DeleteFunc(slices.Clone(tokens), func(token string) bool { return wasCurrent[token] }), err
}

// Ack serves a validated request.
func (s *Settler) Ack(ctx context.Context, request *leatv1.AckRequest) error {
	return s.forEachPartition(ctx, request, func(_ *catalog.Group, part *partitionTokens) error {
		return s.acks.Do(ctx, part.group, part.tokens, len(part.tokens))
	})
}

// Complete completes messages for a group.
func (s *Settler) Complete(
	ctx context.Context, g *store.Group, reason store.CompletionReason, tokens []ident.Token,
) error {
	if len(tokens) == 0 {
		return nil
	}
	storedBytes, err := s.store.CompleteMessages(ctx, g, reason, tokens)
	s.trimmer.RecordChange(g.Partition, storedBytes)
	return err
}

// Extend serves a validated request, and returns its stale tokens.
func (s *Settler) Extend(ctx context.Context, request *leatv1.ExtendRequest) ([]string, error) {
	return s.collectStaleTokens(ctx, request, func(_ *catalog.Group, part *partitionTokens) ([]bool, error) {
		return s.store.Extend(ctx, part.group, part.tokens, request.GetDuration().AsDuration())
	})
}

// Nack serves a validated request, and returns its stale tokens.
func (s *Settler) Nack(ctx context.Context, request *leatv1.NackRequest) ([]string, error) {
	isReject := request.GetAction() == leatv1.NackAction_NACK_ACTION_REJECT
	reason := TruncateReason(request.GetReason())
	if reason == "" && isReject {
		reason = "rejected by its subscriber, which gave no reason"
	} else if reason == "" {
		reason = "failed in its subscriber, which gave no reason"
	}
	return s.collectStaleTokens(ctx, request, func(group *catalog.Group, part *partitionTokens) ([]bool, error) {
		if request.GetAction() == leatv1.NackAction_NACK_ACTION_RELEASE {
			return s.store.Release(ctx, part.group, part.tokens, true)
		}
		failures := make([]*store.Failure, len(part.tokens))
		for i, token := range part.tokens {
			decision := decideAfterNack(group.Config, token.Attempt, request.GetDelay())
			decision.IsDead = decision.IsDead || isReject
			failures[i] = &store.Failure{Token: token, RetryDecision: decision, Reason: reason}
		}
		if err := s.nacks.Do(ctx, part.group, failures, len(failures)); err != nil {
			return nil, err
		}
		wasCurrent := make([]bool, len(failures))
		for i, f := range failures {
			wasCurrent[i] = f.WasCurrent
		}
		return wasCurrent, nil
	})
}
