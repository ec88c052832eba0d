// Package behaviour tests the API contract through the generated gRPC stub, against real Redis processes. It may
// import gen, server and testutil.
//
// $LEAT_TEST_TOPOLOGY selects the Redis topology: single (the default), cluster or sentinel. RPCs alternate between
// two brokers, as they do behind a service mesh. Each test uses its own topics, so all tests run in parallel. The
// fixture_* files contain the helpers; every other file tests one feature.
package behaviour
