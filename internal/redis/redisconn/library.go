package redisconn

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/leatmq/leat/internal/base/apierror"
)

// Library is a Redis Function library.
type Library struct {
	name      string
	getSource func() string
}

// NewLibrary declares a library. getSource returns the complete FUNCTION LOAD text, and is called for each load.
func NewLibrary(name string, getSource func() string) *Library {
	return &Library{name: name, getSource: getSource}
}

// Name returns the server-wide name of the library.
func (l *Library) Name() string { return l.name }

// LoadLibrary checks that the Redis user has the required permissions, and loads library on every primary that
// lacks it. It skips a primary that is temporarily unable to load it, because Call loads on demand.
func (c *Conn) LoadLibrary(ctx context.Context, library *Library) error {
	for _, n := range c.slotMap.Load().primaries {
		if n.unreachable.Load() {
			continue
		}
		err := n.ensureLibrary(ctx, library)
		if err == nil {
			continue
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		err = toAPIError(err)
		if !errors.Is(err, apierror.RedisUnavailable) && !errors.Is(err, apierror.TooFewReplicas) {
			return fmt.Errorf("cannot load function library %s on Redis at %s: %w", library.name, n.addr, err)
		}
		c.log.Warn("cannot load the function library; it will be loaded on first use", "addr", n.addr, "error", err)
	}
	return nil
}

// DeleteLibraries deletes, on every primary, each library whose name matches the glob pattern and for which
// shouldDelete returns true. A failure on one primary does not skip the others.
func (c *Conn) DeleteLibraries(ctx context.Context, pattern string, shouldDelete func(name string) bool) error {
	var errs []error
	for _, n := range c.slotMap.Load().primaries {
		errs = append(errs, toAPIError(n.deleteLibraries(ctx, pattern, shouldDelete)))
	}
	return errors.Join(errs...)
}

func (n *node) deleteLibraries(ctx context.Context, pattern string, shouldDelete func(name string) bool) error {
	names, err := n.listLibraries(ctx, pattern)
	if err != nil {
		return err
	}
	for _, name := range names {
		if !shouldDelete(name) {
			continue
		}
		err := n.client.FunctionDelete(ctx, name).Err()
		if err != nil && !redis.HasErrorPrefix(err, "Library not found") {
			return err
		}
	}
	return nil
}

// ensureLibrary lists before it loads, because past maxmemory Redis rejects FUNCTION LOAD even for a loaded library.
func (n *node) ensureLibrary(ctx context.Context, library *Library) error {
	if err := n.checkPermissions(ctx); err != nil {
		return err
	}
	names, err := n.listLibraries(ctx, library.name)
	if err != nil || slices.Contains(names, library.name) {
		return err
	}
	return n.loadLibrary(ctx, library)
}

// listLibraries parses the reply itself, because FunctionList of go-redis fails on a field that it does not know.
func (n *node) listLibraries(ctx context.Context, pattern string) ([]string, error) {
	libraries, err := n.client.Do(ctx, "function", "list", "libraryname", pattern).Slice()
	if err != nil {
		return nil, err
	}
	var names []string
	for _, library := range libraries {
		fields, _ := library.([]any)
		for i := 0; i+1 < len(fields); i += 2 {
			if name, isString := fields[i+1].(string); isString && fields[i] == "library_name" {
				names = append(names, name)
			}
		}
	}
	return names, nil
}

// loadLibrary sends FUNCTION LOAD. Concurrent callers share one command.
func (n *node) loadLibrary(ctx context.Context, library *Library) error {
	results := n.libraryLoads.DoChan(library.name, func() (any, error) {
		return nil, n.client.FunctionLoad(context.WithoutCancel(ctx), library.getSource()).Err()
	})
	var err error
	select {
	case result := <-results:
		err = result.Err
	case <-ctx.Done():
		return ctx.Err()
	}
	code, message := parseErrorReply(err)
	switch {
	case err == nil || strings.HasPrefix(message, "Library ") && strings.HasSuffix(message, " already exists"):
		return nil
	case code == "OOM":
		return apierror.RedisFull.Errorf("Redis at %s is past its maxmemory and rejects FUNCTION LOAD of library %s: "+
			"raise maxmemory until the library is loaded", n.addr, library.name)
	case isConnectionError(err):
		return &unsentError{err} // The function call that needs the library was not executed.
	}
	return err
}
