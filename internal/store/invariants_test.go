package store

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCheckerReportsEachMissingKey(t *testing.T) {
	t.Parallel()
	server := startServer(t)
	for suffix, expected := range map[string]string{
		"@workers|state":           "state is missing",
		"@workers|units":           "in_flight_count: expected 0, got 2",
		"@workers|holders":         "consumers: missing",
		"@workers|leases":          "leases: missing",
		"@workers|ready":           "ready: missing",
		"@workers|retries":         "retries: missing",
		"@workers|tails":           "key_tails: missing",
		"@workers|links":           "key queues: missing",
		"@workers|copies":          "copy_order: missing",
		"@workers|bodies":          "copy_bodies: missing",
		"@workers|pins":            "pins: missing",
		"@workers|dead":            "dead_times: missing",
		"@workers|letters":         "dead_count: expected 0, got 2",
		"@workers|dead-pins":       "dead_pins: missing",
		"@workers|redrive-queue":   "queued_redrive_count: expected 0, got 2",
		"@workers|redrive-letters": "queued_letters: missing",
		"groups":                   "failed_bytes: expected 0",
		"parcels":                  "delayed_count: expected 0, got 1",
		"timers":                   "delayed_times: missing",
		"state":                    "has no partition",
	} {
		f := server.newFixture(t, newPartitionConfig(false))
		f.populateAllStates()
		require.EqualValues(t, 1, f.client.Del(f.ctx, f.partition.prefix+suffix).Val(), suffix)
		require.ErrorContains(t, f.checkInvariants(), expected, suffix)
	}
}

func TestCheckerReportsStaleValues(t *testing.T) {
	t.Parallel()
	server := startServer(t)
	for suffix, expected := range map[string]string{
		"@workers|state":   "in_flight_count: expected 0, got 2",
		"@workers|holders": "consumers: leases of consume1: expected 0, got 2",
		"@workers|leases":  "leases: unexpected",
		"@workers|links":   "key_links: unexpected",
		"@workers|tails":   "key_tails: unexpected",
		"log":              "pending entries: unexpected",
	} {
		f := server.newFixture(t, newPartitionConfig(false))
		f.publish("", "no key")
		f.publish("key", "head", "blocked")
		deliveries := f.requireFetch("no key", "head")
		key := f.partition.prefix + suffix
		stale, err := f.client.Dump(f.ctx, key).Result()
		require.NoError(t, err)
		f.complete(Acked, deliveries...)
		f.complete(Acked, f.requireFetch("blocked")...)
		f.publish("key", "next head")
		f.complete(Acked, f.requireFetch("next head")...)
		f.requireInvariants()

		require.NoError(t, f.client.RestoreReplace(f.ctx, key, 0, stale).Err())
		require.ErrorContains(t, f.checkInvariants(), expected, suffix)
	}
}
