package store

import (
	"context"
	_ "embed"
	"slices"
	"strings"

	"github.com/leatmq/leat/internal/redis/redisconn"
)

//go:generate go run ./luagen/cmd

//go:embed library.gen.lua
var librarySource string

const libraryPrefix = "leat_"

var library = redisconn.NewLibrary(libraryName, func() string { return librarySource })

const (
	// nonIdempotent functions are not resent when the outcome of a call is unknown.
	nonIdempotent redisconn.FunctionFlags = 0
	idempotent                            = redisconn.Idempotent
	durable                               = redisconn.Durable
	preferDurable                         = redisconn.PreferDurable
	readOnly                              = redisconn.ReadOnly
)

// newFunction declares lua/functions/NAME.lua.
func newFunction(name string, flags redisconn.FunctionFlags) *redisconn.Function {
	return library.NewFunction(libraryName+"_"+name, flags)
}

// functionVariants is a function with the flag allow-oom-variant.
type functionVariants struct {
	// belowMaxMemory fails with apierror.RedisFull while Redis is past maxmemory.
	belowMaxMemory *redisconn.Function
	allowOOM       *redisconn.Function
}

func newFunctionVariants(name string, flags redisconn.FunctionFlags) functionVariants {
	return functionVariants{newFunction(name, flags), newFunction(name+"_allow_oom", flags)}
}

func (v functionVariants) choose(allowsOOM bool) *redisconn.Function {
	if allowsOOM {
		return v.allowOOM
	}
	return v.belowMaxMemory
}

// newBrokerID ends with the library's hash, so that the list of live brokers shows which libraries are in use.
func newBrokerID() string { return NewID() + "." + strings.TrimPrefix(libraryName, libraryPrefix) }

// DeleteUnusedLibraries deletes the leat libraries that no live broker of this namespace uses. A broker of another
// namespace loads its library again. It does nothing and returns false while it is unknown which brokers are alive,
// or while Redis may be too full for that load.
func (s *Store) DeleteUnusedLibraries(ctx context.Context) (bool, error) {
	brokerIDs, isComplete := s.brokers.getLiveIDs()
	if !isComplete || s.conn.UnderMemoryPressure(s.catalog.stateKey()) {
		return false, nil
	}
	return true, s.conn.DeleteLibraries(ctx, libraryPrefix+"*", func(name string) bool {
		suffix := "." + strings.TrimPrefix(name, libraryPrefix)
		isUsed := slices.ContainsFunc(brokerIDs, func(id string) bool { return strings.HasSuffix(id, suffix) })
		return !isUsed && name != libraryName
	})
}
