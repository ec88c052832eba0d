package load

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/historycheck"
)

// Worker is the configuration of a subscriber. It is serializable, so that another process can run it.
type Worker struct {
	Addrs        []string
	Topic, Group string
	GroupIndex   int
	Name         string
	// SendsNacks makes the worker retry, release or reject about 1% of its deliveries.
	SendsNacks bool
	Seed       uint64
	// ProcessingTime is how long the worker waits before it settles a frame.
	ProcessingTime time.Duration
}

// NewWorker returns a worker for Config.Groups[groupIndex]. workerIndex determines its name and seed.
func (l *Load) NewWorker(groupIndex, workerIndex int) Worker {
	return Worker{
		Addrs:          l.config.Addrs,
		Topic:          l.config.Topic,
		Group:          l.config.Groups[groupIndex],
		GroupIndex:     groupIndex,
		Name:           fmt.Sprint("worker-", workerIndex),
		SendsNacks:     l.config.Mixed,
		Seed:           l.config.Seed + uint64(groupIndex<<16+workerIndex),
		ProcessingTime: l.config.ProcessingTime,
	}
}

// Run subscribes and settles deliveries until ctx is done. When observe returns, its observations
// must survive a kill of the worker's process.
func (w Worker) Run(ctx context.Context, observe func(...historycheck.Observation)) error {
	clients, err := newClientPool(w.Addrs)
	if err != nil {
		return err
	}
	defer clients.close()
	w.runWithClients(ctx, clients, observe)
	return nil
}

func (w Worker) runWithClients(ctx context.Context, clients *clientPool, observe func(...historycheck.Observation)) {
	run := workerRun{Worker: w, clients: clients, observe: observe, random: rand.New(rand.NewPCG(w.Seed, 0))}
	for {
		clients.recordError(run.consumeStream(ctx))
		if !sleepContext(ctx, retryDelay) {
			return
		}
	}
}

// workerRun is the state of a running Worker.
type workerRun struct {
	Worker
	clients *clientPool
	observe func(...historycheck.Observation)
	random  *rand.Rand
}

// consumeStream reads one Subscribe stream until it fails or its broker drains.
func (w *workerRun) consumeStream(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	request := &leatv1.SubscribeRequest{Topic: w.Topic, Group: w.Group, SubscriberName: w.Name}
	stream, err := w.clients.pickBroker().Subscribe(ctx, request)
	if err != nil {
		return err
	}
	for {
		frame, err := stream.Recv()
		if err != nil || frame.GetNotice() == leatv1.Notice_NOTICE_DRAIN {
			return err
		}
		if len(frame.GetDeliveries()) > 0 {
			w.processDeliveries(ctx, frame.GetDeliveries())
		}
	}
}

// The ways to settle a delivery. The zero NackAction represents an Ack.
const (
	actionAck     = leatv1.NackAction_NACK_ACTION_UNSPECIFIED
	actionRetry   = leatv1.NackAction_NACK_ACTION_RETRY
	actionRelease = leatv1.NackAction_NACK_ACTION_RELEASE
	actionReject  = leatv1.NackAction_NACK_ACTION_REJECT
)

var eventByAction = [...]historycheck.Event{
	actionAck:     historycheck.Acking,
	actionRetry:   historycheck.Requeuing,
	actionRelease: historycheck.Requeuing,
	actionReject:  historycheck.Rejecting,
}

func (w *workerRun) processDeliveries(ctx context.Context, deliveries []*leatv1.Delivery) {
	observations := make([]historycheck.Observation, len(deliveries))
	receivedAt := time.Now()
	for i, delivery := range deliveries {
		observations[i] = historycheck.NewObservation(receivedAt, historycheck.Delivered, w.GroupIndex, delivery)
	}
	w.observe(observations...)
	time.Sleep(w.ProcessingTime)

	var tokensByAction [len(eventByAction)][]string
	settledAt := time.Now()
	for i, delivery := range deliveries {
		action := w.chooseAction(observations[i].Ref)
		tokensByAction[action] = append(tokensByAction[action], delivery.GetAckToken())
		observations[i].At = settledAt
		observations[i].Event = eventByAction[action]
	}
	w.observe(observations...)
	for action, tokens := range tokensByAction {
		if len(tokens) > 0 {
			w.settleTokens(ctx, leatv1.NackAction(action), tokens)
		}
	}
}

// settleTokens sends an Ack or a Nack. If the call fails permanently, the leases are left to expire.
func (w *workerRun) settleTokens(ctx context.Context, action leatv1.NackAction, tokens []string) {
	if action == actionAck {
		_, _ = w.clients.callWithRetry(ctx, stubs.Ack,
			&leatv1.AckRequest{Topic: w.Topic, Group: w.Group, AckTokens: tokens})
		return
	}
	_, _ = w.clients.callWithRetry(ctx, stubs.Nack,
		&leatv1.NackRequest{Topic: w.Topic, Group: w.Group, AckTokens: tokens, Action: action, Reason: "injected"})
}

func (w *workerRun) chooseAction(ref historycheck.MessageRef) leatv1.NackAction {
	switch permille := w.random.IntN(1000); {
	case !w.SendsNacks:
		return actionAck
	case isPoisonMessage(ref), permille < 5:
		return actionRetry
	case permille < 7:
		return actionRelease
	case permille < 8:
		return actionReject
	default:
		return actionAck
	}
}

// isPoisonMessage selects the messages that fail on every attempt.
func isPoisonMessage(ref historycheck.MessageRef) bool { return ref.Call%50 == 7 && ref.Index == 0 }
