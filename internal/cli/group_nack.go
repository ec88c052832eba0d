package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/limits"
)

// maxNackAttempts limits how often a message is looked up and nacked. Its token is stale if its state changed between
// the two RPCs, for example because its retry was delivered.
const maxNackAttempts = 3

func newGroupReleaseCommand() *cobra.Command {
	return newClientCommand("release TOPIC GROUP ID...",
		"Redeliver in-flight or retrying messages now, without counting an attempt", func(s *session) error {
			return s.nackMessages(leatv1.NackAction_NACK_ACTION_RELEASE, "", "released")
		})
}

func newGroupRejectCommand() *cobra.Command {
	var reason string
	cmd := newClientCommand("reject TOPIC GROUP ID...",
		"Turn in-flight or retrying messages into dead letters", func(s *session) error {
			return s.nackMessages(leatv1.NackAction_NACK_ACTION_REJECT, reason, "rejected")
		})
	cmd.Flags().StringVar(&reason, "reason", "rejected by an operator", "the `text` to store with the dead letters")
	return cmd
}

// nackMessages nacks the messages that the ID arguments name, and prints resultVerb with their count. It returns an
// error that lists the ids that it did not nack.
func (s *session) nackMessages(action leatv1.NackAction, reason, resultVerb string) error {
	var nackedCount int64
	var unknownIDs []string
	pendingIDs := removeDuplicates(s.args[2:])
	for attempt := 0; attempt < maxNackAttempts && len(pendingIDs) > 0; attempt++ {
		tokensByID, err := s.findAckTokens(pendingIDs)
		if err != nil {
			return err
		}
		var tokens []string
		for _, id := range pendingIDs {
			if token := tokensByID[id]; token != "" {
				tokens = append(tokens, token)
			}
		}
		staleTokens, err := s.sendNacks(tokens, action, reason)
		if err != nil {
			return err
		}
		pendingIDs = slices.DeleteFunc(pendingIDs, func(id string) bool {
			token, listed := tokensByID[id]
			switch {
			case !listed:
				unknownIDs = append(unknownIDs, id)
			case token == "" || staleTokens[token]:
				return false
			default:
				nackedCount++
			}
			return true
		})
	}

	printErr := s.printCount(resultVerb, nackedCount, "message")
	err := newNotFoundError(fmt.Sprintf("group %q has no in-flight or retrying message with id", s.args[1]), unknownIDs)
	if len(pendingIDs) > 0 {
		err = errors.Join(err, fmt.Errorf("no valid ack token for the ids %q after %d attempts: "+
			"their state keeps changing, or an external Redis consumer owns them", pendingIDs, maxNackAttempts))
	}
	return cmp.Or(err, printErr)
}

// findAckTokens returns the ack token of each of ids that ListUnsettled lists. A token may be empty.
func (s *session) findAckTokens(ids []string) (map[string]string, error) {
	remainingIDs := make(map[string]bool, len(ids))
	for _, id := range ids {
		remainingIDs[id] = true
	}
	tokensByID := make(map[string]string, len(ids))
	request := &leatv1.ListUnsettledRequest{Topic: s.args[0], Group: s.args[1], PageSize: limits.MaxPageSize}
	for unsettled, err := range s.admin.Unsettled(s.ctx, request) {
		if err != nil {
			return nil, err
		}
		if delivery := unsettled.GetDelivery(); remainingIDs[delivery.GetId()] {
			delete(remainingIDs, delivery.GetId())
			tokensByID[delivery.GetId()] = delivery.GetAckToken()
		}
		if len(remainingIDs) == 0 {
			break
		}
	}
	return tokensByID, nil
}

// sendNacks nacks tokens and returns the set of stale ones. The client package has no Nack by token, so this uses
// the generated stub on the connection that listed the tokens.
func (s *session) sendNacks(tokens []string, action leatv1.NackAction, reason string) (map[string]bool, error) {
	broker := leatv1.NewBrokerServiceClient(s.lastConn.Load())
	staleTokens := map[string]bool{}
	for batch := range slices.Chunk(tokens, limits.MaxBatch) {
		response, err := broker.Nack(s.ctx, &leatv1.NackRequest{
			Topic: s.args[0], Group: s.args[1], AckTokens: batch, Action: action, Reason: reason,
		})
		if err != nil {
			return nil, err
		}
		for _, token := range response.GetStaleTokens() {
			staleTokens[token] = true
		}
	}
	return staleTokens, nil
}
