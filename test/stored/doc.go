// Package stored tests that this version reads the Redis data that released versions wrote, which is in testdata.
// A format change adds a data set and never modifies an existing one: see docs/testing.md. The package may import gen
// and testutil.
package stored
