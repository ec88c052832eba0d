package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/leatmq/leat/client"
	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

const (
	topic = "order-timeouts"
	group = "closer"
)

type orderState string

const (
	stateUnpaid orderState = "unpaid"
	statePaid   orderState = "paid"
	stateClosed orderState = "closed"
)

// shop closes the orders that are not paid within paymentTimeout.
type shop struct {
	leat           *client.Client
	paymentTimeout time.Duration
	logf           func(format string, args ...any)

	// These fields simulate a database, and a warehouse service that can be down.
	mu              sync.Mutex
	orders          map[string]orderState
	isWarehouseDown bool
}

// configureGroup allows four attempts, with backoffs of 1, 2 and 4 times minBackoff.
func (s *shop) configureGroup(ctx context.Context, minBackoff time.Duration) error {
	_, err := s.leat.Admin().ConfigureGroup(ctx, &leatv1.ConfigureGroupRequest{
		Topic: topic, Group: group,
		Config: &leatv1.GroupConfig{MaxAttempts: new(int32(4)), MinBackoff: durationpb.New(minBackoff)},
	})
	return err
}

// placeOrder records an order and starts its timer, a delayed message whose key is orderID. It is
// idempotent. IdempotencyKey prevents a second timer while the first exists, but cancelling a timer
// frees that key, so the order's state prevents a new timer after the payment.
func (s *shop) placeOrder(ctx context.Context, orderID string) error {
	if state := s.recordOrder(orderID); state != stateUnpaid {
		s.logf("%s is already %s, and needs no timer", orderID, state)
		return nil
	}
	timer := client.Message{Key: orderID, IdempotencyKey: "timeout", Delay: s.paymentTimeout}
	_, err := s.leat.Publish(ctx, topic, timer)
	return err
}

// recordOrder creates the order if it does not exist, and returns its state.
func (s *shop) recordOrder(orderID string) orderState {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, exists := s.orders[orderID]; !exists {
		s.orders[orderID] = stateUnpaid
		s.logf("%s is placed", orderID)
	}
	return s.orders[orderID]
}

// payOrder records a payment, then cancels the timer. If the timer is already due, handleTimeout
// finds the order paid and does nothing.
func (s *shop) payOrder(ctx context.Context, orderID string) error {
	if err := s.recordPayment(orderID); err != nil {
		return err
	}
	return s.cancelTimer(ctx, orderID)
}

func (s *shop) recordPayment(orderID string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.orders[orderID] != stateUnpaid {
		return fmt.Errorf("%s must be %s to be paid, got %q", orderID, stateUnpaid, s.orders[orderID])
	}
	s.orders[orderID] = statePaid
	s.logf("%s is paid", orderID)
	return nil
}

func (s *shop) cancelTimer(ctx context.Context, orderID string) error {
	cancelledIDs, err := s.leat.CancelKeys(ctx, topic, orderID)
	if err != nil {
		return err
	}
	if len(cancelledIDs) > 0 {
		s.logf("%s: timer cancelled", orderID)
	} else {
		s.logf("%s: no timer to cancel", orderID)
	}
	return nil
}

// handleTimeout handles a timer that is due. It is idempotent: it closes only an unpaid order.
func (s *shop) handleTimeout(_ context.Context, timer *client.Message) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch orderID := timer.Key; {
	case s.orders[orderID] != stateUnpaid:
		s.logf("%s: timer ignored, because the order is %s", orderID, s.orders[orderID])
	case s.isWarehouseDown:
		s.logf("%s: attempt %d to close the order failed", orderID, timer.Attempt)
		return errors.New("the warehouse is unavailable")
	default:
		s.orders[orderID] = stateClosed
		s.logf("%s is closed", orderID)
	}
	return nil
}

func (s *shop) setWarehouseDown(isDown bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.isWarehouseDown = isDown
}
