package store

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/leatmq/leat/internal/redis/redisconn"
	"github.com/leatmq/leat/internal/store/entry"
)

// Key suffixes that Go needs. lua/lib/keys.lua has all of them.
const (
	stateSuffix        = "state"
	absentSuffix       = "absent"
	eventChannelSuffix = "news"
	normalLogSuffix    = "log"
)

// keyspace is the keys with one prefix, which includes a hash tag.
type keyspace struct {
	prefix string
	// declaredKeys are the keys of every function call: see lua/lib/request.lua.
	declaredKeys []string
}

func newKeyspace(prefix string) keyspace {
	return keyspace{prefix: prefix, declaredKeys: []string{prefix + stateSuffix, prefix + absentSuffix}}
}

func newCatalogKeyspace(namespace string) keyspace {
	return newKeyspace(namespace + ":{" + namespace + "}:")
}

func (k *keyspace) stateKey() string { return k.declaredKeys[0] }

// Partition is one partition of a topic, with one version of the topic's settings.
type Partition struct {
	keyspace
	Topic string
	Index uint8
	PartitionConfig
	uid string
	// caughtUpUntilMs is the Unix time until which the groups count as having no backlog.
	caughtUpUntilMs atomic.Int64
}

// PartitionConfig is the settings that all partitions of a topic share.
type PartitionConfig struct {
	Format entry.Format
	Limits Limits
	// Stream is the key of an external stream, or empty.
	Stream string
}

// NewPartition returns a reference to a partition. No topic name contains "|", so no two topics share a key.
func (s *Store) NewPartition(topic string, uid int64, index int, hashTag string, config PartitionConfig) *Partition {
	return &Partition{
		keyspace:        newKeyspace(s.namespace + ":{" + hashTag + "}:" + topic + "|"),
		Topic:           topic,
		Index:           uint8(index),
		PartitionConfig: config,
		uid:             strconv.FormatInt(uid, 10),
	}
}

// Key is equal for all Partition values that refer to the same Redis keys.
func (p *Partition) Key() string { return p.prefix }

// AreGroupsCaughtUp reports whether every group had read nearly all entries at a recent write.
func (p *Partition) AreGroupsCaughtUp() bool {
	return time.Now().UnixMilli() < p.caughtUpUntilMs.Load()
}

func (p *Partition) getNormalLogKey() string {
	if p.Stream != "" {
		return p.Stream
	}
	return p.prefix + normalLogSuffix
}

// Group is a group in one partition.
type Group struct {
	*Partition
	Name string
	// IsOrdered reports that the messages of a key are delivered one at a time, in order.
	IsOrdered bool
	uid       string
}

// NewGroup returns a reference to a group in this partition.
func (p *Partition) NewGroup(name string, uid int64, isOrdered bool) *Group {
	return &Group{Partition: p, Name: name, IsOrdered: isOrdered, uid: strconv.FormatInt(uid, 10)}
}

// ChooseTags returns a hash tag for each partition of a new topic. The tags map to the primaries in round-robin order.
// With one primary they are spread over the slots, in case it becomes a Cluster. If colocatedKey is set, all map to its
// slot.
func (s *Store) ChooseTags(
	ctx context.Context, topic string, partitionCount int, colocatedKey string,
) ([]string, error) {
	targets, err := s.conn.SlotsByPrimary(ctx)
	if err != nil {
		return nil, err
	}
	if colocatedKey != "" {
		slot := redisconn.Slot(colocatedKey)
		targets = [][]redisconn.SlotRange{{{First: slot, Last: slot}}}
	} else if len(targets) == 1 {
		targets = make([][]redisconn.SlotRange, partitionCount)
		for i := range targets {
			first, end := i*redisconn.Slots/partitionCount, (i+1)*redisconn.Slots/partitionCount
			targets[i] = []redisconn.SlotRange{{First: first, Last: end - 1}}
		}
	}
	targets = slices.DeleteFunc(targets, func(ranges []redisconn.SlotRange) bool { return len(ranges) == 0 })
	seed := xxhash.Sum64String(topic)
	tags, candidate := make([]string, partitionCount), seed>>40
	for i := range tags {
		target := targets[(int(seed%uint64(len(targets)))+i)%len(targets)]
		for ; tags[i] == ""; candidate++ {
			tag := strconv.FormatUint(candidate, 36)
			slot := redisconn.Slot(tag)
			containsSlot := func(r redisconn.SlotRange) bool { return r.First <= slot && slot <= r.Last }
			if slices.ContainsFunc(target, containsSlot) {
				tags[i] = tag
			}
		}
	}
	return tags, nil
}

// CountPrimaries returns the number of primaries of a Cluster, and 0 for any other topology.
func (s *Store) CountPrimaries(ctx context.Context) (int, error) {
	if !s.conn.IsCluster() {
		return 0, nil
	}
	slotsByPrimary, err := s.conn.SlotsByPrimary(ctx)
	return len(slotsByPrimary), err
}

// InSameSlot reports whether one function call may use both keys or hash tags.
func (s *Store) InSameSlot(a, b string) bool {
	return !s.conn.IsCluster() || redisconn.Slot(a) == redisconn.Slot(b)
}

// IsOwnKey reports whether a key is, or could become, a leat key in any namespace.
func (s *Store) IsOwnKey(key string) bool {
	namespace, rest, hasTag := strings.Cut(key, ":{")
	tag, name, _ := strings.Cut(rest, "}:")
	return strings.HasPrefix(key, s.namespace+":") || (hasTag && (tag == namespace || strings.Contains(name, "|")))
}

// GetKeyType returns a key's Redis type, which is "none" if it does not exist.
func (s *Store) GetKeyType(ctx context.Context, key string) (string, error) {
	result, err := s.conn.Read(ctx, key, "type", key)
	keyType, _ := result.(string)
	return keyType, err
}

// Key is equal for all Group values that refer to the same Redis keys.
func (g *Group) Key() string { return g.prefix + "@" + g.Name }
