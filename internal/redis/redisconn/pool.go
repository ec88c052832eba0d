package redisconn

import (
	"context"
	"net"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// Pool sizes for each primary. With the health check, Pub/Sub and topology connections, a broker opens at most 31
// connections to a Cluster of three primaries, excluding blocking reads.
const (
	commandPoolSize        = 16
	clusterCommandPoolSize = 8
	// BlockingReads is the maximum number of concurrent blocking reads on one primary.
	BlockingReads = 16
)

type dialFunc func(ctx context.Context) (net.Conn, error)

// newClient returns a go-redis client that fails fast, obeys context deadlines and never resends a command.
func newClient(addr string, auth credentials, db, poolSize int, dial dialFunc) *redis.Client {
	return redis.NewClient(&redis.Options{
		Addr:     addr,
		Username: auth.user,
		Password: auth.password,
		DB:       db,
		Dialer: func(ctx context.Context, _, _ string) (net.Conn, error) {
			conn, err := dial(ctx)
			if err != nil {
				return newFailedConn(err), nil
			}
			return conn, nil
		},
		Protocol:                 2,
		MaxRetries:               -1,
		DialTimeout:              probeTimeout,
		ReadTimeout:              commandTimeout,
		ContextTimeoutEnabled:    true,
		PoolSize:                 poolSize,
		MaxActiveConns:           poolSize,
		PipelinePoolSize:         -1,
		ConnMaxIdleTime:          time.Minute, // below the idle timeout of a NAT
		DisableIdentity:          true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	})
}

// failedConn is a connection whose reads and writes return its dial error. A failed dial is passed to go-redis in
// this form, because after PoolSize dial errors its pool stops dialling, and fails calls for up to a second after
// the node is reachable again.
type failedConn struct {
	net.Conn
	err error
}

func newFailedConn(dialErr error) net.Conn {
	conn, _ := net.Pipe()
	return failedConn{conn, &unsentError{dialErr}}
}

func (c failedConn) Read([]byte) (int, error)  { return 0, c.err }
func (c failedConn) Write([]byte) (int, error) { return 0, c.err }
