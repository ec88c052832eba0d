package main

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

// runScenarios runs the shop's subscriber and four scenarios, each with one order.
func (s *shop) runScenarios(ctx context.Context, minBackoff time.Duration) error {
	if err := s.configureGroup(ctx, minBackoff); err != nil {
		return err
	}
	tasks, ctx := errgroup.WithContext(ctx)
	ctx, stopSubscriber := context.WithCancel(ctx)
	tasks.Go(func() error { return s.leat.Subscribe(ctx, topic, group, s.handleTimeout) })
	tasks.Go(func() error {
		defer stopSubscriber()
		for _, runScenario := range []func(context.Context) error{
			s.runPaidOrder, s.runUnpaidOrder, s.runPaymentRace, s.runWarehouseOutage,
		} {
			if err := runScenario(ctx); err != nil {
				return err
			}
		}
		return nil
	})
	return tasks.Wait()
}

// runPaidOrder pays an order in time, and then simulates a late retry of the request that placed it.
func (s *shop) runPaidOrder(ctx context.Context) error {
	if err := s.placeOrder(ctx, "order-1"); err != nil {
		return err
	}
	if err := s.payOrder(ctx, "order-1"); err != nil {
		return err
	}
	return s.placeOrder(ctx, "order-1")
}

func (s *shop) runUnpaidOrder(ctx context.Context) error {
	if err := s.placeOrder(ctx, "order-2"); err != nil {
		return err
	}
	return s.waitForStats(ctx, func(stats *leatv1.GroupStats) bool { return stats.GetAcked() == 1 })
}

// runPaymentRace lets the timer become due between the two steps of payOrder.
func (s *shop) runPaymentRace(ctx context.Context) error {
	if err := s.placeOrder(ctx, "order-3"); err != nil {
		return err
	}
	if err := s.recordPayment("order-3"); err != nil {
		return err
	}
	if err := s.waitForStats(ctx, func(stats *leatv1.GroupStats) bool { return stats.GetAcked() == 2 }); err != nil {
		return err
	}
	return s.cancelTimer(ctx, "order-3")
}

func (s *shop) runWarehouseOutage(ctx context.Context) error {
	s.setWarehouseDown(true)
	if err := s.placeOrder(ctx, "order-4"); err != nil {
		return err
	}
	if err := s.waitForStats(ctx, func(stats *leatv1.GroupStats) bool { return stats.GetDead() == 1 }); err != nil {
		return err
	}
	listRequest := &leatv1.ListDeadLettersRequest{Topic: topic, Group: group}
	for deadLetter, err := range s.leat.Admin().DeadLetters(ctx, listRequest) {
		if err != nil {
			return err
		}
		s.logf("%s: timer is a dead letter: %s", deadLetter.GetDelivery().GetKey(), deadLetter.GetReason())
	}

	s.setWarehouseDown(false)
	s.logf("the warehouse is available again; redriving the dead letters")
	redriveRequest := &leatv1.RedriveDeadLettersRequest{Topic: topic, Group: group, All: true}
	if _, err := s.leat.Admin().RedriveDeadLetters(ctx, redriveRequest); err != nil {
		return err
	}
	return s.waitForStats(ctx, func(stats *leatv1.GroupStats) bool { return stats.GetAcked() == 3 })
}

// waitForStats polls the group's statistics until condition returns true.
func (s *shop) waitForStats(ctx context.Context, condition func(*leatv1.GroupStats) bool) error {
	for {
		response, err := s.leat.Admin().GetGroup(ctx, &leatv1.GetGroupRequest{Topic: topic, Group: group})
		if err != nil || condition(response.GetGroup().GetStats()) {
			return err
		}
		time.Sleep(50 * time.Millisecond)
	}
}
