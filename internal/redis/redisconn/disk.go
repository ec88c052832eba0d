package redisconn

import (
	"context"

	"github.com/leatmq/leat/internal/base/apierror"
)

var errDiskFull = newDiskError("the disk of the data directory is full")

func newDiskError(cause string) error {
	return apierror.RedisUnavailable.Errorf("Redis cannot write to its disk (%s): free disk space, and see the log "+
		"of Redis", cause)
}

// checkPersistence returns an error if the node rejects writes because an AOF write or a snapshot failed. Whether a
// failure blocks writes depends on settings that INFO lacks, but Redis rejects PING exactly when it does.
func (n *node) checkPersistence(ctx context.Context, fields infoFields) error {
	if fields["aof_last_write_status"] != "err" && fields["rdb_last_bgsave_status"] != "err" {
		return nil
	}
	if code, message := parseErrorReply(n.probeClient.Ping(ctx).Err()); code == "MISCONF" {
		return newDiskError(message)
	}
	return nil
}

// checkDiskFull returns an error if Options.IsDiskFull reports a full disk.
func (c *Conn) checkDiskFull() error {
	if c.options.IsDiskFull != nil && c.options.IsDiskFull() {
		return errDiskFull
	}
	return nil
}

// checkDiskFullAfterDisconnect is checkDiskFull for a call whose connection has just failed. It waits briefly,
// because the connection closes before the supervisor of Redis has the reason for the exit.
func (c *Conn) checkDiskFullAfterDisconnect(ctx context.Context) error {
	if c.options.IsDiskFull != nil {
		sleep(ctx, minRefreshInterval, nil)
	}
	return c.checkDiskFull()
}
