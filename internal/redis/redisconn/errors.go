package redisconn

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/leatmq/leat/internal/base/apierror"
)

// unsentError is a failure that occurred before the command was sent, so the command can be retried.
type unsentError struct{ cause error }

func (e *unsentError) Error() string { return e.cause.Error() }

// toAPIError converts an error about Redis as a whole to an apierror. It returns any other error unchanged: nil,
// redis.Nil, a context error, and an error that a command or function raised. An error that a retry cannot fix,
// such as a missing permission, is apierror.Internal.
func toAPIError(err error) error {
	if err == nil || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	switch code, message := parseErrorReply(err); {
	case isUnsent(err):
		return apierror.RedisUnavailable.Errorf("Redis is unreachable: retry later")
	case isConnectionError(err):
		return apierror.RedisUnavailable.Errorf("Redis did not reply, so the outcome is unknown: retry later")
	case errors.Is(err, errPrimaryUnconfirmed) || errors.Is(err, errPrimaryReplaced):
		return apierror.RedisUnavailable.Errorf("%v: retry later", err)
	case code == "OOM":
		return apierror.RedisFull.Errorf("Redis has reached its maxmemory: " + memoryRemedy)
	case code == "NOREPLICAS":
		return apierror.TooFewReplicas.Errorf("Redis has fewer replicas than its min-replicas-to-write: " +
			"restore a replica")
	case code == "MISCONF":
		return newDiskError(message)
	case code == "NOAUTH" || code == "WRONGPASS":
		return apierror.RedisUnavailable.Errorf("Redis rejects the user or password of the broker: " +
			"correct them in --redis")
	case code == "NOPERM" || isFunctionACLError(message):
		return apierror.Internal.Errorf("the Redis user of the broker lacks a permission (%s): "+
			"grant the ACL in docs/redis.md", message)
	case code == "MOVED" || code == "ASK" || code == "TRYAGAIN":
		return apierror.RedisUnavailable.Errorf("a slot of the Redis Cluster is migrating: retry later")
	case code == "BUSY" || isTransientCode(code):
		return apierror.RedisUnavailable.Errorf("Redis is not serving (%s): retry later", code)
	}
	return err
}

// parseErrorReply splits an error reply of Redis into its code and message. Both are empty for any other error.
func parseErrorReply(err error) (code, message string) {
	if reply, isReply := errors.AsType[redis.Error](err); isReply {
		code, message, _ = strings.Cut(reply.Error(), " ")
	}
	return code, message
}

// parseRejection is parseErrorReply for a command that Redis did not execute. It ignores an error that was raised
// inside a function, which may already have written.
func parseRejection(err error) (code, message string) {
	code, message = parseErrorReply(err)
	if strings.Contains(message, "@user_function") {
		return "", ""
	}
	return code, message
}

// isFunctionACLError recognizes a command that the ACL denied inside a function, on Redis 7.0 and on later versions.
func isFunctionACLError(message string) bool {
	return strings.HasPrefix(message, "The user executing the script can't") ||
		strings.HasPrefix(message, "ACL failure in script")
}

// isCommandDenied reports whether the ACL or the server does not allow a valid command. Hosted services use different
// messages for a disabled command, so it accepts any ERR.
func isCommandDenied(err error) bool {
	code, _ := parseErrorReply(err)
	return code == "NOPERM" || (code == "ERR" && !isUnsent(err))
}

// isTransientCode reports whether code means that a node is temporarily unable to serve.
func isTransientCode(code string) bool {
	return code == "CLUSTERDOWN" || code == "LOADING" || code == "READONLY" || code == "MASTERDOWN"
}

// isUnsent reports whether err occurred before Redis could execute the command.
func isUnsent(err error) bool {
	_, unsent := errors.AsType[*unsentError](err)
	return unsent || errors.Is(err, redis.ErrClosed) || errors.Is(err, redis.ErrPoolTimeout) ||
		errors.Is(err, redis.ErrPoolExhausted) || redis.IsMaxClientsError(err)
}

// isConnectionError reports whether the connection failed, possibly after Redis executed the command.
func isConnectionError(err error) bool {
	_, isNetError := errors.AsType[net.Error](err)
	return isNetError || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

func isTimeout(err error) bool {
	netErr, isNetError := errors.AsType[net.Error](err)
	return isNetError && netErr.Timeout()
}
