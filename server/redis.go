package server

import (
	"context"
	"fmt"

	"github.com/leatmq/leat/internal/base/secretfile"
	"github.com/leatmq/leat/internal/redis/managed"
	"github.com/leatmq/leat/internal/redis/redisconn"
)

// openRedis connects to the configured Redis, or starts the managed one.
func openRedis(ctx context.Context, config Config) (conn *redisconn.Conn, closeAll func(), err error) {
	options := redisconn.Options{
		URL:         config.Redis,
		Managed:     config.isRedisManaged(),
		Relaxed:     config.Durability == Relaxed,
		MinReplicas: config.MinReplicas,
		Logger:      config.Logger,

		PermissionProbeKey: config.Namespace + ":permission-probe",
	}
	stopManaged := func() {}
	switch {
	case options.Managed:
		managedRedis, err := managed.Start(ctx, managed.Options{
			Dir:       config.DataDir,
			Program:   config.RedisServer,
			MaxMemory: config.MaxMemory,
			Relaxed:   options.Relaxed,
			Logger:    config.Logger,
		})
		if err != nil {
			return nil, nil, err
		}
		options.URL = managedRedis.URL
		options.IsDiskFull = managedRedis.IsDiskFull
		stopManaged = managedRedis.Stop
	case config.RedisFile != "":
		if options.URL, err = secretfile.Read(config.RedisFile); err != nil {
			return nil, nil, fmt.Errorf("redis-file: %w", err)
		}
	}
	if conn, err = redisconn.Open(ctx, options); err != nil {
		stopManaged()
		return nil, nil, err
	}
	return conn, func() {
		_ = conn.Close()
		stopManaged()
	}, nil
}
