// Package topology tests real brokers on each Redis topology: channels, TLS and ACLs, namespaces, outages, failovers
// and resharding. The tests under load need the build tag long: run make test-topology.
package topology
