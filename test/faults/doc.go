// Package faults tests real brokers and Redis servers under load while their processes and
// connections fail. The kill -9 tests always run. The failover tests and the seeded fault runs need
// the build tag long: see docs/testing.md.
package faults
