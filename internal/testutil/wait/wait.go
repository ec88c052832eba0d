// Package wait polls conditions for tests. It imports nothing of the broker.
package wait

import (
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	// Timeout is the maximum wait for an expected condition.
	Timeout      = time.Minute
	pollInterval = 5 * time.Millisecond
)

// TestingT is implemented by testing.TB and rapid.T.
type TestingT interface {
	require.TestingT
	Helper()
}

// Poll calls condition until it returns true or timeout elapses, and returns its last result.
func Poll(timeout time.Duration, condition func() bool) bool {
	for deadline := time.Now().Add(timeout); !condition(); time.Sleep(pollInterval) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// Until polls condition until it returns true, and fails the test after Timeout.
func Until(t TestingT, description string, condition func() bool) {
	t.Helper()
	require.True(t, Poll(Timeout, condition), "timed out waiting until %s", description)
}

// UntilEqual polls getActual until it returns expected, and fails the test after Timeout.
func UntilEqual[T any](t TestingT, expected T, getActual func() T, msgAndArgs ...any) {
	t.Helper()
	var actual T
	Poll(Timeout, func() bool {
		actual = getActual()
		return assert.ObjectsAreEqual(expected, actual)
	})
	require.Equal(t, expected, actual, msgAndArgs...)
}
