// Package storecheck verifies the invariants of a topic's keys in Redis. Of this module, it imports only luagen and
// redistest.
package storecheck

import (
	"context"
	_ "embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"sync"

	"github.com/leatmq/leat/internal/store/luagen"
	"github.com/leatmq/leat/internal/testutil/redistest"
)

//go:embed check_partition.lua
var checkPartitionSource string

// checkerLibrary does not start with "leat_", because brokers delete such libraries.
const checkerLibrary = "storecheck"

var findSources = sync.OnceValues(func() (fs.FS, error) {
	const storePackage = "github.com/leatmq/leat/internal/store"
	directory, err := exec.CommandContext(context.Background(), "go", "list", "-f", "{{.Dir}}", storePackage).Output()
	if err != nil {
		return nil, fmt.Errorf("go list %s: %w", storePackage, err)
	}
	return os.DirFS(strings.TrimSpace(string(directory)) + "/lua"), nil
})

// LoadLibrary loads the store's Lua, with the overrides of luagen.Bundle, as the library name on every primary.
func LoadLibrary(ctx context.Context, redis *redistest.Redis, name string, overrides map[string]string) error {
	sources, err := findSources()
	if err != nil {
		return err
	}
	library, err := luagen.Bundle(sources, overrides)
	if err != nil {
		return err
	}
	source := strings.ReplaceAll(library.Source, library.Name, name)
	for _, primary := range redis.Primaries() {
		if err := primary.Client().FunctionLoadReplace(ctx, source).Err(); err != nil {
			return fmt.Errorf("load library %s: %w", name, err)
		}
	}
	return nil
}

// Checker checks topics in one Redis deployment.
type Checker struct {
	redis *redistest.Redis
}

// New loads the checker's library. Redis must be below its maxmemory.
func New(ctx context.Context, redis *redistest.Redis) (*Checker, error) {
	overrides := map[string]string{"functions/check_partition.lua": checkPartitionSource}
	return &Checker{redis: redis}, LoadLibrary(ctx, redis, checkerLibrary, overrides)
}

// CheckTopic returns an error that lists the violated invariants of a topic. It checks each partition atomically, so
// brokers may be running. A topic without partitions is an error too.
func (c *Checker) CheckTopic(ctx context.Context, namespace, topic string) error {
	var violations []string
	partitionCount := 0
	for _, primary := range c.redis.Primaries() {
		stateKeys, err := primary.Client().Keys(ctx, namespace+":{*}:"+topic+"|state").Result()
		if err != nil {
			return err
		}
		for _, key := range stateKeys {
			found, err := primary.Client().FCall(ctx, checkerLibrary+"_check_partition", []string{key}).StringSlice()
			if err != nil {
				return fmt.Errorf("check %s: %w", key, err)
			}
			for _, violation := range found {
				violations = append(violations, fmt.Sprintf("%s: %q", key, violation))
			}
			partitionCount++
		}
	}
	if partitionCount == 0 {
		return fmt.Errorf("topic %q has no partition in namespace %q", topic, namespace)
	}
	if len(violations) > 0 {
		return fmt.Errorf("topic %q violates invariants:\n%s", topic, strings.Join(violations, "\n"))
	}
	return nil
}
