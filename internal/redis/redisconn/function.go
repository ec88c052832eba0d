package redisconn

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

// maxLoadsPerCall limits how often one call loads its library. One load is not always enough, because a broker of
// another version may delete the library between the load and the next FCALL.
const maxLoadsPerCall = 3

// FunctionFlags selects the retry and replication behaviour of a Function.
type FunctionFlags uint8

const (
	// Idempotent functions are resent when the outcome of a call is unknown.
	Idempotent FunctionFlags = 1 << iota
	// Durable functions return only after the required replicas have their writes. They must write on every call,
	// because WAIT returns immediately on a connection that has no unreplicated write.
	Durable
	// ReadOnly functions write nothing. The flag implies Idempotent.
	ReadOnly
	// PreferDurable is Durable while the primary has the required replicas. Otherwise the function runs without
	// waiting, where a Durable one is rejected. It is for state that the broker recreates if a failover loses it.
	PreferDurable
)

// Function is one function of a Library.
type Function struct {
	library   *Library
	name      string
	boxedName any // name, converted once so that a call does not allocate for it
	flags     FunctionFlags
}

// NewFunction declares a function that the library registers. name is the full server-wide name.
func (l *Library) NewFunction(name string, flags FunctionFlags) *Function {
	return &Function{library: l, name: name, boxedName: name, flags: flags}
}

// Name returns the server-wide name of the function.
func (f *Function) Name() string { return f.name }

// Call runs f with FCALL on the primary of keys[0], and returns the reply as []any, string, int64 or nil. It loads
// the library of f on a primary that lacks it. Until the deadline of ctx, it retries a call that Redis did not
// execute. An error about Redis as a whole is an apierror; an error that the function raised is returned unchanged.
func (c *Conn) Call(ctx context.Context, f *Function, keys []string, args ...any) (any, error) {
	command := make([]any, 0, 3+len(keys)+len(args))
	command = append(command, "fcall", f.boxedName, len(keys))
	for i := range keys {
		command = append(command, &keys[i]) // converting a pointer to any does not allocate
	}
	command = append(command, args...)
	var routingKey string
	if len(keys) > 0 {
		routingKey = keys[0]
	}

	var cmd *redis.Cmd
	err := c.route(ctx, routingKey, f.flags&(Idempotent|ReadOnly) != 0, func(n *node, asking bool) error {
		for loadCount := 0; ; loadCount++ {
			cmd = redis.NewCmd(ctx, command...)
			err := n.sendCall(ctx, cmd, f.flags, asking)
			if err == nil || loadCount == maxLoadsPerCall || !redis.HasErrorPrefix(err, "Function not found") {
				return err
			}
			if err := n.loadLibrary(ctx, f.library); err != nil {
				return err
			}
		}
	})
	if err != nil {
		return nil, err
	}
	return cmd.Val(), nil
}

// sendCall makes one attempt of a function call, with the checks that flags require.
func (n *node) sendCall(ctx context.Context, cmd *redis.Cmd, flags FunctionFlags, asking bool) error {
	if flags&ReadOnly != 0 {
		return sendCommand(ctx, n.client, cmd, asking)
	}
	if n.mayBeReplaced() {
		return errPrimaryUnconfirmed
	}
	sentAt := time.Now()
	var err error
	if flags&Durable != 0 || (flags&PreferDurable != 0 && n.hasEnoughReplicas()) {
		err = n.sendDurably(ctx, cmd, asking)
	} else {
		err = sendCommand(ctx, n.client, cmd, asking)
	}
	if err != nil {
		return err
	}
	return n.confirmPrimary(ctx, sentAt)
}
