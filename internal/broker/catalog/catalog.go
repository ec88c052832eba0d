// Package catalog manages the records of topics and groups: it caches, creates, configures, repairs and deletes
// them. It imports store and the layers below it.
package catalog

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"golang.org/x/time/rate"

	"github.com/leatmq/leat/internal/store"
)

// Options configures a Catalog.
type Options struct {
	// AutoCreate allows a CreateIfMissing lookup to create a new topic or group.
	AutoCreate bool
	// MaxTopics limits the topics of the namespace, and MaxGroups the groups of each topic.
	MaxTopics, MaxGroups int
	// Logger receives background failures. Nil discards them.
	Logger *slog.Logger
}

// Catalog is one broker's view of the records in Redis.
type Catalog struct {
	store   *store.Store
	options Options
	topics  *cache[Topic]
	groups  *cache[Group]
	// invalidRecordLog throttles the warning about undecodable records, which every listing would repeat.
	invalidRecordLog rate.Sometimes
}

// New returns a Catalog. Its cache sees other brokers' changes promptly only while Run is running.
func New(s *store.Store, options Options) *Catalog {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	return &Catalog{
		store:            s,
		options:          options,
		topics:           newCache[Topic](),
		groups:           newCache[Group](),
		invalidRecordLog: rate.Sometimes{Interval: time.Minute},
	}
}

// Run invalidates the cache on change events and runs the PendingChangeFinisher, until ctx ends.
func (c *Catalog) Run(ctx context.Context) error {
	watch := c.store.WatchCatalog(c.handleEvent)
	defer watch.Close()
	// Records read before the subscription was confirmed may be outdated. If it is not confirmed now, an EventsLost
	// event follows when it is.
	if watch.WaitUntilReady(ctx) == nil {
		c.invalidateAll()
	}
	newPendingChangeFinisher(c).Run(ctx)
	return nil
}

func (c *Catalog) handleEvent(event store.Event) {
	switch event.Kind {
	case store.RecordChanged:
		c.topics.invalidate(event.Name)
		c.groups.invalidate(event.Name)
	case store.RecordRemoved:
		c.topics.remove(event.Name)
		c.groups.remove(event.Name)
	case store.EventsLost:
		c.invalidateAll()
	default:
	}
}

func (c *Catalog) invalidateAll() {
	c.topics.invalidateAll()
	c.groups.invalidateAll()
}

func (c *Catalog) logInvalidRecord(ctx context.Context, name string, err error) {
	c.invalidRecordLog.Do(func() {
		c.options.Logger.WarnContext(ctx, "skipping undecodable catalog record", "record", name, "error", err)
	})
}

// LookupMode specifies whether a lookup may create a missing topic or group.
type LookupMode uint8

const (
	// MustExist never writes to Redis.
	MustExist LookupMode = iota
	// CreateIfMissing restores a record that Redis has lost, and creates a new one if Options.AutoCreate is true.
	CreateIfMissing
)
