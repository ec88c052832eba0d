// Package dispatch delivers a group's messages to its Subscribe streams and Pull calls. On one broker they share a
// reader for each partition, which fetches only as many messages as they have credit for. It imports settle,
// maintenance, catalog, frame, store and base.
package dispatch

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/base/throttle"
	"github.com/leatmq/leat/internal/broker/catalog"
	"github.com/leatmq/leat/internal/broker/maintenance"
	"github.com/leatmq/leat/internal/broker/settle"
	"github.com/leatmq/leat/internal/store"
)

const retryDelay = 250 * time.Millisecond

// Dispatcher has a groupDispatcher for each group that this broker reads.
type Dispatcher struct {
	store     *store.Store
	catalog   *catalog.Catalog
	settler   *settle.Settler
	reclaimer *settle.Reclaimer
	promoter  maintenance.Promoter
	failures  *throttle.Logger

	// shutdownCtx ends the readers and the background calls to Redis, which outlive the RPCs that start them.
	shutdownCtx context.Context
	shutDown    context.CancelFunc
	goroutines  sync.WaitGroup

	// groupsMu is locked before the mu of a groupDispatcher.
	groupsMu sync.Mutex
	groups   map[string]*groupDispatcher
}

// New returns a Dispatcher.
func New(
	s *store.Store, c *catalog.Catalog, settler *settle.Settler, reclaimer *settle.Reclaimer,
	promoter maintenance.Promoter, log *slog.Logger,
) *Dispatcher {
	d := &Dispatcher{
		store:     s,
		catalog:   c,
		settler:   settler,
		reclaimer: reclaimer,
		promoter:  promoter,
		failures:  throttle.NewLogger(log),
		groups:    map[string]*groupDispatcher{},
	}
	d.shutdownCtx, d.shutDown = context.WithCancel(context.Background())
	return d
}

// Run waits until ctx ends, and then stops the readers.
func (d *Dispatcher) Run(ctx context.Context) error {
	<-ctx.Done()
	d.groupsMu.Lock()
	d.shutDown()
	d.groupsMu.Unlock()
	d.goroutines.Wait()
	return nil
}

// startGoroutine does nothing after shutdown.
func (d *Dispatcher) startGoroutine(run func()) {
	d.groupsMu.Lock()
	defer d.groupsMu.Unlock()
	if d.shutdownCtx.Err() == nil {
		d.goroutines.Go(run)
	}
}

// addConsumer adds a consumer to its group's dispatcher, which it starts if necessary.
func (d *Dispatcher) addConsumer(group *catalog.Group, c *consumer) error {
	d.groupsMu.Lock()
	defer d.groupsMu.Unlock()
	if d.shutdownCtx.Err() != nil {
		return apierror.Draining.Errorf("this broker is stopping: connect to another")
	}
	name := store.GroupRecordName(group.Topic.Name, group.Name)
	if existing := d.groups[name]; existing != nil && existing.tryAddConsumer(group, c) {
		return nil
	}
	g := newGroupDispatcher(d, group)
	g.tryAddConsumer(group, c)
	d.groups[name] = g
	d.goroutines.Go(func() {
		g.run()
		d.groupsMu.Lock()
		defer d.groupsMu.Unlock()
		if d.groups[name] == g {
			delete(d.groups, name)
		}
	})
	return nil
}

func sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
}

// notify wakes the receiver of a channel with a buffer of one, without blocking.
func notify(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
