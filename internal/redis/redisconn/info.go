package redisconn

import (
	"context"
	"maps"
	"strconv"
	"strings"
	"time"
)

const (
	// maxInfoAge is the age up to which a cached INFO reply is used where a current one is needed.
	maxInfoAge = 20 * time.Millisecond
	// configRetryInterval is the time between two attempts of a CONFIG GET that the server rejects.
	configRetryInterval = time.Minute
)

// infoFields holds the fields of an INFO reply. Hosted Redis often allows INFO but not CONFIG.
type infoFields map[string]string

func parseInfo(text string) infoFields {
	fields := infoFields{}
	for line := range strings.Lines(text) {
		if name, value, found := strings.Cut(strings.TrimSpace(line), ":"); found {
			fields[name] = value
		}
	}
	return fields
}

// getInt returns 0 for a missing field.
func (f infoFields) getInt(name string) int64 {
	value, _ := strconv.ParseInt(f[name], 10, 64)
	return value
}

func (f infoFields) isPrimary() bool { return f["role"] == "master" }

// nodeInfo is a parsed INFO reply. The zero value means that there has been no reply yet.
type nodeInfo struct {
	requestedAt    time.Time
	runID          string
	server         string // such as "Valkey 9.0.0"
	majorVersion   int    // of the Redis version that the server is compatible with
	isPrimary      bool
	isReplica      bool
	isLoading      bool
	aofEnabled     bool
	evictionPolicy string
	usedBytes      int64
	maxBytes       int64 // 0 if there is no limit, or it is unknown
	maxBytesKnown  bool
	diskErr        error // why the node rejects writes after a failed write to its disk
}

func newNodeInfo(fields infoFields, requestedAt time.Time) *nodeInfo {
	info := &nodeInfo{
		requestedAt:    requestedAt,
		runID:          fields["run_id"],
		server:         "Redis " + fields["redis_version"],
		isPrimary:      fields.isPrimary(),
		isReplica:      !fields.isPrimary(),
		isLoading:      fields["loading"] == "1",
		aofEnabled:     fields["aof_enabled"] == "1",
		evictionPolicy: fields["maxmemory_policy"],
		usedBytes:      fields.getInt("used_memory") - fields.getInt("mem_not_counted_for_evict"),
		maxBytes:       fields.getInt("maxmemory"),
		maxBytesKnown:  fields["maxmemory"] != "",
	}
	if version := fields["valkey_version"]; version != "" {
		info.server = "Valkey " + version
	}
	major, _, _ := strings.Cut(fields["redis_version"], ".")
	info.majorVersion, _ = strconv.Atoi(major)
	return info
}

// mayEvict reports whether the node may evict keys without a TTL, which includes every key of leat.
func (i *nodeInfo) mayEvict() bool { return strings.HasPrefix(i.evictionPolicy, "allkeys-") }

// getInfo returns an INFO reply that was requested at most maxAge before the call. Concurrent callers share a request.
func (n *node) getInfo(ctx context.Context, maxAge time.Duration) (*nodeInfo, error) {
	calledAt := time.Now()
	n.probeMu.Lock()
	defer n.probeMu.Unlock()
	if info := n.info.Load(); info.requestedAt.After(calledAt.Add(-maxAge)) {
		return info, nil
	}
	ctx, cancel := context.WithDeadline(ctx, calledAt.Add(probeTimeout))
	defer cancel()
	requestedAt := time.Now()
	reservedBytes := n.reservedBytes.Load()
	text, err := n.probeClient.Info(ctx, "server", "memory", "persistence", "replication").Result()
	if err != nil {
		return nil, err
	}
	fields := parseInfo(text)
	if fields["maxmemory"] == "" || fields["maxmemory_policy"] == "" {
		maps.Copy(fields, n.getMemoryConfig(ctx))
	}
	info := newNodeInfo(fields, requestedAt)
	info.diskErr = n.checkPersistence(ctx, fields)
	n.info.Store(info)
	n.reservedBytes.Add(-reservedBytes)
	n.recordReplicas(fields, requestedAt)
	return info, nil
}

// getMemoryConfig returns the memory settings under their INFO names, for a server that omits them from INFO. It
// keeps the previous values if CONFIG GET fails. The caller holds probeMu.
func (n *node) getMemoryConfig(ctx context.Context) infoFields {
	if time.Now().Before(n.memoryConfigExpiresAt) {
		return n.memoryConfig
	}
	settings, err := n.probeClient.ConfigGet(ctx, "maxmemory*").Result()
	if isCommandDenied(err) {
		n.memoryConfigExpiresAt = time.Now().Add(configRetryInterval)
	}
	if err != nil {
		return n.memoryConfig
	}
	n.memoryConfig = infoFields{}
	for name, value := range settings {
		n.memoryConfig[strings.ReplaceAll(name, "-", "_")] = value
	}
	n.memoryConfigExpiresAt = time.Now().Add(healthCheckInterval)
	return n.memoryConfig
}
