package server

import (
	"context"

	"github.com/leatmq/leat/internal/broker/broadcast"
	"github.com/leatmq/leat/internal/broker/catalog"
	"github.com/leatmq/leat/internal/broker/dispatch"
	"github.com/leatmq/leat/internal/broker/logreader"
	"github.com/leatmq/leat/internal/broker/maintenance"
	"github.com/leatmq/leat/internal/broker/publish"
	"github.com/leatmq/leat/internal/broker/settle"
	"github.com/leatmq/leat/internal/redis/redisconn"
	"github.com/leatmq/leat/internal/service"
	"github.com/leatmq/leat/internal/store"
)

// backgroundTask runs until ctx is done. An error stops the broker.
type backgroundTask func(ctx context.Context) error

// newComponents builds the broker's components on conn, and returns the tasks that they need to have running.
func newComponents(
	ctx context.Context, config Config, conn *redisconn.Conn,
) (service.Components, []backgroundTask, error) {
	log := config.Logger
	redisStore, err := store.Open(ctx, conn, config.Namespace, log)
	if err != nil {
		return service.Components{}, nil, err
	}
	c := service.Components{Conn: conn, Store: redisStore}
	c.Catalog = catalog.New(c.Store, catalog.Options{
		AutoCreate: config.AutoCreate, MaxTopics: config.MaxTopics, MaxGroups: config.MaxGroups, Logger: log,
	})
	expirer := maintenance.NewExpirer(c.Store, c.Catalog, log)
	c.Promoter = maintenance.NewPromoter(c.Store, log)
	c.Trimmer = maintenance.NewTrimmer(c.Store, c.Catalog, c.Promoter, expirer, log)
	c.Publisher = publish.New(c.Store, c.Catalog, c.Promoter, c.Trimmer, expirer)
	c.Settler = settle.New(c.Store, c.Catalog, c.Trimmer)
	c.Reclaimer = settle.NewReclaimer(c.Settler, log)
	c.Dispatcher = dispatch.New(c.Store, c.Catalog, c.Settler, c.Reclaimer, c.Promoter, log)
	c.LogReader = logreader.New(c.Store, c.Catalog, c.Promoter, log)
	c.Hub = broadcast.New(conn,
		broadcast.Options{Namespace: config.Namespace, Classic: config.ClassicChannels, Logger: log})
	return c, []backgroundTask{
		c.Store.Run, c.Catalog.Run, c.Dispatcher.Run,
		c.Promoter.Run, c.Trimmer.Run, expirer.Run, c.Reclaimer.Run,
		maintenance.NewPartitionSweeper(c.Catalog, c.Trimmer.Scheduler, log).Run,
		maintenance.NewGroupSweeper(c.Catalog, c.Reclaimer.Scheduler, log).Run,
		maintenance.NewLibraryCleaner(c.Store, log).Run,
		publish.NewListMover(c.Publisher, log).Run,
	}, nil
}
