package environment

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/leatmq/leat/internal/testutil/redistest"
)

// luaCommands are the Redis commands that run a script or a function.
var luaCommands = []string{"eval", "eval_ro", "evalsha", "evalsha_ro", "fcall", "fcall_ro"}

// StartRedis starts a Redis or a Cluster that syncs its AOF every second, and returns its URL. AOF
// rewrites are disabled, because they would penalize the candidate that writes the most.
func (e *Environment) StartRedis(ctx context.Context) (url string, err error) {
	options := redistest.Options{Topology: redistest.Single, Args: []string{
		"--appendonly", "yes", "--appendfsync", "everysec", "--auto-aof-rewrite-percentage", "0", "--save", "",
		"--slowlog-log-slower-than", "500", "--slowlog-max-len", "100000",
	}}
	if e.Spec.PrimaryCount > 0 {
		options.Topology = redistest.Cluster
		options.Primaries = e.Spec.PrimaryCount
	}
	server, err := redistest.Launch(options)
	if err != nil {
		return "", err
	}
	e.AddCleanup(server.Stop)
	for _, node := range server.Primaries() {
		client := redis.NewClient(&redis.Options{Addr: node.Addr()})
		e.AddCloser(client)
		pid, err := readInfoField(ctx, client, "Server", "process_id")
		if err != nil {
			return "", err
		}
		e.Redis = append(e.Redis, client)
		e.redisPIDs = append(e.redisPIDs, int(pid))
	}
	if e.Spec.RedisLatency > 0 {
		addr, err := e.startLatencyProxy(ctx, e.Redis[0].Options().Addr)
		return "redis://" + addr, err
	}
	return server.URL(), nil
}

// SumInfoField returns the sum of a numeric INFO field over the primaries.
func (e *Environment) SumInfoField(ctx context.Context, section, field string) (sum float64, err error) {
	for _, client := range e.Redis {
		value, err := readInfoField(ctx, client, section, field)
		if err != nil {
			return 0, err
		}
		sum += value
	}
	return sum, nil
}

func readInfoField(ctx context.Context, client *redis.Client, section, field string) (float64, error) {
	reply := client.InfoMap(ctx, section)
	if err := reply.Err(); err != nil {
		return 0, fmt.Errorf("read %s from INFO %s: %w", field, section, err)
	}
	return strconv.ParseFloat(reply.Item(section, field), 64)
}

// LuaUsage is the cumulative cost of scripts and functions, including the commands that they call.
type LuaUsage struct {
	CallCount, Microseconds int64
}

// ReadLuaUsage sums INFO commandstats over luaCommands and over the primaries.
func (e *Environment) ReadLuaUsage(ctx context.Context) (usage LuaUsage, err error) {
	for _, client := range e.Redis {
		sections, err := client.InfoMap(ctx, "commandstats").Result()
		if err != nil {
			return usage, fmt.Errorf("read INFO commandstats: %w", err)
		}
		for _, command := range luaCommands {
			stats, ok := sections["Commandstats"]["cmdstat_"+command]
			if !ok {
				continue // never called
			}
			var callCount, microseconds int64
			if _, err := fmt.Sscanf(stats, "calls=%d,usec=%d", &callCount, &microseconds); err != nil {
				return usage, fmt.Errorf("parse cmdstat_%s %q: %w", command, stats, err)
			}
			usage.CallCount += callCount
			usage.Microseconds += microseconds
		}
	}
	return usage, nil
}

// FindLongestLuaCall returns the longest wall time of a script or function in SLOWLOG, which omits
// calls under 0.5 ms.
func (e *Environment) FindLongestLuaCall(ctx context.Context) (longest time.Duration, err error) {
	for _, client := range e.Redis {
		entries, err := client.SlowLogGet(ctx, -1).Result()
		if err != nil {
			return longest, fmt.Errorf("read SLOWLOG: %w", err)
		}
		for _, entry := range entries {
			if slices.Contains(luaCommands, strings.ToLower(entry.Args[0])) {
				longest = max(longest, entry.Duration)
			}
		}
	}
	return longest, nil
}
