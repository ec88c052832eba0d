// Package browser tests the web console in Chromium. Its tests require the build tag "long". It imports
// the public packages and internal/testutil.
package browser
